"""The user's own accounts: a hosted browser, a mail account, and logins to sites."""

import asyncio
from urllib.parse import parse_qsl, unquote, urlsplit

from clawjury.accounts import mail, storage_state
from clawjury.errors import InputError, MachineError
from clawjury.v1.job_pb2 import Credentials, JobSpec

PROVIDERS = ("browserbase", "kernel")
# Shorter values, such as "true" or "en-US", are settings and stand in ordinary text too.
_MIN_CREDENTIAL_LENGTH = 12


def check(spec: JobSpec, credentials: Credentials) -> None:
    needs = {
        "a browser URL": spec.hosted_browser == "cdp" and not credentials.browser_url,
        "the browser provider's key": spec.hosted_browser in PROVIDERS and not credentials.browser_key,
        "a mail account": spec.mail and not credentials.mail.imap_url,
        "its storage state": bool(spec.storage_state_file) and not credentials.storage_state,
    }
    if missing := [name for name, is_missing in needs.items() if is_missing]:
        raise InputError(f"the job needs {' and '.join(missing)}")


async def try_out(spec: JobSpec, credentials: Credentials) -> None:
    """Raises InputError for an account that does not answer or refuses. Nothing is spent or sent."""
    try:
        if spec.mail:
            await asyncio.to_thread(mail.try_out, credentials.mail)
        if spec.hosted_browser in ("cdp", *PROVIDERS):
            from clawjury.accounts import browsers

            await browsers.try_out(spec.hosted_browser, credentials)
    except MachineError as error:
        raise InputError(str(error)) from None


def secrets_in(credentials: Credentials) -> list[str]:
    """The values that no evidence may hold."""
    values = [credentials.browser_key, *storage_state.values(credentials.storage_state)]
    if not credentials.browser_key:
        values += secrets_in_url(credentials.browser_url)
    passwords = [
        unquote(urlsplit(url).password or "")
        for url in (credentials.mail.imap_url, credentials.mail.smtp_url)
    ]
    return [value for value in values if len(value) >= _MIN_CREDENTIAL_LENGTH] + list(filter(None, passwords))


def secrets_in_url(url: str) -> list[str]:
    parts = urlsplit(url)
    pieces = [
        unquote(parts.password or ""),
        *parts.path.split("/"),
        *(value for _, value in parse_qsl(parts.query)),
    ]
    return [piece for piece in (url, *pieces) if len(piece) >= _MIN_CREDENTIAL_LENGTH]
