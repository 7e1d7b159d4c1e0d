"""`doctor` and `serve`."""

import os
import sys
from dataclasses import asdict
from typing import Annotated, Literal

import typer

from clawjury.cli.options import AsJson

app = typer.Typer()


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check that this machine can run trials, and name the fix for whatever it lacks."""
    import asyncio

    from clawjury.cli import terminal
    from clawjury.doctor import examine

    findings = asyncio.run(examine(thorough=True))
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
