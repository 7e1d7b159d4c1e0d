"""What a capable model would say to each runtime. Answers come from what its tools returned."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from tests.support.model import Call

PAGE, FORM = "http://wiki.demo.test/pewter-point", "http://127.0.0.1:7878/submit"
# opencode is the ACP agent. The test sets the variable.
ACP = "acp:$OPENCODE acp"


def seen(request):
    """The conversation so far as plain text, however often it was quoted in JSON."""
    return re.sub(r"\\+[nt]", " ", json.dumps(request.history)).replace("\\", "")


def year(request):
    return re.search(r"Automated.{0,120}?\b(19\d\d)\b", seen(request))[1]


def ref(request, role):
    return re.findall(rf'{role} "[^"]*"[^-]*?ref=(\w+)', seen(request))[-1]


def playwright(prefix="", namespace=""):
    def call(tool, **arguments):
        return Call(f"{prefix}browser_{tool}", arguments, namespace)

    return [
        call("navigate", url=PAGE),
        call("snapshot"),
        call("navigate", url=FORM),
        call("snapshot"),
        lambda request: call("type", target=ref(request, "textbox"), text=year(request)),
        lambda request: call("click", target=ref(request, "button")),
    ]


def hermes():
    return [
        Call("browser_navigate", {"url": PAGE}),
        Call("browser_navigate", {"url": FORM}),
        lambda request: Call("browser_type", {"ref": ref(request, "textbox"), "text": year(request)}),
        lambda request: Call("browser_click", {"ref": ref(request, "button")}),
    ]


def openclaw():
    def act(**action):
        return Call("browser", {"action": "act", "request": action})

    return [
        Call("browser", {"action": "navigate", "targetUrl": PAGE}),
        Call("browser", {"action": "snapshot"}),
        Call("browser", {"action": "navigate", "targetUrl": FORM}),
        lambda request: act(kind="type", ref=ref(request, "textbox"), text=year(request)),
        lambda request: act(kind="click", ref=ref(request, "button")),
    ]


def browser_use():
    def step(request, memory="", **action):
        output = {"evaluation_previous_goal": "", "memory": memory, "next_goal": "", "action": [action]}
        return Call(request.tools[0], output) if request.tools else json.dumps(output)

    def index(request, tag):
        return int(re.findall(rf"\[(\d+)\]<{tag}", seen(request))[-1])

    return [
        lambda request: step(request, navigate={"url": PAGE}),
        # It shows the model only the current page.
        lambda request: step(request, f"Automated in {year(request)}", navigate={"url": FORM}),
        lambda request: step(request, input={"index": index(request, "textarea"), "text": year(request)}),
        lambda request: step(request, click={"index": index(request, "button")}),
    ]


class Dialect(NamedTuple):
    browsing: list
    shell: Callable[[str], Call] | None = None


def _opencode_shell(command):
    return Call("bash", {"command": command, "description": "Do the task"})


DIALECTS = {
    "openclaw": Dialect(openclaw(), lambda command: Call("exec", {"command": command, "yieldMs": 120_000})),
    "hermes": Dialect(hermes(), lambda command: Call("terminal", {"command": command})),
    "browser-use": Dialect(browser_use()),
    "codex": Dialect(
        playwright(namespace="mcp__browser"),
        lambda command: Call("exec_command", {"cmd": command, "yield_time_ms": 30_000}),
    ),
    "claude-code": Dialect(playwright("mcp__browser__"), lambda command: Call("Bash", {"command": command})),
    "opencode": Dialect(playwright("browser_"), _opencode_shell),
    ACP: Dialect(playwright("browser_"), _opencode_shell),
}
