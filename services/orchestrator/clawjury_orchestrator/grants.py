"""On a server: a submitter names none of its files, and uses no host, image or key that was not granted."""

from collections.abc import Iterable, MutableSequence
from fnmatch import fnmatchcase
from pathlib import Path

from clawjury.access.gate import caller
from clawjury.access.tokens import READ
from clawjury.access.watched import Watched
from clawjury.errors import InputError
from clawjury.models import CHAT, RESPONSES, ModelSettings, wire
from clawjury.models.resolving import PROVIDERS, read_entries, resolve_among
from clawjury.network import Host
from clawjury.spec import HARNESSED, check_for_server
from clawjury.v1.job_pb2 import Job, JobSpec, Judging, Model
from clawjury.v1.job_service_pb2 import GetServerResponse, RegradeJobRequest, RunJobRequest
from clawjury_orchestrator.admission import Admission
from clawjury_orchestrator.statuses import NotGranted

# Any other address needs a grant: whether a name is public can change between a check and its use.
_PUBLIC_APIS = {provider.base_url for provider in PROVIDERS.values()}


def _read_models(path: Path) -> dict[str, ModelSettings]:
    entries = read_entries(path)
    return {name: resolve_among(name, entries, path) for name in entries}


class Grants(Admission):
    def __init__(self, models_file: Path | None, max_upload_bytes: int, has_gateway: bool) -> None:
        self._models = Watched(_read_models, models_file) if models_file else dict[str, ModelSettings]
        self.max_upload_bytes, self._has_gateway = max_upload_bytes, has_gateway

    def describe(self) -> GetServerResponse:
        who = caller.get()
        models = [self._declare(name) for name in self._models() if _matches([name], who.grants.models)]
        return GetServerResponse(caller=who.name, roles=sorted(who.roles), models=models)

    def may_read(self, job: Job) -> bool:
        return READ in caller.get().roles or job.submitter == caller.get().name

    def check_owner(self, job: Job) -> None:
        if job.submitter != caller.get().name:
            raise NotGranted(f"the job is not {caller.get().name}'s, and only its submitter may do that")

    def admit_job(self, name: str, spec: JobSpec) -> str:
        if name.startswith(".") or not name.isprintable():
            raise InputError("on a server, a job's name is printable and does not begin with a dot")
        check_for_server(spec)
        for model in (spec.model, spec.judging.model):
            self._fill_in(model)
        self._check_spec(spec)
        for model in (spec.model, spec.judging.model):
            self._add_keys(model, [])
        return caller.get().name

    def admit_run(
        self, job: Job, judging: Judging, request: RunJobRequest, regrade: RegradeJobRequest | None
    ) -> None:
        """Grants are checked again, since they may have been taken away."""
        self.check_owner(job)
        if regrade is not None and regrade.HasField("judging"):
            self._fill_in((judging := regrade.judging).model)
            judging.model.models_file = ""
        self._add_keys(judging.model, request.judge_keys)
        if regrade is not None:
            return
        if request.harness_address:
            raise InputError("--listen does not apply: harnesses come to the server's own address")
        self._check_spec(job.spec)
        self._add_keys(job.spec.model, request.model_keys)
        given = request.credentials
        for url in filter(None, (given.browser_url, given.mail.imap_url, given.mail.smtp_url)):
            _check_url(url)

    def _check_spec(self, spec: JobSpec) -> None:
        agent, network, grants = spec.agent, spec.network, caller.get().grants
        if agent.name in HARNESSED and not self._has_gateway:
            raise InputError("this server takes no external agents: it was started without --gateway-listen")
        if spec.allow_unguarded and not grants.unguarded:
            raise _lacking("--allow-unguarded", "unguarded")
        if agent.image and not _matches([agent.image], grants.images):
            raise _lacking(f"the image {agent.image}", "images")
        for host in (*agent.allowed_hosts, *network.allowed_hosts, *network.mapped_hosts.values()):
            _check_host(Host.parse(host))

    def _declare(self, name: str) -> Model:
        model = wire.declare(self._own(name))
        model.from_server = True
        return model

    def _own(self, name: str) -> ModelSettings:
        if name not in (models := self._models()) or not _matches([name], caller.get().grants.models):
            raise _lacking(f"the server's model {name!r}", "models")
        return models[name]

    def _fill_in(self, model: Model) -> None:
        if model.from_server:
            wanted = model.api_type
            model.CopyFrom(self._declare(model.name))
            # One address serves both, and a runtime may speak only one.
            if {wanted, model.api_type} == {CHAT, RESPONSES}:
                model.api_type = wanted

    def _add_keys(self, model: Model, keys: MutableSequence[str]) -> None:
        if model.from_server:
            own = self._own(model.name)
            if (own.base_url, own.model_id) != (model.base_url, model.model_id):
                raise InputError(
                    f"the server's model {model.name!r} is no longer the one that the job declares"
                )
            keys[:] = own.keys
        elif model.base_url and model.base_url not in _PUBLIC_APIS:
            _check_url(model.base_url)


def _check_url(url: str) -> None:
    # Parsers disagree on where the host of such a URL is.
    if not (host := Host.of_url(url)) or not host.name or "\\" in url or not url.isprintable():
        raise InputError("a model, a hosted browser or a mail account has a malformed URL")
    _check_host(host)


def _check_host(host: Host) -> None:
    if not _matches([host.name, str(host)], caller.get().grants.hosts):
        raise _lacking(f"the host {host}", "hosts")


def _matches(spellings: Iterable[str], patterns: tuple[str, ...]) -> bool:
    return any(text == pattern or fnmatchcase(text, pattern) for text in spellings for pattern in patterns)


def _lacking(what: str, grant: str) -> NotGranted:
    return NotGranted(f"{what} needs a grant, under `{grant}`, that the token of {caller.get().name} lacks")
