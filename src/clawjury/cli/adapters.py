"""`agent check`."""

from dataclasses import asdict
from typing import Annotated

import typer

from clawjury.cli import agent_options as chosen
from clawjury.cli.options import AsJson

app = typer.Typer()
agent_app = typer.Typer(help="For authors of adapters.", no_args_is_help=True)
app.add_typer(agent_app, name="agent")


@agent_app.command()
def check(
    command: Annotated[
        str, typer.Argument(metavar="SHELL", help="Starts your harness, outside the sandbox.")
    ],
    model: chosen.ModelName = None,
    models: chosen.ModelsFile = None,
    as_json: AsJson = False,
) -> None:
    """Run an external harness on three short trials, and say what conforms and what does not."""
    import asyncio

    from clawjury import conformance, doctor, scratch
    from clawjury.cli import terminal
    from clawjury.v1.job_pb2 import JobSpec

    spec = JobSpec()
    keys = chosen.set_model(spec, model, models) if model else ()
    asyncio.run(doctor.require(browser=True))
    with scratch.folder() as folder:
        findings = asyncio.run(conformance.check(command, spec, keys, folder))
    conforms = all(finding.ok is not False for finding in findings)
    if as_json:
        terminal.print_json({"ok": conforms, "checks": list(map(asdict, findings))})
    else:
        marks = {True: "ok", False: "FAILED", None: "note"}
        terminal.print_table(("", "The harness", ""), [(marks[f.ok], f.name, f.detail) for f in findings])
    raise typer.Exit(0 if conforms else 1)
