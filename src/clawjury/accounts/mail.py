"""A trial's mailbox as a sub-address of the user's account. All of it blocks, and none of it deletes."""

import email
import email.policy
import imaplib
import re
import smtplib
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import EmailMessage
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from clawjury.errors import MachineError
from clawjury.network import Host
from clawjury.v1.job_pb2 import MailAccount

MAX_MESSAGES = 50
MAX_MESSAGE_BYTES = 2 << 20
_ANSWER_SECONDS = 20
_PORTS = {"imap": 143, "imaps": 993, "smtp": 587, "smtps": 465}
_ADDRESS = re.compile(r"[\w.+-]+@[\w.-]+", re.ASCII)
_RECIPIENT_HEADERS = ("To", "Cc", "Delivered-To")


class _Server(NamedTuple):
    host: str
    port: int
    user: str
    password: str
    is_tls: bool

    @classmethod
    def of(cls, url: str, protocol: str) -> "_Server":
        try:
            parts = urlsplit(url)
            if parts.scheme in (protocol, f"{protocol}s") and parts.hostname and parts.username:
                login = unquote(parts.username), unquote(parts.password or "")
                return cls(
                    parts.hostname, parts.port or _PORTS[parts.scheme], *login, parts.scheme != protocol
                )
        except ValueError:
            pass
        raise MachineError(
            f"write the mail server as {protocol}s://USER:PASSWORD@HOST, with both percent-encoded"
        )

    @property
    def needs_starttls(self) -> bool:
        return not self.is_tls and not Host(self.host, self.port).is_loopback


def address_for(account: MailAccount, tag: str) -> str:
    pattern = account.address or _Server.of(account.imap_url, "imap").user
    address = pattern.replace("{tag}", tag) if "{tag}" in pattern else pattern.replace("@", f"+{tag}@")
    if not _ADDRESS.fullmatch(address):
        raise MachineError("set CLAWJURY_MAIL_ADDRESS to the account's address, such as me@example.com")
    return address


def try_out(account: MailAccount) -> None:
    receive(account, address_for(account, "probe"), set())
    if account.smtp_url:
        with _smtp(account):
            pass


def receive(account: MailAccount, address: str, seen: set[str]) -> list[EmailMessage]:
    """The new messages to exactly this address. The rest of the account stays closed to the agent."""
    messages = []
    with _imap(account) as server:
        hits = (server.uid("SEARCH", "HEADER", header, f'"{address}"')[1][0] for header in _RECIPIENT_HEADERS)
        for uid in sorted({uid.decode() for found in hits for uid in (found or b"").split()} - seen, key=int)[
            -MAX_MESSAGES:
        ]:
            fetched = server.uid("FETCH", uid, f"(BODY.PEEK[]<0.{MAX_MESSAGE_BYTES}>)")[1][0]
            message = email.message_from_bytes(fetched[1] if fetched else b"", policy=email.policy.default)
            recipients = " ".join(
                value for name, value in message.raw_items() if name.title() in _RECIPIENT_HEADERS
            )
            seen.add(uid)
            # A server's search finds parts of addresses too.
            if address.lower() in _ADDRESS.findall(recipients.lower()):
                messages.append(message)
    return messages


def send(account: MailAccount, message: EmailMessage) -> None:
    with _smtp(account) as server:
        server.send_message(message)


@contextmanager
def _imap(account: MailAccount) -> Iterator[imaplib.IMAP4]:
    at, tls = _Server.of(account.imap_url, "imap"), ssl.create_default_context()
    try:
        if at.is_tls:
            server: imaplib.IMAP4 = imaplib.IMAP4_SSL(
                at.host, at.port, ssl_context=tls, timeout=_ANSWER_SECONDS
            )
        else:
            server = imaplib.IMAP4(at.host, at.port, _ANSWER_SECONDS)
        with server:
            if at.needs_starttls:
                server.starttls(tls)
            server.login(at.user, at.password)
            server.select(readonly=True)
            yield server
    except (OSError, UnicodeError, imaplib.IMAP4.error) as error:
        raise MachineError(f"the IMAP server {at.host} failed: {error}") from error


@contextmanager
def _smtp(account: MailAccount) -> Iterator[smtplib.SMTP]:
    at, tls = _Server.of(account.smtp_url, "smtp"), ssl.create_default_context()
    try:
        if at.is_tls:
            server: smtplib.SMTP = smtplib.SMTP_SSL(
                at.host, at.port, "localhost", timeout=_ANSWER_SECONDS, context=tls
            )
        else:
            server = smtplib.SMTP(at.host, at.port, "localhost", _ANSWER_SECONDS)
        with server:
            if at.needs_starttls:
                server.starttls(context=tls)
            server.login(at.user, at.password)
            yield server
    except (smtplib.SMTPRecipientsRefused, smtplib.SMTPDataError) as error:
        raise ValueError("the server refused this message") from error
    except (OSError, UnicodeError) as error:
        raise MachineError(f"the SMTP server {at.host} failed: {error}") from error
