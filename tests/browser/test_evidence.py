"""Every layer is recorded, in ClawBench's layout, and secrets stay out of the text."""

import json
from pathlib import Path

import av
import pytest

from tests.support import channels
from tests.support.cli import read_lines
from tests.support.tasks import COMMIT, run_one


def colour(frame):
    rgb = frame.reformat(width=16, height=9, format="rgb24")
    plane = rgb.planes[0]
    centre = bytes(plane)[4 * plane.line_size + 24 :][:3]
    return {(1, 0, 0): "red", (0, 0, 1): "blue", (1, 1, 1): "white"}.get(tuple(int(c > 128) for c in centre))


def test_actions_requests_frames_and_screenshots_are_recorded(site):
    site.pages["shop"] = (
        "<title>Shop</title><input id=q><button class=big onclick=\"fetch('/api?x=1&x=2',{method:'PUT',body:'{&quot;a&quot;:1}'})\">Look</button>"
        "<div style=height:5000px></div>"
        + channels.script(
            "const s=new WebSocket('/live');s.onopen=()=>s.send('order');s.onmessage=()=>window.echoed=1"
        )
    )
    program = f"""
        page.goto({site.url("/go/shop")!r})
        page.wait_for_function("window.echoed")
        page.locator("#q").press_sequentially("green tea")
        page.click("button")
        page.mouse.wheel(0, 600)
        page.wait_for_function("scrollY == 600")
    """

    trial = run_one(program, *site.options, playwright=True)

    data = trial["data"]
    actions = {action["type"]: action for action in read_lines(data / "actions.jsonl")}
    assert actions.keys() == {"pageLoad", "keydown", "keyup", "input", "change", "click", "scroll"}
    assert (actions["pageLoad"]["title"], actions["input"]["value"], actions["scroll"]["scrollY"]) == (
        "Shop",
        "green tea",
        600,
    )
    assert actions["click"]["target"] == {
        "tagName": "BUTTON", "id": "", "className": "big", "textContent": "Look", "xpath": "/html[1]/body[1]/button[1]",
    }  # fmt: skip
    (put,) = (request for request in read_lines(data / "requests.jsonl") if request["method"] == "PUT")
    assert (put["body"], put["query_params"]) == ({"a": 1}, {"x": ["1", "2"]})
    frames = [(frame["direction"], frame["text"]) for frame in read_lines(data / "websockets.jsonl")]
    assert {frame["url"] for frame in read_lines(data / "websockets.jsonl")} == {
        site.url("/live").replace("http", "ws")
    }
    assert frames == [("sent", "order"), ("received", "echo order")]
    assert any("WebSocket" in caveat for caveat in trial["caveats"])
    screenshots = sorted(data.glob("screenshots/*.png"))
    assert colour(next(av.open(screenshots[-1]).decode())) == "white"
    assert int(screenshots[-1].stem) >= actions["scroll"]["timestamp"]
    assert json.loads((data / "interception.json").read_text()) == {
        "intercepted": False, "stop_reason": "agent_exited", "request": None, "schema": COMMIT,
    }  # fmt: skip
    assert json.loads((data.parent / "run-meta.json").read_text())["test_case"] == "task"


def test_the_video_keeps_true_time_and_follows_the_tab_in_use(site):
    site.pages |= {name: f"<body style=background:{name}>" for name in ("red", "blue")}
    program = f"""
        def show():
            print(time.time() + 3)
            time.sleep(3.2)
        page.goto({site.url("/go/red")!r})
        show()
        other = browser.new_context(viewport={{"width": 500, "height": 800}}).new_page()
        other.goto({site.url("/go/blue")!r})
        show()
        page.mouse.click(5, 5)
        show()
    """

    trial = run_one(program, *site.options, playwright=True)

    began = json.loads((trial["data"] / "recording.json").read_text())["start_timestamp"] / 1000
    moments = [float(line) - began for line in trial["log"].split()]
    with av.open(trial["data"] / "recording.mp4") as video:
        assert video.streams.video[0].codec_context.name == "h264"
        frames = [(frame.time, colour(frame)) for frame in video.decode()]
    assert [[shown for at, shown in frames if at <= moment][-1] for moment in moments] == [
        "red",
        "blue",
        "red",
    ]
    assert moments[-1] < frames[-1][0] <= trial["duration"]


@pytest.mark.parametrize("with_secret", [False, True])
def test_secrets_are_in_no_text(site, with_secret):
    password, secret = "hunter2 &/é!", "sk-t0p/secret+value"
    site.pages["login"] = (
        "<input id=p type=password><input id=t><button onclick=\"document.cookie='sid=c00kie-value;path=/';"
        "fetch('/login?k='+encodeURIComponent(t.value),{method:'POST',headers:{authorization:'Bearer b3arer-value'},"
        "body:new URLSearchParams({f1:p.value,f2:t.value})}).then(()=>"
        "fetch('/commit/NAME',{method:'POST',body:JSON.stringify({f1:p.value,f2:t.value})}))\">Go</button>"
    )
    program = f"""
        secret = os.environ.get("API_TOKEN", "")
        print(secret)
        open("note.txt", "w").write(secret)
        page.goto({site.url("/go/login")!r})
        page.locator("#p").press_sequentially({password[::-1]!r}[::-1])
        page.locator("#t").press_sequentially(secret, delay=60)
        page.click("button")
    """

    trial = run_one(
        program,
        *site.options,
        *["--secret", "API_TOKEN"] * with_secret,
        playwright=True,
        env={"API_TOKEN": secret},
    )

    login = next(request for request in site.requests if request.path == "/login")
    assert b"hunter2" in login.body and "c00kie" in login.headers["cookie"]
    assert (b"sk-t0p" in login.body) == with_secret
    assert trial["score"] == 1
    stored = b"".join(path.read_bytes() for path in Path("job").rglob("*") if path.is_file())
    assert [word for word in (b"hunter", b"sk-t0", b"secret+v", b"c00kie", b"b3arer") if word in stored] == []
    typed = {action.get("key") for action in read_lines(trial["data"] / "actions.jsonl")}
    assert typed == {None, "[masked]"}
