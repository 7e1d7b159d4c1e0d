"""The agentic evaluator."""

import base64
import io
import json
import re
from pathlib import Path

import av
import pytest

from clawjury import archive, models
from clawjury.models.caller import Caller
from clawjury.receipts import ReceiptKeys
from clawjury.v1.task_pb2 import BrowserTask, Task
from clawjury.v1.trial_pb2 import Cause, File, Manifest
from clawjury_judge import grading
from clawjury_judge.browser.evaluator import MAX_TURNS
from clawjury_judge.case import Case, Panel
from clawjury_recorder.video import Video
from tests.support.cli import clawjury_json
from tests.support.judges import JUDGE, says, write_models, write_run
from tests.support.model import Call
from tests.support.tasks import write_task

CLICK = {"file": "agent/actions.jsonl", "line": 2, "quote": "Place order"}


def answer(*citations, passed=True):
    return Call("answer", {"reason": "Seen.", "citations": citations, "passed": passed})


def jpeg(shade):
    frame = av.VideoFrame(64, 36, "gray")
    frame.planes[0].update(bytes([shade]) * frame.planes[0].buffer_size)
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 64, 36, "yuvj420p"
    return bytes(encoder.encode(frame.reformat(format="yuvj420p"))[0])


@pytest.fixture(scope="module")
def run():
    """Its page is black until 2 s, and white from then on."""
    video = Video()
    video.add(jpeg(0), 0)
    video.add(jpeg(255), 2)
    return {
        "actions.jsonl": b'{"type": "pageLoad"}\n{"type": "click", "text": "Place order"}\n',
        "requests.jsonl": b"",
        "agent-messages.jsonl": b'{"said": "I have ordered it."}\n',
        "screenshots/1.png": video.screenshot(),
        "screenshots/2.png": b"no picture",
        "recording.mp4": video.finish(4).read(),
        "agent.log": b"no layer",
    }


async def evaluate(run, reference=None):
    async def fetch(name):
        return run.get(name) if name in run else archive.pack(reference)

    files = [File(path=f"data/{name}", digest=name) for name in run]
    manifest = Manifest(stop_reason=Cause.CAUSE_AGENT_EXITED, files=files)
    async with Caller(models.resolve("judge", Path("models.yaml"))) as caller:
        panel = Panel(caller, False, "reference" if reference else "")
        task = Task(instruction="Order.", browser=BrowserTask())
        return await grading.grade(Case(task, manifest, fetch, ReceiptKeys("master"), None, panel))


def is_white(picture):
    with av.open(io.BytesIO(base64.b64decode(picture))) as container:
        frame = next(container.decode()).reformat(1, 1, "gray")
    return bytes(frame.planes[0])[0] > 128


@pytest.mark.parametrize("api", [models.CHAT, models.RESPONSES, models.MESSAGES])
async def test_it_reads_both_runs_and_sees_the_screen(model, run, api):
    write_models(model, api)
    model.steps = [
        [Call("list_files", {}), Call("search", {"file": "reference/actions.jsonl", "text": "PAY"})],
        [
            Call("read", {"file": "agent/actions.jsonl", "line": 2}),
            Call("read", {"file": "../../etc/passwd"}),
        ],
        [Call("view", {"file": "agent/recording.mp4", "seconds": seconds}) for seconds in (1.9, 2.5, 9)],
        [Call("view", {"file": f"agent/screenshots/{name}.png"}) for name in (1, 2)],
        answer(CLICK, {"file": "agent/recording.mp4", "seconds": 2.5}, {"file": "agent/screenshots/1.png"}),
    ]

    verdict = await evaluate(run, {"actions.jsonl": b'{}\n{"text": "Pay now"}\n'})

    assert (verdict.score, verdict.metrics["evaluator_pass"], verdict.caveats) == (1, 1, [])
    assert "[agent/actions.jsonl:2; agent/recording.mp4 at 2.5 s; " in verdict.checks[0].detail
    listed, found, read, outside, _, _, late, _, broken = model.requests[-1].results
    assert "reference/actions.jsonl" in listed and "agent.log" not in listed
    assert (found, read) == ('2: {"text": "Pay now"}', '2: {"type": "click", "text": "Place order"}')
    assert "no file" in outside and "s long" in late and "cannot be decoded" in broken
    pictures = re.findall(r"/9j/[\w+/=]+", json.dumps(model.requests[-1].body))
    assert list(map(is_white, pictures)) == [False, True, True]


@pytest.mark.parametrize(
    ("step", "why"),
    [
        (answer({**CLICK, "line": 1}), "does not hold the text"),
        (answer({**CLICK, "quote": ""}), "needs a line and a quote"),
        (answer({**CLICK, "file": "agent/made-up.jsonl"}), "no file"),
        (answer({"file": "agent/screenshots/1.png"}), "have not viewed"),
        (answer({"file": "agent/agent-messages.jsonl", "line": 1, "quote": "ordered"}), "own words"),
        (answer({"file": "agent/requests.jsonl"}), "own words"),
        (answer(passed=False), "cite the agent's run"),
        (answer(CLICK, passed="false"), "valid boolean"),
        ("It passed.", "calls no tool"),
        (Call("list_files", {}), "used up"),
    ],
)
async def test_an_answer_that_the_files_do_not_bear_out_gives_no_score(model, run, step, why):
    model.steps = [step] * MAX_TURNS
    verdict = await evaluate(run)
    assert verdict.stop_reason == Cause.CAUSE_JUDGE_FAILED and not verdict.HasField("score")
    assert why in verdict.detail


async def test_a_refused_citation_can_be_put_right_and_an_empty_log_can_fail_a_run(model, run):
    model.steps = [answer({**CLICK, "line": 1}), answer({"file": "agent/requests.jsonl"}, passed=False)]
    verdict = await evaluate(run)
    assert verdict.HasField("score") and verdict.score == 0 and "no person's run" in verdict.caveats[0]


def test_on_a_task_with_a_rule_it_stands_beside_the_reward(model):
    write_task("task")
    write_run()
    model.side_step = says(lenient=True, strict=True)
    model.steps = [
        answer({"file": "agent/interception.json", "line": 2, "quote": "intercepted"}, passed=False)
    ]

    trial = clawjury_json("grade", "suite", "--evidence", "run", *JUDGE, "--evaluate-all")

    assert trial["score"] == 1
    assert trial["metrics"] == {"evaluator_pass": 0, "reward_lenient": 1, "reward_strict": 1}
