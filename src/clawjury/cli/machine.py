"""`doctor` and `serve`."""

import os
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from clawjury.cli.options import AsJson, Backend, ServerUrl
from clawjury.errors import ClawjuryError

if TYPE_CHECKING:
    from clawjury.doctor import Finding

app = typer.Typer()


@app.command()
def doctor(backend: Backend = None, server: ServerUrl = None, as_json: AsJson = False) -> None:
    """Check that this machine, or a server, can run trials, and name the fix for whatever it lacks."""
    import asyncio

    from clawjury.cli import terminal
    from clawjury.doctor import examine

    findings = _examine_server(server) if server else asyncio.run(examine(backend or "local", thorough=True))
    is_ready = all(finding.ok for finding in findings)
    if as_json:
        terminal.print_json({"ok": is_ready, "checks": list(map(asdict, findings))})
    else:
        for finding in findings:
            print(
                terminal.plain(f"{'ok     ' if finding.ok else 'MISSING'}  {finding.name}: {finding.detail}")
            )
            if finding.fix:
                print(f"         Fix: {finding.fix}")
    raise typer.Exit(0 if is_ready else 1)


def _examine_server(address: str) -> list["Finding"]:
    from clawjury.cli import targets
    from clawjury.doctor import Finding

    try:
        about = targets.required(address).about
    except ClawjuryError as error:
        return [Finding("server", False, str(error), "check the URL, $CLAWJURY_TOKEN and $CLAWJURY_CA_FILE")]
    return [
        Finding("server", True, f"clawjury {about.version}, on the back end {about.backend}"),
        Finding("token", True, f"{about.caller}, with the roles {', '.join(about.roles)}"),
        Finding("models", True, ", ".join(model.name for model in about.models) or "none is granted"),
        Finding("signing key", True, about.public_key),
    ]


@app.command(context_settings={"allow_extra_args": True, "allow_interspersed_args": False})
def serve(
    context: typer.Context,
    service: Annotated[
        Literal["orchestrator", "judge", "interceptor", "recorder"], typer.Argument(metavar="SERVICE")
    ],
) -> None:
    """Run one service: orchestrator, judge, interceptor or recorder. Each has its own --help."""
    from clawjury.local import environment_for

    os.execve(
        sys.executable,
        [sys.executable, "-P", "-m", f"clawjury_{service}", *context.args],
        environment_for(service),
    )
