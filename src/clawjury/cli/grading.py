"""`grade`."""

import io
from pathlib import Path
from typing import Annotated

import typer

from clawjury.cli.options import AsJson, Include, SigningKey, SuiteSource
from clawjury.errors import InputError

app = typer.Typer()


@app.command()
def grade(
    source: SuiteSource,
    files: Annotated[
        Path,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="Laid over the seeded workspace."),
    ],
    include: Include = None,
    trace: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, dir_okay=False, help="What the agent did, for a scenario."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="JOB", help="Keep the sealed job in this folder.")
    ] = None,
    signing_key: SigningKey = None,
    as_json: AsJson = False,
) -> None:
    """Score work that was done elsewhere on one task."""
    from clawjury import archive, scratch, traces
    from clawjury.cli import driver
    from clawjury.suites import load_suite
    from clawjury.v1.job_pb2 import JobSpec

    suite = load_suite(source).select(include or [])
    if len(suite.tasks) > 1:
        raise InputError(f"{len(suite.tasks)} tasks are chosen; name one, as in -i {suite.tasks[0].id}")
    if suite.tasks[0].HasField("browser"):
        raise InputError(f"{suite.tasks[0].id} is a browser task, which files cannot score")
    spec, packed = JobSpec(attempts=1), io.BytesIO()
    if not archive.pack_workspace(files, packed, unlock=False):
        raise InputError(f"{files}: holds more than {archive.LIMITS}")
    spec.agent.submission.files_digest = suite.add_archive(packed.getvalue())
    if trace:
        with trace.open("rb") as file:
            data = file.read(traces.MAX_BYTES + 1)
        try:
            traces.parse(data)
        except InputError as error:
            raise InputError(f"{trace}: {error}") from error
        spec.agent.submission.trace_digest = suite.add_archive(data)
    with scratch.folder() as folder:
        status = driver.grade(suite, spec, output or folder / "job", as_json=as_json)
    raise typer.Exit(status)
