"""The one table that says what becomes of a trial, by the cause that ended it."""

from enum import Enum, auto

from clawjury.v1.trial_pb2 import Cause


class Policy(Enum):
    GRADE = auto()  # The agent decided the outcome: scored, and never run again.
    SKIP = auto()  # Unscored, never run again, and no failure of the job.
    RETRY = auto()  # Unscored through a fault that may pass: run again at once.
    RESUME = auto()  # Unscored through a fault that needs mending: run again by `resume`.
    REGRADE = auto()  # Unscored though the run is sound: graded again, and never run again.


_POLICIES = {
    Cause.CAUSE_EVAL_MATCHED: Policy.GRADE,
    Cause.CAUSE_AGENT_EXITED: Policy.GRADE,
    Cause.CAUSE_AGENT_IDLE: Policy.GRADE,
    Cause.CAUSE_TIME_LIMIT_EXCEEDED: Policy.GRADE,
    Cause.CAUSE_TRIAL_BUDGET_SPENT: Policy.GRADE,
    Cause.CAUSE_NOT_APPLICABLE: Policy.SKIP,
    Cause.CAUSE_JUDGE_FAILED: Policy.REGRADE,
    Cause.CAUSE_LEASE_LOST: Policy.RETRY,
    Cause.CAUSE_CONTAINER_LOST: Policy.RETRY,
    Cause.CAUSE_BROWSER_FAILED: Policy.RETRY,
    Cause.CAUSE_RECORDER_FAILED: Policy.RETRY,
    Cause.CAUSE_INTERCEPTOR_FAILED: Policy.RETRY,
}


def policy_of(cause: Cause.ValueType) -> Policy:
    return _POLICIES.get(cause, Policy.RESUME)


def is_failure(cause: Cause.ValueType) -> bool:
    """Whether the trial still owes a score."""
    return policy_of(cause) in (Policy.RETRY, Policy.RESUME, Policy.REGRADE)
