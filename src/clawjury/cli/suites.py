"""`suite show`."""

import typer

from clawjury.cli.options import AsJson, Include, SuiteSource

app = typer.Typer()
suite_app = typer.Typer(help="Look into suites.", no_args_is_help=True)
app.add_typer(suite_app, name="suite")


@suite_app.command()
def show(source: SuiteSource, include: Include = None, as_json: AsJson = False) -> None:
    """Check a suite's tasks and list them."""
    from clawjury import protojson
    from clawjury.cli import terminal
    from clawjury.matching import Matcher
    from clawjury.suites import load_suite
    from clawjury.suites.suite import is_unguarded, kind_of

    suite = load_suite(source).select(include or [])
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
            task.instruction.partition("\n")[0][:70],
        )
        for task in suite.tasks
    ]
    terminal.print_table(("Task", "Kind", "Minutes", "Rule", "Instruction"), rows)
    unguarded = sum(map(is_unguarded, suite.tasks))
    print(
        f"\n{len(rows)} tasks"
        + (f"; {unguarded} have no rule and run only with --allow-unguarded." if unguarded else ".")
    )
