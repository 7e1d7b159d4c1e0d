"""`suite list`, `suite add` and `suite show`."""

from typing import Annotated

import typer

from clawjury.cli.options import AsJson, Exclude, Filter, Include, Profile, SuiteSource
from clawjury.errors import InputError

app = typer.Typer()
suite_app = typer.Typer(help="Fetch suites, and look into them.", no_args_is_help=True)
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
