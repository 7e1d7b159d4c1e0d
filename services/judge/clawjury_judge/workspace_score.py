"""claw-bench's task score: the weight of the tests that passed, over the weight of all."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from clawjury.v1.trial_pb2 import Check

DEFAULT_WEIGHT = 2.0
# File names reach messages, and need not be valid text.
_Text = Annotated[str, AfterValidator(lambda text: text.encode(errors="replace").decode())]


class Result(BaseModel):
    name: _Text
    outcome: Literal["passed", "failed", "skipped", "errored"]
    detail: _Text = ""
    weight: float | None = Field(default=None, ge=0, le=1e9)

    @property
    def points(self) -> float:
        return DEFAULT_WEIGHT if self.weight is None else self.weight

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"


class Results(BaseModel):
    """What a verifier found. Skipped tests, and those whose fixture raised, count as not passed."""

    tests: list[Result] = []
    load_error: _Text = ""  # Why no test ran.
    fault: _Text = ""  # What is wrong with the task itself.

    @property
    def score(self) -> float:
        total = sum(test.points for test in self.tests)
        return sum(test.points for test in self.tests if test.passed) / total if total else 0.0

    @property
    def unweighted_score(self) -> float:
        """What claw-bench's own runner reports, since it never finds the weights."""
        return round(sum(test.passed for test in self.tests) / max(len(self.tests), 1), 4)

    @property
    def passed(self) -> bool:
        """claw-bench's rule: tests ran, and none *failed*."""
        return bool(self.tests) and all(test.outcome != "failed" for test in self.tests)

    @property
    def all_passed(self) -> bool:
        return bool(self.tests) and all(test.passed for test in self.tests)

    def checks(self) -> list[Check]:
        return [
            Check(
                name=test.name,
                passed=test.passed,
                detail="" if test.passed else f"{test.outcome}: {test.detail}",
                points=test.points,
                earned=test.points * test.passed,
            )
            for test in self.tests
        ] or [Check(name="verifier", detail=self.load_error)]
