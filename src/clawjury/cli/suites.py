"""`suite list`, `add`, `show`, `freeze` and `check`."""

from pathlib import Path
from typing import Annotated

import typer

from clawjury.cli.options import (
    AsJson,
    Backend,
    Concurrency,
    Exclude,
    Filter,
    Include,
    Profile,
    ServerUrl,
    SuiteSource,
)
from clawjury.errors import InputError

app = typer.Typer()
suite_app = typer.Typer(help="Fetch, inspect, check and freeze suites.", no_args_is_help=True)
app.add_typer(suite_app, name="suite")


@suite_app.command("list")
def list_suites(as_json: AsJson = False) -> None:
    """List the suites that have a name."""
    from clawjury import __version__, demo
    from clawjury.cli import terminal
    from clawjury.suites.catalogue import ENTRIES

    known = [("demo", "mixed", __version__, demo.SUITE, "clawjury's own tasks, which need no internet")]
    known += [
        (entry.name, entry.kind, entry.version, entry.folder, entry.about) for entry in ENTRIES.values()
    ]
    if as_json:
        suites = [
            {
                "name": name,
                "kind": kind,
                "version": version,
                "added": path.is_dir(),
                "path": str(path),
                "about": about,
            }
            for name, kind, version, path, about in known
        ]
        terminal.print_json({"suites": suites})
    else:
        rows = [
            (name, kind, version[:8], "yes" if path.is_dir() else "no", about)
            for name, kind, version, path, about in known
        ]
        terminal.print_table(("Name", "Kind", "Version", "Added", "About"), rows)


@suite_app.command()
def add(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name from `suite list`.")],
    source: Annotated[
        str | None, typer.Option("--from", metavar="FILE|URL", help="A copy or a mirror of the same archive.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Download a suite, at its pinned version, into this user's cache."""
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    from clawjury.cli import terminal
    from clawjury.suites import catalogue

    if not (entry := catalogue.ENTRIES.get(name)):
        raise InputError(f"no suite to download is named {name!r}; choose {', '.join(catalogue.ENTRIES)}")
    if not entry.folder.is_dir():
        terminal.say(f"Fetching {name} {entry.version} from {source or entry.origin}")
        console = terminal.console(stderr=True)
        columns = (BarColumn(), DownloadColumn(), TransferSpeedColumn())
        with Progress(*columns, console=console, redirect_stderr=False) as progress:
            bar = progress.add_task("", total=None, visible=False)
            catalogue.add(
                entry,
                source,
                lambda done, total: progress.update(bar, completed=done, total=total, visible=True),
            )
    if as_json:
        terminal.print_json({"name": name, "version": entry.version, "path": str(entry.folder)})
    else:
        print(terminal.plain(f"{name} is in {entry.folder}. Try: clawjury suite show {name}"))


@suite_app.command()
def show(
    source: SuiteSource,
    include: Include = None,
    exclude: Exclude = None,
    filters: Filter = None,
    profile: Profile = None,
    as_json: AsJson = False,
) -> None:
    """Check a suite's tasks and list them."""
    from clawjury import protojson
    from clawjury.cli import terminal
    from clawjury.matching import Matcher
    from clawjury.suites import load_suite
    from clawjury.suites.clawprobench.profiles import choose
    from clawjury.suites.suite import is_unguarded, kind_of

    suite = choose(load_suite(source), profile, include, exclude, filters)
    if as_json:
        tasks = [
            {
                "id": task.id,
                "kind": kind_of(task),
                "instruction": task.instruction,
                "time_limit": protojson.seconds(task.time_limit),
                "labels": dict(sorted(task.labels.items())),
                "rule": Matcher(task.browser.rule).schema if task.browser.HasField("rule") else None,
                "has_solution": bool(task.solution_digest),
            }
            for task in suite.tasks
        ]
        terminal.print_json({"name": suite.name, "tasks": tasks})
        return
    rows = [
        (
            task.id,
            kind_of(task),
            f"{protojson.seconds(task.time_limit) / 60:g}",
            "none" if is_unguarded(task) else task.browser.rule.method,
            (task.labels.get("title") or task.instruction).partition("\n")[0][:70],
        )
        for task in suite.tasks
    ]
    terminal.print_table(("Task", "Kind", "Minutes", "Rule", "Instruction"), rows)
    unguarded = sum(map(is_unguarded, suite.tasks))
    print(
        f"\n{len(rows)} tasks"
        + (f"; {unguarded} have no rule and run only with --allow-unguarded." if unguarded else ".")
    )


@suite_app.command()
def freeze(
    source: SuiteSource,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="What jobs call it. Default: the suite's name."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: ./NAME.freeze.json.")
    ] = None,
    include: Include = None,
    exclude: Exclude = None,
    filters: Filter = None,
    profile: Profile = None,
    as_json: AsJson = False,
) -> None:
    """Pin a choice of tasks by digest. The file is a SUITE, which refuses to run if a task has changed."""
    from clawjury.cli import terminal
    from clawjury.suites import load_suite
    from clawjury.suites.clawprobench.profiles import choose
    from clawjury.suites.freeze import write

    suite = choose(load_suite(source), profile, include, exclude, filters)
    name = name or suite.name
    path = output or Path(f"{name}.freeze.json")
    write(suite, source, name, path)
    if as_json:
        terminal.print_json({"name": name, "path": str(path), "tasks": [task.id for task in suite.tasks]})
    else:
        print(
            terminal.plain(
                f"Froze {len(suite.tasks)} tasks as {name}. Run them: clawjury run {path} -a AGENT"
            )
        )


@suite_app.command()
def check(
    source: SuiteSource,
    include: Include = None,
    exclude: Exclude = None,
    filters: Filter = None,
    profile: Profile = None,
    offline: Annotated[
        bool, typer.Option("--offline", help="Open no site: of a browser task, check only the rule.")
    ] = False,
    allow_host: Annotated[list[str] | None, typer.Option(metavar="HOST", help="As for `run`.")] = None,
    map_host: Annotated[
        list[str] | None, typer.Option(metavar="HOST=ADDR:PORT", help="As for `run`.")
    ] = None,
    ca_cert: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="As for `run`.")] = None,
    concurrency: Concurrency = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Keep the check's jobs in this folder."),
    ] = None,
    backend: Backend = None,
    server: ServerUrl = None,
    as_json: AsJson = False,
) -> None:
    """Find broken tasks: run each one's reference solution, and an agent that does nothing."""
    from clawjury import scratch
    from clawjury.authoring import checking
    from clawjury.cli import driver, running, targets, terminal
    from clawjury.suites import load_suite
    from clawjury.suites.clawprobench.profiles import choose
    from clawjury.v1.job_pb2 import NetworkPolicy
    from clawjury.v1.job_service_pb2 import RunJobRequest

    suite = choose(load_suite(source), profile, include, exclude, filters)
    network = NetworkPolicy(
        allowed_hosts=allow_host,
        mapped_hosts=dict(map(running.split_mapping, map_host or [])),
        ca_certificates=map(running.read_authority, ca_cert or []),
    )
    with scratch.folder() as folder:
        reports = {}
        for name, (part, spec) in checking.plan(suite, network, offline=offline).items():
            spec.backend = backend or ""
            target = targets.Target.incidental(
                (output or folder) / name, f"check-{name}", targets.connect(server)
            )
            if status := driver.run_unreported(
                part, spec, target, RunJobRequest(concurrency=concurrency or 0)
            ):
                raise typer.Exit(status)
            reports[name] = target.report()
        found = checking.conclude(suite, reports)
    summary = found["summary"]
    if as_json:
        terminal.print_json(found)
    else:
        problems = [
            (task["id"], finding["check"], finding["status"], finding["detail"].partition("\n")[0][:200])
            for task in found["tasks"]
            for finding in task["checks"]
            if finding["status"] in ("fail", "unknown")
        ]
        if problems:
            terminal.print_table(("Task", "Check", "Result", "Why"), problems)
            print()
        counts = [(name, *map(str, count.values())) for name, count in summary["checks"].items()]
        terminal.print_table(("Check", *map(str.title, checking.STATUSES)), counts)
        print(f"\n{summary['failed']} of {summary['tasks']} tasks fail a check.")
    raise typer.Exit(1 if summary["failed"] else driver.UNSCORED if summary["unknown"] else 0)
