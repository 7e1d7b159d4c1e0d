"""Options that several verbs share."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer


def _use_signing_key(path: Path | None) -> None:
    if path:
        from clawjury import keys

        os.environ[keys.KEY_FILE_VARIABLE] = str(path.absolute())
        os.environ.pop(keys.KEY_VARIABLE, None)


AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
JobPath = Annotated[str, typer.Argument(metavar="JOB", help="A job's folder, or its name on the server.")]
ServerUrl = Annotated[
    str | None,
    typer.Option(
        "--server", metavar="URL", envvar="CLAWJURY_SERVER", help="Use this server, with $CLAWJURY_TOKEN."
    ),
]
SuiteSource = Annotated[
    str,
    typer.Argument(
        metavar="SUITE", help="A name from `suite list`, a task, a folder of tasks, or a parquet file."
    ),
]
Include = Annotated[
    list[str] | None,
    typer.Option("--include", "-i", metavar="GLOB", help="Only tasks whose id matches. Repeatable."),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option("--exclude", "-x", metavar="GLOB", help="Leave out tasks whose id matches. Repeatable."),
]
Filter = Annotated[
    list[str] | None,
    typer.Option("--filter", metavar="LABEL=VALUE", help="Only tasks with this label. Repeatable."),
]
Profile = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Which scenarios: core, intelligence, coverage, native or full."),
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="JOB", help="The job's folder. Default: a new one in ./jobs."),
]
Concurrency = Annotated[
    int | None,
    typer.Option(
        "--concurrency",
        "-n",
        min=1,
        max=10_000,
        metavar="N",
        help="Trials at once. Default: what suits the machine.",
    ),
]
Backend = Annotated[
    Literal["local", "docker", "kubernetes"] | None,
    typer.Option(
        envvar="CLAWJURY_BACKEND",
        help="Where agents, browsers and verifiers run. Default: local, or the server's.",
    ),
]
SigningKey = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", callback=_use_signing_key, help="An Ed25519 private key in PEM. Default: this user's."
    ),
]
