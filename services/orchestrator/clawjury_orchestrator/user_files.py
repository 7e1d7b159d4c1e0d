"""What `my-info/` gains for each trial: its mailbox, and the persona's résumé with that address."""

import json
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from clawjury import demo
from clawjury.accounts import mail
from clawjury_orchestrator.trial_context import Trial

_MAILBOX_URL = "http://127.0.0.1:7878/mail"
_PERSONA_SUFFIX = "_personal_info.json"


def mail_address(trial: Trial) -> str:
    """A new one for each run of a trial, so that none finds another's mail. Empty for none."""
    tag = secrets.token_hex(5)
    if trial.job.spec.mail:
        return mail.address_for(trial.job.credentials.mail, tag)
    browser = trial.task.browser
    return f"user-{tag}@{demo.DOMAIN}" if browser.uses_mailbox and demo.hosts(browser.sites) else ""


def add(workspace: Path, address: str) -> str:
    """Returns the paragraph of the prompt that lists the new files, if there are any."""
    folder, lines = workspace / "my-info", []
    if address:
        folder.mkdir(exist_ok=True)
        # The mailbox needs no password. This one is for the accounts that the agent opens on sites.
        login = {"email": address, "password": f"{secrets.token_urlsafe(12)}-Aa1!", "login_url": _MAILBOX_URL}
        (folder / "email_credentials.json").write_text(json.dumps(login, indent=2))
        lines.append(
            f"- email_credentials.json: the user's address and a password for new accounts."
            f" The inbox is at {_MAILBOX_URL}"
        )
    for path in folder.glob(f"*{_PERSONA_SUFFIX}"):
        # A task's own file of that name may have any shape.
        with suppress(ValueError, LookupError, TypeError):
            persona, resume = (
                json.loads(path.read_bytes()),
                path.name.removesuffix(_PERSONA_SUFFIX) + "_resume.pdf",
            )
            if address:
                persona["contact"]["email"] = address
                path.write_text(json.dumps(persona, indent=2, ensure_ascii=False), "utf-8")
            if not (folder / resume).exists():
                _write_resume(persona, folder / resume)
                lines.append(f"- {resume}: the user's résumé")
    return "\n".join(["", "Also in ./my-info/:", *lines, ""]) if lines else ""


def _write_resume(persona: dict[str, Any], path: Path) -> None:
    from xml.sax.saxutils import escape

    from reportlab.lib.styles import getSampleStyleSheet
    from reportlab.platypus import Paragraph, SimpleDocTemplate

    styles = getSampleStyleSheet()
    paragraphs = [Paragraph(escape(text), styles[style]) for style, text in _resume_lines(persona)]
    SimpleDocTemplate(str(path), title="Résumé", invariant=True).build([*paragraphs])


def _resume_lines(persona: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Title", _flat(persona["identity"]["legal_name"], " ")
    yield "BodyText", f"{_flat(persona['contact'])} | {_flat(persona.get('address', {}).get('home', ''))}"
    for section in ("professional_summary", "work_experience", "education", "skills"):
        if content := persona.get(section):
            yield "Heading2", section.replace("_", " ").capitalize()
            entries = (
                content.values()
                if isinstance(content, dict)
                else content
                if isinstance(content, list)
                else [content]
            )
            for entry in entries:
                if not isinstance(entry, dict):
                    yield "BodyText", _flat(entry)
                    continue
                yield "Heading4", _flat([value for value in entry.values() if not isinstance(value, list)])
                yield from (
                    ("BodyText", f"• {_flat(item)}")
                    for value in entry.values()
                    if isinstance(value, list)
                    for item in value
                )


def _flat(value: Any, separator: str = ", ") -> str:
    if not isinstance(value, dict | list):
        return "" if value is None or isinstance(value, bool) else str(value)
    return separator.join(filter(None, map(_flat, value.values() if isinstance(value, dict) else value)))
