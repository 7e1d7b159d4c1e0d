"""`report`, `compare`, `export`, `verify` and `key show`."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from clawjury.cli.options import AsJson, JobPath, ServerUrl, SigningKey
from clawjury.errors import InputError

app = typer.Typer()
key_app = typer.Typer(help="The key that signs this user's jobs.", no_args_is_help=True)
app.add_typer(key_app, name="key")
_MAX_LISTED = 20


@app.command()
def report(
    jobs: Annotated[list[str], typer.Argument(metavar="JOB...")],
    board_only: Annotated[
        bool, typer.Option("--leaderboard", help="Give only the leaderboard, with --json too.")
    ] = False,
    server: ServerUrl = None,
    as_json: AsJson = False,
) -> None:
    """Show the results of jobs, and write their web pages. Several jobs are ranked too."""
    from clawjury.cli import figures, terminal
    from clawjury.cli.targets import Target
    from clawjury.report.leaderboard import leaderboard

    # A large job is a million objects that all live to the end, which the collector would walk many times.
    gc.disable()
    targets = [Target.to_read(job, server) for job in jobs]
    reports = [target.report() for target in targets]
    if not board_only:
        terminal.show_reports(list(zip(targets, reports, strict=True)), as_json)
    if board_only or (len(reports) > 1 and not as_json):
        (terminal.print_json if as_json else figures.print_leaderboard)(leaderboard(reports))


@app.command()
def compare(
    a: Annotated[str, typer.Argument(metavar="JOB_A", help="The baseline.")],
    b: Annotated[str, typer.Argument(metavar="JOB_B", help="The candidate.")],
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit 1 if B is clearly worse, or no task pairs.")
    ] = False,
    min_coverage: Annotated[
        float,
        typer.Option(
            min=0, max=1, metavar="SHARE", help="Exit 1 if less of either job's trials is scored and paired."
        ),
    ] = 0,
    key: Annotated[
        str | None, typer.Option(metavar="PUBLIC_KEY", help="Exit 1 unless both jobs verify with this key.")
    ] = None,
    server: ServerUrl = None,
    as_json: AsJson = False,
) -> None:
    """Tell whether B is better than A, task by task."""
    from clawjury.cli import figures, terminal
    from clawjury.cli.targets import Target
    from clawjury.report import comparison

    found = comparison.compare(*(Target.to_read(job, server).report() for job in (a, b)))
    failures = []
    if key is not None:
        from clawjury.verification import verify_job

        for job in (a, b):
            with _whole(job, server) as path:
                objections = verify_job(path, _read_key(key)).objections()
            failures += [f"{job} is not valid: {why}" for why in objections[:1]]
    failures += [
        f"{side['job']} has a coverage of {side['paired_coverage']:.3f}, below {min_coverage:g}"
        for side in (found["a"], found["b"])
        if not side["paired_coverage"] >= min_coverage
    ]
    if fail_on_regression and found["outcome"] in ("worse", "nothing to compare"):
        failures.append("B is worse than A" if found["paired_tasks"] else "no task has a score in both jobs")
    (terminal.print_json if as_json else figures.print_comparison)({**found, "failures": failures})
    raise typer.Exit(1 if failures else 0)


@app.command()
def export(
    job: JobPath,
    form: Annotated[
        Literal[
            "csv", "jsonl", "parquet", "junit", "atif", "clawbench", "claw-bench", "clawprobench", "public"
        ],
        typer.Option(
            "--format",
            "-f",
            metavar="FORMAT",
            help="csv, jsonl, parquet, junit, atif, clawbench, claw-bench, clawprobench or public.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="Default: standard output. For atif, clawbench and public, a folder.",
        ),
    ] = None,
    server: ServerUrl = None,
    as_json: Annotated[bool, typer.Option("--json", help="With -o, say in JSON what was written.")] = False,
) -> None:
    """Write a job's results for another tool, or as a bundle to publish."""
    from clawjury import exports
    from clawjury.cli import terminal
    from clawjury.cli.targets import Target
    from clawjury.report import Report

    if as_json and not output:
        raise InputError("--json describes what -o wrote; for the trials as JSON, use --format jsonl")
    if form in exports.FOLDERS:
        with _whole(job, server) as path:
            notes = exports.write(Report.of(path), form, output)
    else:
        notes = exports.write(Target.to_read(job, server).report(), form, output)
    if as_json:
        terminal.print_json({"format": form, "path": str(output), "notes": notes})
    else:
        for line in [*notes, *[f"Wrote {output}"] * bool(output)]:
            terminal.say(line)


@app.command()
def verify(
    job: JobPath,
    key: Annotated[
        str | None,
        typer.Option(
            metavar="PUBLIC_KEY", help="The key to trust, or a file with it. Default: the job's own."
        ),
    ] = None,
    allow_partial: Annotated[
        bool, typer.Option("--allow-partial", help="Accept a job that was cut short.")
    ] = False,
    server: ServerUrl = None,
    as_json: AsJson = False,
) -> None:
    """Check, offline, that a job is whole and unchanged since it was sealed."""
    from clawjury import keys
    from clawjury.cli import terminal
    from clawjury.verification import verify_job

    trusted = None if key is None else _read_key(key)
    with _whole(job, server) as path:
        found = verify_job(path, trusted)
    problems = found.objections(allow_partial=allow_partial)
    if problems and not found.objections(allow_partial=True):
        problems[0] += ". --allow-partial accepts that"
    is_ours = (
        key is None
        and keys.has_signing_key()
        and keys.format_key(keys.signing_key().public_key()) == found.key
    )
    source = "given" if key else "this user" if is_ours else "the job"
    if as_json:
        figures = {"complete": found.complete, "verdicts": found.verdicts, "files": found.files}
        figures["withheld"] = len(found.withheld)
        terminal.print_json(
            {"valid": not problems, "key": found.key, "key_source": source, **figures, "problems": problems}
        )
    else:
        for problem in problems[:_MAX_LISTED]:
            print(terminal.plain(problem))
        state = (
            f"{'complete' if found.complete else 'partial'}, {found.verdicts} verdicts, {found.files} files"
        )
        if found.withheld:
            state += f"; {len(found.withheld)} more are withheld, and only their digests are here"
        print(f"NOT valid: {len(problems)} problem(s)." if problems else f"Valid: {state}.")
        whose = {
            "given": "as given",
            "this user": "your own",
            "the job": "taken from the job itself; pass --key to check who signed it",
        }
        print(f"Trusted key: {found.key} ({whose[source]})")
    raise typer.Exit(1 if problems else 0)


@key_app.command("show")
def show_key(signing_key: SigningKey = None, server: ServerUrl = None, as_json: AsJson = False) -> None:
    """Print the public key, making the key if there is none; or a server's."""
    import json

    from clawjury import keys
    from clawjury.cli import targets

    remote = targets.connect(server)
    public = keys.format_key(
        keys.parse_key(remote.about.public_key) if remote else keys.signing_key().public_key()
    )
    print(json.dumps({"public_key": public}) if as_json else public)


@contextmanager
def _whole(job: str, address: str | None) -> Iterator[Path]:
    """A job's folder, evidence included. A server's is copied afresh, to be what the server has now."""
    from clawjury.cli import targets

    if "/" in job or not (server := targets.connect(address)):
        yield Path(job)
        return
    import tempfile

    from clawjury.jobs import check_name

    with tempfile.TemporaryDirectory(dir=server.cache, prefix=".") as folder:
        server.copy(job, path := Path(folder, check_name("job", job)))
        yield path


def _read_key(given: str) -> str:
    from clawjury import keys

    text = Path(given).read_text("utf-8-sig", "replace") if os.path.isfile(given) else given
    try:
        return keys.format_key(keys.parse_key(text.strip()))
    except InputError as error:
        raise InputError(f"--key: {error}") from error
