"""`task new` and `task rule`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from clawjury.cli.options import AsJson

app = typer.Typer()
task_app = typer.Typer(help="Write tasks of your own.", no_args_is_help=True)
app.add_typer(task_app, name="task")


@task_app.command()
def new(
    kind: Annotated[
        Literal["browser", "workspace", "scenario"],
        typer.Argument(metavar="KIND", help="browser, workspace or scenario."),
    ],
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="Its name is the task's id. Default: ./my-KIND-task."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a working task, with its reference solution, to start from."""
    from clawjury.authoring import starters
    from clawjury.cli import terminal

    folder = folder or Path(f"my-{kind}-task")
    files = list(map(str, starters.write(kind, folder)))
    if as_json:
        terminal.print_json({"kind": kind, "path": str(folder), "files": files})
    else:
        print(terminal.plain("\n".join([*files, f"Edit them, then: clawjury suite check {folder}"])))


@task_app.command()
def rule(
    trial: Annotated[
        Path, typer.Argument(metavar="TRIAL", help="A trial's folder, or a job with one blocked request.")
    ],
    as_json: AsJson = False,
) -> None:
    """Propose an eval_schema from the request that a trial blocked."""
    from clawjury.authoring import proposing
    from clawjury.cli import terminal

    proposal = proposing.from_trial(trial)
    if as_json:
        terminal.print_json(proposal)
        return
    print(json.dumps({"eval_schema": proposal["eval_schema"]}, indent=2))
    for warning in proposal["warnings"]:
        terminal.say(warning)
