"""`grade`, `regrade` and `judge`."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clawjury.cli import judge_options as judges
from clawjury.cli.agent_options import ModelsFile, keys_to_resume, known_file
from clawjury.cli.options import (
    AsJson,
    Backend,
    Concurrency,
    Include,
    JobPath,
    ServerUrl,
    SigningKey,
    SuiteSource,
)
from clawjury.errors import InputError

if TYPE_CHECKING:
    from clawjury.suites import Suite
    from clawjury.v1.job_pb2 import Submission

app = typer.Typer()
judge_app = typer.Typer(help="Measure a judge, or serve as EdgeBench's.", no_args_is_help=True)
app.add_typer(judge_app, name="judge")

Kept = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="JOB", help="Keep the sealed job in this folder.")
]


@app.command()
def grade(
    source: SuiteSource,
    files: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="Laid over the seeded workspace."),
    ] = None,
    evidence: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", exists=True, file_okay=False, help="A browser run, as ClawBench keeps it."
        ),
    ] = None,
    include: Include = None,
    trace: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, dir_okay=False, help="What the agent did, for a scenario."),
    ] = None,
    judge: judges.JudgeName = None,
    no_judge: judges.NoJudge = False,
    models: ModelsFile = None,
    evaluate_all: judges.EvaluateAll = False,
    reference: judges.Reference = None,
    output: Kept = None,
    backend: Backend = None,
    server: ServerUrl = None,
    signing_key: SigningKey = None,
    as_json: AsJson = False,
) -> None:
    """Score work that was done elsewhere on one task."""
    from clawjury import layers
    from clawjury.cli import driver, targets, terminal
    from clawjury.suites import load_suite
    from clawjury.v1.job_pb2 import JobSpec

    if bool(files) == bool(evidence) or (trace and evidence):
        raise InputError("give either --evidence DIR, or --files DIR with an optional --trace")
    suite, spec = load_suite(source).select(include or []), JobSpec(attempts=1, backend=backend or "")
    task = suite.tasks[0]
    if len(suite.tasks) > 1:
        raise InputError(f"{len(suite.tasks)} tasks are chosen; name one, as in -i {task.id}")
    if files and task.HasField("browser"):
        raise InputError(f"{task.id} is a browser task, which files cannot score; give --evidence")
    if evidence and not task.HasField("browser"):
        raise InputError(f"{task.id} is no browser task; give --files")
    if files:
        _submit_files(spec.agent.submission, suite, files, trace)
    if evidence:
        spec.agent.submission.evidence_digests[task.id] = suite.add_archive(layers.pack(evidence))
    remote = targets.connect(server)
    keys = judges.set_judge(spec, suite, judge, no_judge, models, evaluate_all, reference, remote)
    report, status = driver.grade(suite, spec, output, keys, remote)
    (terminal.print_json if as_json else terminal.print_trial)(report.trials[0])
    raise typer.Exit(status)


def _submit_files(submission: "Submission", suite: "Suite", files: Path, trace: Path | None) -> None:
    from clawjury import archive, traces

    packed = io.BytesIO()
    if not archive.pack_workspace(files, packed, unlock=False):
        raise InputError(f"{files}: holds more than {archive.LIMITS}")
    submission.files_digest = suite.add_archive(packed.getvalue())
    if trace:
        with trace.open("rb") as file:
            data = file.read(traces.MAX_BYTES + 1)
        try:
            traces.parse(data)
        except InputError as error:
            raise InputError(f"{trace}: {error}") from error
        submission.trace_digest = suite.add_archive(data)


@app.command()
def regrade(
    job: JobPath,
    judge: judges.JudgeName = None,
    models: ModelsFile = None,
    evaluate_all: judges.EvaluateAll = False,
    unscored: Annotated[bool, typer.Option("--unscored", help="Only trials that have no score.")] = False,
    concurrency: Concurrency = None,
    server: ServerUrl = None,
    signing_key: SigningKey = None,
    as_json: AsJson = False,
) -> None:
    """Grade a job's stored trials again, with its judge or another. No agent runs."""
    from clawjury.cli import driver
    from clawjury.cli.targets import Target
    from clawjury.jobs import JobFolder
    from clawjury.v1.job_service_pb2 import RegradeJobRequest

    target = Target.to_continue(job, server)
    folder = JobFolder(target.path)
    request = RegradeJobRequest(
        concurrency=concurrency or 0, judging=folder.judging(), only_unscored=unscored
    )
    judging = request.judging
    if judge is None:
        request.judge_keys.extend(keys_to_resume(judging.model, models, target.server))
    else:
        known = known_file(judging.model, target.server)
        file = models or (known if known and known.exists() else None)
        request.judge_keys.extend(judges.set_model(judging, judge, file, target.server))
    if evaluate_all:
        if not judging.model.name:
            raise InputError("the evaluator needs a model: give --judge MODEL")
        judging.evaluate_all = True
    raise typer.Exit(driver.regrade(target, folder, request, as_json=as_json))


@judge_app.command()
def calibrate(
    judge: Annotated[str, typer.Option(metavar="MODEL", help="provider/model, or a name from --models.")],
    labels: Annotated[
        Path | None,
        typer.Argument(
            metavar="[LABELS]", help="Labelled trials, as JSON Lines. Default: a small, model-labelled set."
        ),
    ] = None,
    models: ModelsFile = None,
    output: Kept = None,
    server: ServerUrl = None,
    as_json: AsJson = False,
) -> None:
    """Compare a judge's answers with labels: agreement, kappa, false passes and false failures."""
    from clawjury import calibration
    from clawjury.cli import driver, targets, terminal
    from clawjury.receipts import CLAWBENCH_SECRET_VARIABLE

    os.environ.pop(CLAWBENCH_SECRET_VARIABLE, None)  # Examples are not signed.
    labelled = calibration.load(labels or calibration.BUNDLED)
    keys = judges.set_model(labelled.spec.judging, judge, models, remote := targets.connect(server))
    report, status = driver.grade(labelled.suite, labelled.spec, output, keys, remote)
    found = {
        "judge": judge,
        "labels": str(labels or "bundled, model-labelled"),
        **labelled.compare(report.verdicts),
    }
    if as_json:
        terminal.print_json(found)
    else:
        for line in calibration.describe(found):
            print(terminal.plain(line))
    raise typer.Exit(status)


@judge_app.command()
def edgebench(
    task_json: Annotated[Path, typer.Option(metavar="FILE", help="The task, in ClawBench's format.")],
    evidence_dir: Annotated[Path, typer.Option(metavar="DIR", help="The folder with interception.json.")],
    judge_model: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Default: CLAWBENCH_JUDGE_MODEL.")
    ] = None,
    no_judge: judges.NoJudge = False,
) -> None:
    """Score submitted evidence, and print the result that EdgeBench reads."""
    from clawjury.cli import edgebench

    print(edgebench.judge(task_json, evidence_dir, judge_model, no_judge=no_judge))
