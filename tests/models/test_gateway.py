"""Passing calls through: what the provider gets, what the agent gets, and whose fault a failure is."""

import asyncio
import json
import socket
from concurrent.futures import Future

import aiohttp
import pytest

from clawjury.models import CHAT, MESSAGES, RESPONSES, Tokens
from clawjury_orchestrator.gateway import Reason, server
from tests.support.gateway import APIS, CALL_USD, KEY, request_for, serving
from tests.support.model import Call, Failure
from tests.support.model_replies import Usage

each_api = pytest.mark.parametrize("api", APIS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def hold_streams(model, at):
    """Streams stop before their event number `at`, until the returned future is done. False cuts them."""
    go_on = Future()

    async def before_event(_, number):
        return number != at or await asyncio.shield(asyncio.wrap_future(go_on))

    model.before_event = before_event
    return go_on


@each_api
@streamed_or_not
async def test_a_call_is_passed_metered_and_recorded(model, api, stream):
    model.steps, model.usage = [["On it.", Call("write", {"path": "é.txt"})]], Usage(100, 20, cached=1000)
    async with serving(model) as served, served.trial() as trial:
        status, text = await trial.ask(api, stream=stream)
    assert status == 200 and "write" in text
    assert (model.requests[0].key, model.requests[0].body["model"]) == (KEY, "real")
    assert trial.calls.token not in str(model.requests[0].headers)
    assert (trial.calls.usage.tokens, trial.calls.usage.estimated_calls) == (Tokens(100, 20, 1000), 0)
    assert trial.calls.usage.cost_usd == pytest.approx(CALL_USD + 0.0005)
    assert (trial.trace.reply, trial.trace.calls[0]["args"]) == ("On it.", {"path": "é.txt"})
    assert trial.trajectory["final_metrics"]["total_prompt_tokens"] == 1100


async def test_usage_that_was_not_asked_for_is_not_shown(model):
    async with serving(model) as served, served.trial() as trial:
        _, plain = await trial.ask(stream=True)
        _, asked = await trial.ask(stream=True, stream_options={"include_usage": True})
    assert "usage" not in plain and "usage" in asked and plain.endswith("data: [DONE]\n\n")
    assert trial.calls.usage.tokens == Tokens(200, 40)


@each_api
async def test_a_stream_flows_at_once_and_is_metered_after_a_hang_up(model, api):
    go_on = hold_streams(model, at=1)
    async with serving(model) as served, served.trial() as trial:
        async with trial.send(api, stream=True) as response:
            assert await response.content.readany()
            response.close()
        await trial.ask(api)
        go_on.set_result(None)
    assert (trial.calls.usage.tokens, trial.calls.usage.estimated_calls) == (Tokens(200, 40), 0)


async def test_a_call_that_outlives_its_trial_is_cut_and_estimated(model):
    go_on = hold_streams(model, at=2)
    async with serving(model, grace_seconds=0) as served:
        async with served.trial() as trial:
            response = await trial.send(text="word " * 800, stream=True)
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()
    go_on.set_result(None)
    assert trial.calls.usage.estimated_calls == 1 and 1000 <= trial.calls.usage.tokens.input < 1100
    assert trial.trace.audit_state["usage_fallback"] and trial.calls.provider_fault is None


async def test_only_a_running_trials_token_and_the_inference_paths_are_served(model):
    async with serving(model, {"context_window": 9000}) as served:
        async with served.trial() as trial:
            headers = {"authorization": f"Bearer {trial.calls.token}"}
            for path in ("/v1/files", "/v1/responses/x/cancel", "/v1/messages/batches", "/v1/embeddings"):
                assert (await served.client.post(path, json={}, headers=headers)).status == 404
            listed = await (await served.client.get("/v1/models", headers=headers)).json()
            counted = await served.client.post(
                "/v1/messages/count_tokens", json=request_for(MESSAGES, "word " * 80), headers=headers
            )
            assert 100 < (await counted.json())["input_tokens"] < 130
            assert (
                await served.client.post("/v1/messages", json={}, headers={"x-api-key": KEY})
            ).status == 401
            for body in (b"", b"[]", b"\xff{", b'{"a": NaN}', b"[" * 100_000):
                assert (await served.client.post("/v1/messages", data=body, headers=headers)).status == 400
        assert (await trial.ask())[0] == 401
    assert [(entry["id"], entry["context_length"]) for entry in listed["data"]] == [("real", 9000)]
    assert model.requests == [] and trial.trajectory["steps"][0]["message"] == "Do it."


async def test_the_jobs_settings_win_and_hosted_tools_are_removed(model):
    tools = [{"type": "web_search"}, {"type": "mcp"}, {"type": "function", "name": "web_search"}]
    asked = {
        "tools": tools,
        "models": ["dearer"],
        "temperature": 1,
        "reasoning": {"summary": "auto"},
        "seed": 4,
    }
    async with serving(model, {"temperature": 0, "thinking_level": "low"}) as served, served.trial() as trial:
        await trial.ask(RESPONSES, **asked)
    fixed = {"model": "real", "temperature": 0, "reasoning": {"summary": "auto", "effort": "low"}}
    assert model.requests[0].body == request_for(RESPONSES, tools=tools[2:], seed=4) | fixed


@each_api
@streamed_or_not
async def test_an_echoed_key_goes_nowhere(model, api, stream, caplog):
    model.steps = [Call("write", {"content": "hunter22", "padding": "." * 200, "key": KEY})]
    async with serving(model) as served, served.trial(secrets=["hunter22"]) as trial:
        answers = [await trial.ask(api, stream=stream)]
        model.fail(401, message=f"Bad key {KEY}, or sk-real-0***********cdef.")
        answers.append(await trial.ask(api, stream=stream))
    kept = f"{trial.files} {trial.calls.ended.result()} {caplog.text}"
    assert [status for status, _ in answers] == [200, 401]
    assert "sk-real" not in f"{answers} {kept}" and "hunter22" not in kept


async def test_a_placeholder_key_is_left_in_what_the_model_says(model):
    model.steps = ["There is none."]
    async with serving(model, {"keys": ("none",)}) as served, served.trial() as trial:
        assert "There is none." in (await trial.ask())[1]


async def test_a_passing_outage_is_not_seen_by_the_agent(model):
    model.fail(529, times=2)
    model.fail(429, times=1)
    async with serving(model) as served, served.trial() as trial:
        assert (await trial.ask(stream=True))[0] == 200
    assert (len(model.requests), trial.calls.usage.calls, trial.calls.provider_fault) == (4, 1, None)


async def test_a_lasting_outage_is_the_providers_fault_and_ends_the_trial(model):
    model.fail(503, times=4)
    async with serving(model) as served, served.trial() as trial:
        assert (await trial.ask())[0] == 503
        assert trial.calls.provider_fault.reason is Reason.PROVIDER_OUTAGE
        assert (await trial.ask())[0] == 200
        assert trial.calls.provider_fault is None
        model.fail(503)
        for _ in range(3):
            assert not trial.calls.ended.done()
            await trial.ask()
    assert trial.calls.ended.result().reason is Reason.PROVIDER_OUTAGE
    assert len(model.requests) == 17 and trial.calls.usage.cost_usd == pytest.approx(CALL_USD)


@pytest.mark.parametrize(
    ("failure", "reason", "ends"),
    [
        (Failure(402), Reason.PROVIDER_REFUSED, True),
        (Failure(429, code="insufficient_quota"), Reason.PROVIDER_REFUSED, True),
        (Failure(429, code="project_spend_limit_exceeded"), Reason.PROVIDER_REFUSED, True),
        (Failure(429, code="credit_balance_exhausted"), Reason.PROVIDER_REFUSED, True),
        (Failure(400, "Your credit balance is too low."), Reason.PROVIDER_REFUSED, True),
        (Failure(404), Reason.PROVIDER_REFUSED, False),
        (Failure(307, headers={"location": "/v1/responses"}), Reason.PROVIDER_REFUSED, False),
        (Failure(400, "Unsupported parameter: 'temperature'"), Reason.PROVIDER_REFUSED, False),
        (Failure(400, code="context_length_exceeded"), None, False),
        (Failure(500, "The request exceeds the context size."), None, False),
        (Failure(200, code="invalid_prompt"), None, False),
        (Failure(403, "Your input was flagged."), None, False),
        (Failure(422), None, False),
    ],
)
async def test_a_refusal_is_not_retried_and_is_laid_at_the_right_door(model, failure, reason, ends):
    model.steps = [failure]
    async with serving(model, {"temperature": 0}) as served, served.trial() as trial:
        status, text = await trial.ask()
    fault = trial.calls.provider_fault
    assert (fault and fault.reason, trial.calls.ended.done(), len(model.requests)) == (reason, ends, 1)
    assert status >= 400 and json.loads(text)["error"]["message"] == failure.message
    assert trial.calls.usage.calls == 0 and failure.message in trial.messages[-1]["errorMessage"]


@each_api
async def test_a_stream_that_breaks_off_is_an_outage(model, api):
    go_on = hold_streams(model, at=3)
    async with serving(model) as served, served.trial() as trial:
        response = await trial.send(api, stream=True)
        go_on.set_result(False)
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()
    assert trial.calls.provider_fault.reason is Reason.PROVIDER_OUTAGE
    assert (len(model.requests), trial.calls.usage.estimated_calls) == (1, 1)


async def test_a_provider_that_is_down_is_an_outage(model):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        settings = {"base_url": f"http://127.0.0.1:{unheard.getsockname()[1]}"}
        async with serving(model, settings) as served, served.trial() as trial:
            assert (await trial.ask())[0] == 502
    assert "connection to the provider failed" in trial.calls.provider_fault.detail


async def test_trials_take_keys_in_turn_and_pass_over_a_rejected_one(model):
    model.steps = [lambda request: Failure(401) if request.key == "key-b" else "Yes."]
    async with serving(model, {"keys": ("key-a", "key-b", "key-c")}) as served:
        for _ in range(2):
            async with served.trial() as trial:
                assert [(await trial.ask())[0] for _ in range(2)] == [200, 200]
    assert [request.key[-1] for request in model.requests] == list("aabcc")


async def test_the_users_proxy_is_used_unless_it_is_bypassed(model, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", model.url.replace("//", "//me:word@"))
    async with serving(model, {"base_url": "http://provider.test/v1"}) as served, served.trial() as trial:
        await trial.ask()
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    async with serving(model) as served, served.trial() as trial:
        await trial.ask()
    assert model.requests[0].headers["host"] == "provider.test"
    assert ["proxy-authorization" in request.headers for request in model.requests] == [True, False]


async def test_requests_past_the_limits_are_refused(model, monkeypatch):
    monkeypatch.setattr(server, "MAX_REQUEST_BYTES", 1000)
    go_on = hold_streams(model, at=1)
    async with serving(model) as served, served.trial() as trial:
        assert (await trial.ask(text="x" * 1000))[0] == 413
        running = [await trial.send(CHAT, stream=True) for _ in range(server.MAX_CALLS_AT_ONCE)]
        assert (await trial.ask())[0] == 429
        go_on.set_result(None)
        await asyncio.gather(*(response.read() for response in running))
    assert trial.calls.usage.calls == server.MAX_CALLS_AT_ONCE
