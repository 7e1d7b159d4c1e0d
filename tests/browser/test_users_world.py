"""The user's files, mailbox and logins."""

import imaplib
import io
import json
import socket
import subprocess
import sys
import tarfile
from contextlib import suppress
from pathlib import Path

import pypdf
import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.cli import clawjury, eventually
from tests.support.tasks import run_one, write_task

PASSWORD = "mail p@ssword"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def stored():
    return b"".join(path.read_bytes() for path in Path("job").rglob("*") if path.is_file())


@pytest.fixture
def account():
    """A real IMAP server, and an SMTP server that delivers everything into it."""
    imap_port, smtp_port = free_port(), free_port()

    def deliver(message):
        with imaplib.IMAP4("127.0.0.1", imap_port) as server:
            server.login("me@mail.test", PASSWORD)
            return server.append("INBOX", None, None, message)

    def deliver_private_mail():
        with suppress(ConnectionError):
            return deliver(b"To: me@mail.test\r\nSubject: Private\r\n\r\nNot for agents")

    class Relay:
        async def handle_DATA(self, server, session, envelope):
            deliver(envelope.content)
            return "250 OK"

    def authenticate(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == PASSWORD.encode(), handled=False)

    options = ["--host", "127.0.0.1", "--port", str(imap_port), "--no-tls", "--no-service", "managesieve"]
    command = [
        Path(sys.executable).with_name("pymap"),
        *options,
        "dict",
        "--demo-user",
        "me@mail.test",
        "--demo-password",
        PASSWORD,
    ]
    smtp = Controller(
        Relay(),
        hostname="127.0.0.1",
        port=smtp_port,
        server_hostname="mail.test",
        authenticator=authenticate,
        auth_require_tls=False,
    )
    smtp.start()
    with subprocess.Popen(command) as imap:
        try:
            eventually(deliver_private_mail)
            login = "me%40mail.test:mail%20p%40ssword@127.0.0.1"
            yield {
                "CLAWJURY_IMAP_URL": f"imap://{login}:{imap_port}",
                "CLAWJURY_SMTP_URL": f"smtp://{login}:{smtp_port}",
            }
        finally:
            imap.kill()
            smtp.stop()


def test_a_trial_sends_and_reads_its_own_mail_and_no_other(account):
    persona = {
        "identity": {"legal_name": {"first": "Sam", "last": "<b>Sample"}},
        "contact": {"email": "old@mail.test"},
        "education": [{"degree": "BSc"}],
    }
    Path("runtime/shared").mkdir(parents=True)
    Path("runtime/shared/alex_green_personal_info.json").write_text(json.dumps(persona))
    program = """
        me = json.load(open("my-info/email_credentials.json"))
        page.goto(me["login_url"])
        for recipient, subject in (("x" + me["email"], "Near miss"), (me["email"], "<i>Hello")):
            page.get_by_label("To").fill(recipient)
            page.get_by_label("Subject").fill(subject)
            page.get_by_label("Message").fill("the code is 77")
            with page.expect_navigation():
                page.get_by_role("button", name="Send").click()
        subjects = page.locator("td a").all_inner_texts()
        page.locator("td a").click()
        print(json.dumps([me["email"], subjects, page.get_by_text("the code").inner_text().strip()]))
    """

    trial = run_one(program, "--mail", playwright=True, env=account)

    address, subjects, text = json.loads(trial["log"])
    assert (address.startswith("me+"), subjects, text) == (True, ["<i>Hello"], "the code is 77")
    with tarfile.open(trial["data"] / "workspace.tar") as files:
        assert (
            json.load(files.extractfile("my-info/alex_green_personal_info.json"))["contact"]["email"]
            == address
        )
        resume = (
            pypdf.PdfReader(io.BytesIO(files.extractfile("my-info/alex_green_resume.pdf").read()))
            .pages[0]
            .extract_text()
        )
    assert all(text in resume for text in ("Sam <b>Sample", address, "BSc"))
    assert b"ssword@" not in stored() and PASSWORD.encode() not in stored()

    wrong = {name: url.replace("mail%20p", "wrong") for name, url in account.items()}
    for name in account:
        complaint = clawjury(
            "run", "suite", "-a", "nop", "--mail", "--dry-run", env=account | {name: wrong[name]}, status=2
        ).stderr
        assert f"{name.split('_')[1]} server 127.0.0.1 failed" in complaint and "wrong" not in complaint


def test_a_storage_state_logs_the_browser_in_and_stays_out_of_the_evidence(site):
    cookie, token = "c00kie-of-the-session", "t0ken-of-the-session"
    state = {
        "cookies": [
            {
                "name": "sid",
                "value": cookie,
                "domain": "127.0.0.1",
                "path": "/",
                "expires": -1,
                "httpOnly": True,
            }
        ],
        "origins": [
            {
                "origin": site.url(""),
                "localStorage": [{"name": "auth", "value": json.dumps({"token": token})}],
            }
        ],
    }
    Path("state.json").write_text(json.dumps(state, indent=2).replace("\n", "\r\n"), "utf-8-sig")
    site.pages["account"] = (
        "<script>fetch('/api?t='+JSON.parse(localStorage.auth).token,{method:'PUT',body:localStorage.auth})</script>"
    )
    program = f"assert len(http('/json')) == 1; cdp = Cdp(); cdp.open({site.url('/go/account')!r}); print(cdp.call('Storage.getCookies'))"

    trial = run_one(program, "--storage-state", "state.json", *site.options)

    assert site.requests[0].path == "/go/account"
    (put,) = (request for request in site.requests if request.method == "PUT")
    assert (put.headers["cookie"], json.loads(put.body)) == (f"sid={cookie}", {"token": token})
    assert "sid" in trial["log"] and b"of-the-session" not in stored()


def test_a_bad_storage_state_is_named_and_not_quoted():
    write_task("task")
    Path("state.json").write_text('{"cookies": [{"name": "sid", "value": "private"}]}')

    complaint = clawjury("run", "suite", "-a", "nop", "--storage-state", "state.json", status=2).stderr

    assert "state.json" in complaint and "cookies.0.domain" in complaint and "private" not in complaint


def test_a_download_lands_in_the_workspace(site):
    site.pages["files"] = "<a href=/blank download=report.txt>x</a><script>document.links[0].click()</script>"
    program = f"""
        visit({site.url("/go/files")!r})
        while not os.path.exists("downloads/report.txt"):
            time.sleep(0.05)
    """

    assert run_one(program, *site.options, "--time-limit", 20)["stop_reason"] == "agent_exited"
