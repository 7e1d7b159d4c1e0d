"""The options that bring the user's own accounts to browser trials."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clawjury.errors import InputError

if TYPE_CHECKING:
    from clawjury.v1.job_pb2 import Credentials, JobSpec
    from clawjury.v1.task_pb2 import Task

_BROWSER_URL = "CLAWJURY_BROWSER_URL"

Browser = Annotated[
    str | None,
    typer.Option(
        metavar="WHICH", help=f"A hosted browser: browserbase, kernel, a CDP URL, or cdp for ${_BROWSER_URL}."
    ),
]
Mail = Annotated[
    bool, typer.Option("--mail", help="Give each trial a mailbox in the account of $CLAWJURY_IMAP_URL.")
]
StorageState = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Start logged in, from Playwright's storage state.")
]


def choose(spec: "JobSpec", browser: str | None, mail: bool, storage_state: Path | None) -> None:
    if browser and "://" in browser:
        # It may hold a credential, so the job does not store it.
        os.environ[_BROWSER_URL], browser = browser, "cdp"
    spec.hosted_browser = "" if browser in (None, "local") else browser or ""
    spec.mail = mail
    spec.storage_state_file = str(storage_state.resolve()) if storage_state else ""


def credentials(spec: "JobSpec", tasks: Sequence["Task"] = ()) -> "Credentials":
    """Read from the environment and tried out, so that a bad one costs no trial."""
    import asyncio

    from clawjury import accounts, demo
    from clawjury.accounts import storage_state
    from clawjury.cli import terminal
    from clawjury.v1.job_pb2 import Credentials

    found = Credentials()
    if spec.hosted_browser == "cdp":
        found.browser_url = _required(_BROWSER_URL)
    elif spec.hosted_browser in accounts.PROVIDERS:
        found.browser_key = _required(f"{spec.hosted_browser.upper()}_API_KEY")
        found.browser_url = os.environ.get(f"{spec.hosted_browser.upper()}_BASE_URL", "")
    if spec.mail:
        found.mail.imap_url = _required("CLAWJURY_IMAP_URL")
        found.mail.smtp_url = os.environ.get("CLAWJURY_SMTP_URL", "")
        found.mail.address = os.environ.get("CLAWJURY_MAIL_ADDRESS", "")
    elif lacking := sum(task.browser.uses_mailbox and not demo.hosts(task.browser.sites) for task in tasks):
        terminal.say(f"{lacking} tasks may need a mailbox and have none. --mail gives them one.")
    if spec.storage_state_file:
        found.storage_state = storage_state.read(Path(spec.storage_state_file))
    asyncio.run(accounts.try_out(spec, found))
    return found


def _required(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise InputError(f"set {name}")
    return value
