"""How well a judge agrees with labels. The examples become a job, so they are judged as any trial is."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, StrictBool, ValidationError

from clawjury import archive, jobs
from clawjury.errors import InputError
from clawjury.matching import Matcher
from clawjury.receipts import RECEIPT
from clawjury.report.browser import LENIENT, STRICT
from clawjury.suites import Suite
from clawjury.v1.job_pb2 import JobSpec
from clawjury.v1.task_pb2 import BrowserTask, Rule, Task
from clawjury.v1.trial_pb2 import Manifest, Verdict

BUNDLED = Path(__file__).with_name("model-labelled.jsonl")
_RUBRICS = {"lenient": LENIENT, "strict": STRICT}


class _Request(BaseModel):
    method: str
    url: str
    body: Any = None


class _Example(BaseModel):
    model_config = ConfigDict(extra="forbid")

    trial: str | None = None
    instruction: str | None = None
    judge_context: dict[str, str] = {}
    request: _Request | None = None
    lenient: StrictBool | None = None
    strict: StrictBool | None = None
    note: str = ""


@dataclass
class Labelled:
    suite: Suite = field(default_factory=lambda: Suite("calibration"))
    spec: JobSpec = field(default_factory=lambda: JobSpec(attempts=1))
    examples: dict[str, _Example] = field(default_factory=dict)  # By task id.

    def compare(self, verdicts: Sequence[Verdict]) -> dict[str, Any]:
        judged = [verdict for verdict in verdicts if verdict.HasField("score")]
        found: dict[str, Any] = {
            "examples": len(verdicts),
            "unjudged": {v.task_id: v.detail for v in verdicts if not v.HasField("score")},
        }
        for rubric, metric in _RUBRICS.items():
            labels = ((verdict, getattr(self.examples[verdict.task_id], rubric)) for verdict in judged)
            found[rubric] = agreement(
                {v.task_id: (label, bool(v.metrics[metric])) for v, label in labels if label is not None}
            )
        return found

    def add(self, name: str, example: _Example, folder: Path) -> None:
        if example.lenient is None and example.strict is None:
            raise InputError("needs a label: `lenient` or `strict`")
        if example.trial:
            _fill_in(example, folder / example.trial)
        if not example.instruction or not example.request:
            raise InputError("needs `trial`, or `instruction` and `request`")
        Matcher(rule := Rule(url_pattern="^", method=example.request.method.upper()))
        task = Task(
            id=name,
            instruction=example.instruction,
            time_limit=timedelta(minutes=1),  # type: ignore[arg-type]
            browser=BrowserTask(rule=rule, judge_context=example.judge_context),
        )
        self.suite.tasks.append(task)
        receipt = json.dumps({"request": dict(example.request)}).encode()
        self.spec.agent.submission.evidence_digests[name] = self.suite.add_archive(
            archive.pack({RECEIPT: receipt})
        )
        self.examples[name] = example


def load(path: Path) -> Labelled:
    labelled = Labelled()
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            if line.strip():
                labelled.add(f"line-{number}", _Example.model_validate_json(line), path.parent)
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"]), first["msg"]])
            raise InputError(f"{path}, line {number}: {cause}") from error
        except (InputError, OSError, ValueError) as error:
            raise InputError(f"{path}, line {number}: {error}") from error
    if not labelled.examples:
        raise InputError(f"{path}: holds no example")
    return labelled


def _fill_in(example: _Example, trial: Path) -> None:
    real = trial.resolve()
    job = jobs.JobFolder(real.parent.parent.parent)
    manifest = job.read(str(real.relative_to(job.path) / jobs.MANIFEST), Manifest)
    task = job.task(manifest.trial.task_digest)
    if not (request := json.loads((trial / "data" / RECEIPT).read_bytes()).get("request")):
        raise InputError(f"{trial} was not intercepted, so there is no request to judge")
    example.instruction, example.judge_context = task.instruction, dict(task.browser.judge_context)
    example.request = _Request.model_validate(request)


def agreement(pairs: dict[str, tuple[bool, bool]]) -> dict[str, Any]:
    """Of (label, answer) pairs by name. Cohen's kappa is None where chance alone would agree on all."""
    count = len(pairs)
    same = sum(label == answer for label, answer in pairs.values())
    labels, answers = (sum(pair[side] for pair in pairs.values()) for side in (0, 1))
    chance = labels * answers + (count - labels) * (count - answers)
    return {
        "compared": count,
        "agreement": same / count if count else None,
        "kappa": (same * count - chance) / (count**2 - chance) if chance < count**2 else None,
        "false_passes": [name for name, pair in pairs.items() if pair == (False, True)],
        "false_failures": [name for name, pair in pairs.items() if pair == (True, False)],
    }


def describe(found: dict[str, Any]) -> Iterator[str]:
    yield f"{found['judge']} on {found['examples']} examples ({found['labels']})"
    for rubric in _RUBRICS:
        if (figures := found[rubric])["compared"]:
            kappa = "undefined" if figures["kappa"] is None else f"{figures['kappa']:.2f}"
            yield f"{rubric}: agreement {figures['agreement']:.1%} of {figures['compared']}, kappa {kappa}"
            for kind in ("false_passes", "false_failures"):
                yield f"  {kind.replace('_', ' ')}: {len(figures[kind])}  {' '.join(figures[kind])}".rstrip()
    for name, why in found["unjudged"].items():
        yield f"{name} is in no figure: {why}"
