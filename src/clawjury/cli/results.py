"""`report`, `verify` and `key show`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from clawjury.cli.options import AsJson, JobPath, SigningKey
from clawjury.errors import InputError

app = typer.Typer()
key_app = typer.Typer(help="The key that signs this user's jobs.", no_args_is_help=True)
app.add_typer(key_app, name="key")
_MAX_LISTED = 20


@app.command()
def report(jobs: Annotated[list[Path], typer.Argument(metavar="JOB...")], as_json: AsJson = False) -> None:
    """Show the results of jobs, and write their web pages."""
    from clawjury.cli import terminal
    from clawjury.report import Report

    terminal.show_reports([Report.of(job) for job in jobs], as_json)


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
    as_json: AsJson = False,
) -> None:
    """Check, offline, that a job is whole and unchanged since it was sealed."""
    from clawjury import keys
    from clawjury.cli import terminal
    from clawjury.verification import verify_job

    found = verify_job(job, None if key is None else _read_key(key))
    problems = [*found.problems, *(f"{name}: not covered by a seal" for name in found.unsealed)]
    if not problems and not found.complete and not allow_partial:
        problems.append("the last seal is partial: trials are missing. --allow-partial accepts that")
    is_ours = (
        key is None
        and keys.has_signing_key()
        and keys.format_key(keys.signing_key().public_key()) == found.key
    )
    source = "given" if key else "this user" if is_ours else "the job"
    if as_json:
        figures = {"complete": found.complete, "verdicts": found.verdicts, "files": found.files}
        terminal.print_json(
            {"valid": not problems, "key": found.key, "key_source": source, **figures, "problems": problems}
        )
    else:
        for problem in problems[:_MAX_LISTED]:
            print(terminal.plain(problem))
        state = (
            f"{'complete' if found.complete else 'partial'}, {found.verdicts} verdicts, {found.files} files"
        )
        print(f"NOT valid: {len(problems)} problem(s)." if problems else f"Valid: {state}.")
        whose = {
            "given": "as given",
            "this user": "your own",
            "the job": "taken from the job itself; pass --key to check who signed it",
        }
        print(f"Trusted key: {found.key} ({whose[source]})")
    raise typer.Exit(1 if problems else 0)


@key_app.command("show")
def show_key(signing_key: SigningKey = None, as_json: AsJson = False) -> None:
    """Print the public key, making the key if there is none."""
    import json

    from clawjury import keys

    public = keys.format_key(keys.signing_key().public_key())
    print(json.dumps({"public_key": public}) if as_json else public)


def _read_key(given: str) -> str:
    from clawjury import keys

    text = Path(given).read_text("utf-8-sig", "replace") if os.path.isfile(given) else given
    try:
        return keys.format_key(keys.parse_key(text.strip()))
    except InputError as error:
        raise InputError(f"--key: {error}") from error
