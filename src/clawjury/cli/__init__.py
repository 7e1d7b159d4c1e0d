"""The `clawjury` command. Each verb imports what it needs when it runs, so that `--help` is instant."""

import gc
import io
import sys
from typing import Annotated, cast

import typer

from clawjury import __version__
from clawjury.cli import adapters, grading, machine, results, running, serverside, suites, tasks, viewing
from clawjury.errors import ClawjuryError

app = typer.Typer(
    help="Run AI agents on benchmarks, block the irreversible request, and sign the evidence.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for verbs in (running, grading, results, viewing, serverside, suites, tasks, adapters, machine):
    app.add_typer(verbs.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"clawjury {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # A task may be in any language, whatever the terminal's.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="replace")
    try:
        app(prog_name="clawjury")
    except (ClawjuryError, OSError) as error:
        from clawjury.cli.terminal import complain

        complain(str(error))
        sys.exit(2)
    finally:
        # Else Python goes through every object once more as it ends.
        gc.freeze()
