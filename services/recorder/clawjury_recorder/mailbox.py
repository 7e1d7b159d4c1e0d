"""A trial's mailbox, and its page at 127.0.0.1:7878/mail. The account's password stays in the recorder."""

import asyncio
import email.utils
from collections.abc import Callable
from email.message import EmailMessage
from pathlib import Path
from urllib.parse import parse_qsl

import jinja2
from aiohttp import web

from clawjury.accounts import mail
from clawjury.errors import MachineError
from clawjury.v1.job_pb2 import MailAccount

MAX_SENT = 10
_PAGE = jinja2.Environment(autoescape=True).from_string(Path(__file__).with_name("mailbox.html").read_text())
# A message is a stranger's markup: it runs no script and loads nothing, and its links open beside the inbox.
_MESSAGE_POLICY = (
    "sandbox allow-popups allow-popups-to-escape-sandbox;"
    " default-src 'none'; style-src 'unsafe-inline'; img-src data:"
)


class Mailbox:
    def __init__(self, address: str, account: MailAccount) -> None:
        self.address, self._account = address, account
        self.on_failure: Callable[[str], None] = lambda _: None
        self.messages: list[EmailMessage] = []
        self._seen: set[str] = set()
        self._sent = 0
        self._fetching = asyncio.Lock()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        # Any site may link here, but none may send through the account.
        if request.method == "POST" and request.headers.get("origin") != f"http://{request.host}":
            return web.Response(status=403)
        notice, number = "", request.path.removeprefix("/mail/")
        if number.isdecimal() and int(number) < len(self.messages):
            return _show(self.messages[int(number)])
        try:
            if request.method == "POST":
                notice = await self._send(dict(parse_qsl(await request.text())))
            if self._account.imap_url:
                async with self._fetching:
                    self.messages += await asyncio.to_thread(
                        mail.receive, self._account, self.address, self._seen
                    )
        except MachineError as error:
            self.on_failure(notice := str(error))
        page = _PAGE.render(
            address=self.address, messages=self.messages, notice=notice, can_send=bool(self._account.smtp_url)
        )
        return web.Response(body=page.encode(errors="replace"), content_type="text/html", charset="utf-8")

    async def _send(self, form: dict[str, str]) -> str:
        if not self._account.smtp_url or self._sent >= MAX_SENT:
            return "This mailbox cannot send more."
        self._sent += 1
        message = EmailMessage()
        try:
            message["From"], message["To"], message["Subject"] = (
                self.address,
                form.get("to", ""),
                form.get("subject", ""),
            )
            message["Date"], message["Message-ID"] = (
                email.utils.formatdate(),
                email.utils.make_msgid(domain=self.address.partition("@")[2]),
            )
            if not 0 < len(message["To"].addresses) <= MAX_SENT:
                raise ValueError(f"give 1 to {MAX_SENT} recipients")
            message.set_content(form.get("body", ""))
            await asyncio.to_thread(mail.send, self._account, message)
        except ValueError as error:
            return f"Not sent: {error}."
        return "Sent."


def _show(message: EmailMessage) -> web.Response:
    part = message.get_body(("html", "plain")) or message
    body = part.get_payload(decode=True)
    is_html = part.get_content_subtype() == "html"
    return web.Response(
        body=b"<base target=_blank>" * is_html + (body if isinstance(body, bytes) else b""),
        content_type="text/html" if is_html else "text/plain",
        charset=(part.get_content_charset() or "utf-8").partition("\n")[0].strip(),
        headers={"content-security-policy": _MESSAGE_POLICY},
    )
