"""`demo`, `run` and `resume`."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from clawjury.cli import agent_options as chosen
from clawjury.cli import browser_options as world
from clawjury.cli import judge_options as judges
from clawjury.cli.options import (
    AsJson,
    Backend,
    Concurrency,
    Exclude,
    Filter,
    Include,
    JobPath,
    Output,
    Profile,
    ServerUrl,
    SigningKey,
    SuiteSource,
)
from clawjury.errors import InputError

app = typer.Typer()


def _repeatable(metavar: str, help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar=metavar, help=f"{help} Repeatable.")
    return option


def _seconds(help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="SECONDS", min=0.001, max=7 * 24 * 3600, help=help)
    return option


@app.command()
def demo(
    output: Output = None,
    concurrency: Concurrency = None,
    backend: Backend = None,
    server: ServerUrl = None,
    as_json: AsJson = False,
) -> None:
    """Run the bundled suite with its reference agent. Needs no key and no internet."""
    run(
        "demo",
        agent="oracle",
        output=output,
        concurrency=concurrency,
        backend=backend,
        server=server,
        as_json=as_json,
    )


@app.command()
def run(
    source: SuiteSource,
    agent: chosen.AgentName = None,
    agent_cmd: chosen.AgentCommand = None,
    agent_env: chosen.AgentVariables = None,
    agent_setup: chosen.AgentSetup = None,
    agent_image: chosen.AgentImage = None,
    agent_allow_host: chosen.AgentHosts = None,
    model: chosen.ModelName = None,
    models: chosen.ModelsFile = None,
    budget: chosen.Budget = None,
    trial_budget: chosen.TrialBudget = None,
    listen: chosen.Listen = None,
    lease: Annotated[float | None, _seconds("How long a harness may be silent. Default: 30.")] = None,
    attempts: Annotated[
        int | None,
        typer.Option(
            "--attempts",
            "-k",
            min=1,
            max=10**6,
            metavar="N",
            help="Trials for each task. Default: the suite's.",
        ),
    ] = None,
    concurrency: Concurrency = None,
    include: Include = None,
    exclude: Exclude = None,
    filters: Filter = None,
    profile: Profile = None,
    output: Output = None,
    time_limit: Annotated[float | None, _seconds("Replaces each task's own limit.")] = None,
    idle_limit: Annotated[
        float | None, _seconds("Ends a trial that long without an action. Default: 300.")
    ] = None,
    retries: Annotated[
        int, typer.Option(min=0, max=100, metavar="N", help="Reruns after a browser or service dies.")
    ] = 1,
    skills: Annotated[
        list[str] | None,
        _repeatable("MODE", "vanilla, curated or native. With several, the gain is reported."),
    ] = None,
    guides: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The curated guides. Default: the checkout's.")
    ] = None,
    mount: Annotated[list[Path] | None, _repeatable("PATH", "Show this to the agent, read-only.")] = None,
    secret: Annotated[
        list[str] | None, _repeatable("NAME", "Give the agent this variable, and mask its value.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, _repeatable("HOST", "Let the browser reach this private host.")
    ] = None,
    map_host: Annotated[
        list[str] | None, _repeatable("HOST=ADDR:PORT", "Send HOST's requests to a stand-in.")
    ] = None,
    ca_cert: Annotated[
        list[Path] | None, _repeatable("FILE", "Have the browser trust this authority.")
    ] = None,
    browser: world.Browser = None,
    mail: world.Mail = False,
    storage_state: world.StorageState = None,
    allow_unguarded: Annotated[
        bool,
        typer.Option("--allow-unguarded", help="Run tasks that have no rule. They can place real orders."),
    ] = False,
    judge: judges.JudgeName = None,
    no_judge: judges.NoJudge = False,
    evaluate_all: judges.EvaluateAll = False,
    reference: judges.Reference = None,
    backend: Backend = None,
    server: ServerUrl = None,
    signing_key: SigningKey = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check everything and run nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run an agent on a suite."""
    from clawjury.cli import driver, targets
    from clawjury.suites import load_suite
    from clawjury.suites.clawprobench.profiles import choose
    from clawjury.suites.skills import with_skills
    from clawjury.v1.job_pb2 import AgentSpec, JobSpec, NetworkPolicy
    from clawjury.v1.job_service_pb2 import RunJobRequest

    suite = choose(load_suite(source), profile, include, exclude, filters, default="core")
    if skills:
        suite = with_skills(suite, skills, guides)
    if bool(agent) == bool(agent_cmd):
        raise InputError("name one agent: -a basic, another that --help lists, or --agent-cmd 'SHELL'")
    spec = JobSpec(
        agent=AgentSpec(command=agent_cmd) if agent_cmd else AgentSpec(name=agent or ""),
        attempts=attempts or suite.attempts,
        time_limit=timedelta(seconds=time_limit) if time_limit else None,  # type: ignore[arg-type]
        idle_limit=timedelta(seconds=idle_limit) if idle_limit else None,  # type: ignore[arg-type]
        lease=timedelta(seconds=lease) if lease else None,  # type: ignore[arg-type]
        budget_usd=budget or 0,
        trial_budget_usd=trial_budget or 0,
        retries=retries,
        allow_unguarded=allow_unguarded,
        network=NetworkPolicy(
            allowed_hosts=allow_host,
            mapped_hosts=dict(map(split_mapping, map_host or [])),
            ca_certificates=map(read_authority, ca_cert or []),
        ),
        secret_names=secret,
        backend=backend or "",
    )
    remote = targets.connect(server)
    spec.agent.mounts.extend(map(os.path.abspath, mount or []))
    spec.agent.allowed_hosts.extend(agent_allow_host or [])
    spec.agent.setup, spec.agent.image = agent_setup or "", agent_image or ""
    chosen.set_variables(spec, agent_env or [])
    if 0 in (budget, trial_budget):
        raise InputError("a budget must be above 0 dollars")
    keys = chosen.set_model(spec, model, models, remote) if model else ()
    request = RunJobRequest(concurrency=concurrency or 0, model_keys=keys, harness_address=listen or "")
    world.choose(spec, browser, mail, storage_state)
    request.credentials.CopyFrom(world.credentials(spec, suite.tasks))
    request.judge_keys.extend(
        judges.set_judge(spec, suite, judge, no_judge, models, evaluate_all, reference, remote)
    )
    raise typer.Exit(
        driver.run(
            suite,
            spec,
            targets.Target.new(output, suite.name, remote),
            request,
            dry_run=dry_run,
            as_json=as_json,
        )
    )


@app.command()
def resume(
    job: JobPath,
    concurrency: Concurrency = None,
    models: chosen.ModelsFile = None,
    budget: chosen.Budget = None,
    listen: chosen.Listen = None,
    secret: Annotated[
        list[str] | None, _repeatable("NAME", "With --server: a secret of the job, to send again.")
    ] = None,
    storage_state: world.StorageState = None,
    server: ServerUrl = None,
    signing_key: SigningKey = None,
    as_json: AsJson = False,
) -> None:
    """Finish a job: run the trials that have no score yet, and no other."""
    from clawjury.cli import driver
    from clawjury.cli.targets import Target
    from clawjury.jobs import JobFolder
    from clawjury.v1.job_service_pb2 import RunJobRequest

    target = Target.to_continue(job, server)
    spec = (folder := JobFolder(target.path)).job.spec
    # What leaves this machine is for its user to name, and not for a server.
    if target.server and (unnamed := set(spec.secret_names).difference(secret or ())):
        raise InputError(f"the job needs the secret {min(unnamed)}: allow that with --secret {min(unnamed)}")
    if spec.storage_state_file and storage_state:
        spec.storage_state_file = str(storage_state)
    elif spec.storage_state_file and target.server:
        raise InputError("the job starts logged in: give --storage-state FILE")
    keys = chosen.keys_to_resume(spec.model, models, target.server)
    request = RunJobRequest(
        concurrency=concurrency or 0, model_keys=keys, budget_usd=budget, harness_address=listen or ""
    )
    request.credentials.CopyFrom(world.credentials(spec))
    if judging := folder.judging():
        request.judge_keys.extend(chosen.keys_to_resume(judging.model, models, target.server))
    raise typer.Exit(driver.resume(target, folder, request, as_json=as_json))


def split_mapping(text: str) -> tuple[str, str]:
    host, _, target = text.partition("=")
    if not target:
        raise InputError(f"--map-host {text}: write HOST=ADDR:PORT")
    return host, target


def read_authority(path: Path) -> str:
    """Only the certificates are kept: the file may hold a private key too, and the job is shared."""
    from cryptography.hazmat.primitives.serialization import Encoding

    from clawjury.network import read_certificates

    try:
        return b"".join(
            found.public_bytes(Encoding.PEM) for found in read_certificates(path.read_bytes())
        ).decode()
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
