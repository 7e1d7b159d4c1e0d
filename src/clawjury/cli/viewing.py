"""`view`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clawjury.cli.options import ServerUrl

if TYPE_CHECKING:
    from clawjury.viewer.catalogue import Catalogue

app = typer.Typer()


@app.command()
def view(
    jobs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[JOB...]", help="Jobs, or folders of jobs. Default: ./jobs, or the server's."
        ),
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the pages and their evidence here, and exit.")
    ] = None,
    port: Annotated[
        int, typer.Option("--port", min=0, max=65535, metavar="PORT", help="Default: a free one.")
    ] = 0,
    open_browser: Annotated[
        bool, typer.Option("--open", help="Open the URL in the default browser.")
    ] = False,
    server: ServerUrl = None,
) -> None:
    """Browse jobs and trials in a web app, live while they run."""
    import asyncio

    from clawjury.cli.terminal import plain
    from clawjury.viewer import static
    from clawjury.viewer.catalogue import Catalogue

    if server and not any("/" in job for job in jobs or ()):
        from clawjury.cli import targets
        from clawjury.viewer.following import ServerCatalogue

        catalogue: Catalogue = ServerCatalogue(targets.required(server), jobs or [])
    else:
        catalogue = Catalogue(list(map(Path, jobs or ["jobs"])))
    if export:
        print(plain(str(static.export(catalogue, export).absolute())))
    else:
        asyncio.run(_serve(catalogue, port, open_browser))


async def _serve(catalogue: "Catalogue", port: int, open_browser: bool) -> None:
    import asyncio
    import signal

    from clawjury.cli.terminal import say
    from clawjury.viewer.server import serving

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with serving(catalogue, port) as url:
        print(url, flush=True)
        say("Whoever has this URL on this machine can read the jobs. Ctrl-C stops the viewer.")
        if open_browser:
            await asyncio.to_thread(typer.launch, url)
        await stop.wait()
