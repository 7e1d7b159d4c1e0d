"""TLS and tokens on every TCP endpoint."""

import hashlib
import importlib
import json
import pkgutil
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2

from clawjury import rpc, v1
from clawjury.access import tokens
from clawjury.errors import InputError
from clawjury.v1.judge_service_pb2 import GetKeyRequest
from clawjury.v1.judge_service_pb2_grpc import JudgeServiceStub
from tests.support.access import ROLES, TOKENS, Access
from tests.support.cli import clawjury

WIRING = {
    "judge": [],
    "interceptor": [],
    "orchestrator": ["--store=jobs", "--judge=unix:none", "--interceptor=unix:none"],
    "recorder": ["--interceptor=unix:none", "--cdp-listen=unix:cdp"],
}
LONG = "sixteen-characters"


def methods(*modules):
    services = [service for module in modules for service in module.DESCRIPTOR.services_by_name.values()]
    return [f"/{service.full_name}/{method.name}" for service in services for method in service.methods]


OURS = methods(
    *(
        importlib.import_module(f"clawjury.v1.{module.name}")
        for module in pkgutil.iter_modules(v1.__path__)
        if module.name.endswith("_pb2")
    )
)


@pytest.fixture
def access(tmp_path, monkeypatch):
    access = Access(tmp_path)
    monkeypatch.setenv(rpc.AUTHORITY_VARIABLE, str(access.authority))
    return access


def outcomes(address, token, names):
    def outcome(name):
        try:
            list(channel.stream_stream(name)(iter([b""]), timeout=30))
        except grpc.RpcError as error:
            return error.code().name
        return "OK"

    with rpc.connect_blocking(address, token) as channel:
        return {outcome(name) for name in names}


@pytest.mark.parametrize("service", WIRING)
def test_without_a_token_every_rpc_but_health_is_refused(access, service):
    internal = [name for name in OURS if not name.startswith(("/clawjury.v1.Job", "/clawjury.v1.Agent"))]
    with access.serving(service, *WIRING[service]) as address:
        for token in ("", "a-token-that-nobody-has"):
            assert outcomes(address, token, [*OURS, *methods(reflection_pb2)]) == {"UNAUTHENTICATED"}
        for role in set(ROLES) - {"service"}:
            assert outcomes(address, TOKENS[role], internal) == {"PERMISSION_DENIED"}
        with rpc.connect_blocking(address, "") as channel:
            answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())

    assert len(OURS) > len(internal) >= 5
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


async def test_a_new_token_and_a_renewed_certificate_need_no_restart(access):
    async def answer(token, **options):
        async with rpc.connect(address, token, **options) as channel:
            try:
                return (await JudgeServiceStub(channel).GetKey(GetKeyRequest())).public_key[:7]
            except grpc.aio.AioRpcError as error:
                return error.code().name

    with access.serving("judge") as address:
        assert await answer(TOKENS["service"], name="clawjury-orchestrator") == "ed25519"
        assert await answer(TOKENS["service"], name="another") == "UNAVAILABLE"
        old_authority = access.authority.read_bytes()
        access.renew()
        digest = hashlib.sha256(LONG.encode()).hexdigest()
        access.tokens.write_text(json.dumps([{"name": "new", "sha256": digest, "roles": ["service"]}]))
        assert [await answer(LONG), await answer(TOKENS["service"])] == ["ed25519", "UNAUTHENTICATED"]
        assert await answer(LONG, authority=old_authority) == "UNAVAILABLE"
        access.tokens.write_text("[half written")
        assert await answer(LONG) == "ed25519"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--listen=127.0.0.1:0"], "needs --tokens"),
        (["--listen=0.0.0.0:7000", "--tokens=tokens"], "needs --tls-cert"),
        (["--listen=127.0.0.1:0", "--tokens=tokens", "--tls-cert=cert", "--tls-key=cert"], "its plain key"),
    ],
)
def test_a_service_does_not_start_unprotected(access, options, complaint):
    assert complaint in clawjury("serve", "interceptor", *options, status=2).stderr


def test_a_token_is_never_sent_in_plain_text_to_another_machine():
    with pytest.raises(InputError, match="https://"):
        rpc.connect_blocking("server.invalid:7443", LONG)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "must be a list"),
        (f"- {LONG}", "entry 1: it must be a mapping"),
        ("- {name: a, token: short, roles: [read]}", "16 or more"),
        (f"- {{name: a, token: {LONG}, roles: [admin]}}", "roles must list"),
        (f"- {{name: a, token: {LONG}, roles: read}}", "roles must be a list"),
        (f"- {{name: a, token: {LONG}, roles: [read], grants: {{host: [a]}}}}", "grants must be"),
        (f"- {{name: a, token: {LONG}, roles: [read]}}\n" * 2, "entry 2: an earlier entry"),
    ],
)
def test_a_bad_tokens_file_is_named_with_the_cause_and_no_token(text, complaint):
    (path := Path("tokens.yaml")).write_text(text)
    with pytest.raises(InputError, match=f"tokens.yaml.*{complaint}") as refusal:
        tokens.read(path)
    assert LONG not in str(refusal.value)


def test_no_agent_is_given_a_servers_token():
    options = ["run", "demo", "-a", "nop", "--agent-env", "CLAWJURY_TOKEN", "--dry-run"]
    assert "no agent may" in clawjury(*options, env={"CLAWJURY_TOKEN": LONG}, status=2).stderr
