"""The options that choose a judge, and the part of a job's settings that they make."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clawjury.cli.agent_options import choose_model
from clawjury.errors import InputError

if TYPE_CHECKING:
    from clawjury.remote import Server
    from clawjury.suites import Suite
    from clawjury.v1.job_pb2 import JobSpec, Judging

JudgeName = Annotated[
    str | None,
    typer.Option(metavar="MODEL", help="Judges browser trials: provider/model, or a name from --models."),
]
NoJudge = Annotated[bool, typer.Option("--no-judge", help="Score browser tasks by interception alone.")]
EvaluateAll = Annotated[
    bool, typer.Option("--evaluate-all", help="Have the evaluator see every trial, rule or none.")
]
Reference = Annotated[
    Path | None, typer.Option(metavar="JOB", help="A job of -a human, for the evaluator to compare with.")
]


def set_judge(
    spec: "JobSpec",
    suite: "Suite",
    name: str | None,
    no_judge: bool,
    file: Path | None,
    evaluate_all: bool,
    reference: Path | None,
    server: "Server | None",
) -> tuple[str, ...]:
    """Returns the provider's keys."""
    if name is None:
        if evaluate_all or reference:
            raise InputError("the evaluator needs a model: give --judge MODEL")
        return ()
    if no_judge:
        raise InputError("give --judge or --no-judge, not both")
    spec.judging.evaluate_all = evaluate_all
    if reference:
        from clawjury import references
        from clawjury.cli import terminal

        found = references.collect(reference, suite)
        spec.judging.references.update(found)
        terminal.say(f"{reference} has a person's run for {len(found)} of {len(suite.tasks)} tasks.")
    return set_model(spec.judging, name, file, server)


def set_model(judging: "Judging", name: str, file: Path | None, server: "Server | None") -> tuple[str, ...]:
    """Returns the provider's keys."""
    model, keys = choose_model(name, file, server)
    judging.model.CopyFrom(model)
    return keys
