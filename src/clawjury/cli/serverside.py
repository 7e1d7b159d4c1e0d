"""`jobs`, `pull` and `cancel`, which only a server has."""

from pathlib import Path
from typing import Annotated

import typer

from clawjury.cli.options import AsJson, ServerUrl
from clawjury.errors import EvidenceError

app = typer.Typer()
JobName = Annotated[str, typer.Argument(metavar="JOB", help="The job's name on the server.")]


@app.command()
def jobs(server: ServerUrl = None, as_json: AsJson = False) -> None:
    """List a server's jobs."""
    from clawjury import protojson
    from clawjury.cli import targets, terminal

    found = [protojson.to_dict(job) for job in targets.required(server).jobs()]
    if as_json:
        terminal.print_json({"jobs": found})
        return
    rows = [
        (
            *(job[field][:60] for field in ("name", "submitter", "suite", "agent")),
            str(job["trials"]),
            (job["create_time"] or "")[:16].replace("T", " "),
            "running" if job["running"] else "",
        )
        for job in found
    ]
    terminal.print_table(("Job", "Submitter", "Suite", "Agent", "Trials", "Created (UTC)", ""), rows)


@app.command()
def pull(
    job: JobName,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Default: ./jobs/JOB.")
    ] = None,
    server: ServerUrl = None,
    as_json: AsJson = False,
) -> None:
    """Copy a server's job to a folder, or bring that copy up to date, and check it against its seals."""
    from clawjury.cli import targets, terminal
    from clawjury.jobs import check_name

    folder = output or Path("jobs", check_name("job", job))
    try:
        fetched = targets.required(server).pull(job, folder)
    except EvidenceError as error:
        terminal.complain(str(error))
        raise typer.Exit(1) from None
    if as_json:
        terminal.print_json({"job": job, "path": str(folder), "fetched": fetched})
    else:
        print(terminal.plain(f"Fetched {fetched:,} files into {folder}"))


@app.command()
def cancel(job: JobName, server: ServerUrl = None) -> None:
    """Stop a server's job. What has finished is sealed, and `resume` goes on from there."""
    from clawjury.cli import targets, terminal

    targets.required(server).cancel(job)
    terminal.say(f"{job} is stopping.")
