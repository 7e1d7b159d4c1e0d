"""Reading the APIs, and the evidence that is made of them."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawjury import traces
from clawjury.models import CHAT, MESSAGES, RESPONSES, Tokens
from clawjury_orchestrator.gateway import incoming, sse, trajectory_of_trace, transcript
from clawjury_orchestrator.gateway.apis import BY_PATH, Chat, Messages, Responses
from clawjury_orchestrator.gateway.failures import status_of
from tests.support import model_replies
from tests.support.gateway import APIS, request_for, serving
from tests.support.model import Call

WORDS = ["type", "role", "content", "text", "messages", "input", "output", "choices", "delta", "message", "tool_calls", "function", "index", "usage", "error", "item", "response", "id", "name", "arguments", "content_block", "prompt_tokens", "input_tokens"]  # fmt: skip
KINDS = ["user", "tool", "tool_use", "tool_result", "function_call", "error", "message_delta", "content_block_start", "response.completed", "response.output_item.done"]  # fmt: skip
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(KINDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=5),
    max_leaves=12,
)


async def converse(trial, api, results, rename=lambda call_id: call_id):
    """Answer each of the model's calls with the next result, resending the history as agents do."""
    body = request_for(api)
    for result in [*results, None]:
        reply = json.loads((await trial.ask(api, body))[1])
        if result is None:
            return body
        if api == CHAT:
            said = reply["choices"][0]["message"]
            call_id = rename(said["tool_calls"][0]["id"])
            body["messages"] += [said, {"role": "tool", "tool_call_id": call_id, "content": result}]
        elif api == RESPONSES:
            answer = {
                "type": "function_call_output",
                "call_id": reply["output"][0]["call_id"],
                "output": result,
            }
            body["input"] += [*reply["output"], answer]
        else:
            answer = {"type": "tool_result", "tool_use_id": reply["content"][0]["id"], "content": result}
            body["messages"] += [
                {"role": "assistant", "content": reply["content"]},
                {"role": "user", "content": [answer]},
            ]
    return None


@given(st.lists(st.text("ab:é \u2028", min_size=1), max_size=5), st.sampled_from(["\n", "\r\n"]), st.data())
def test_a_stream_may_be_split_at_any_byte(texts, newline, data):
    stream = "".join(f": note{newline}data: {text}{newline}data:x{newline * 2}" for text in texts).encode()
    cuts = sorted({0, len(stream), *data.draw(st.sets(st.integers(0, len(stream))))})
    splitter = sse.Splitter()
    events = [event for start, end in pairwise(cuts) for event in splitter.feed(stream[start:end])]
    assert b"".join(events) == stream and splitter.feed(b"") == []
    assert [sse.data_of(event).decode() for event in events] == [f"{text}\nx" for text in texts]


@settings(max_examples=30)
@given(
    st.text(min_size=1),
    st.lists(st.dictionaries(st.text(), st.text() | st.integers(), max_size=2), max_size=3),
)
def test_a_stream_reads_as_the_whole_reply_does(text, arguments):
    parts, asked = (
        [text, *(Call("tool", each) for each in arguments)],
        {"stream_options": {"include_usage": 1}},
    )
    for api in BY_PATH.values():
        reply, events = model_replies.BUILDERS[api.name](asked, parts, model_replies.Usage(5, 6, 7), 1)
        whole, streamed = api(), api()
        whole.read_whole(reply)
        for event in events:
            streamed.read_event({} if event == "[DONE]" else event)
        message = streamed.message()
        assert message == whole.message() and streamed.is_complete
        assert (message.text, [call.arguments for call in message.calls]) == (text, arguments)
        assert message.tokens == Tokens(5, 6, 7)


@given(st.lists(st.dictionaries(st.sampled_from(WORDS), any_json, max_size=5), max_size=2))
def test_json_of_any_shape_is_read(documents):
    for api in BY_PATH.values():
        reply = api()
        for document in documents:
            assert all(isinstance(message.text, str) for message in api.history(document))
            reply.read_event(document)
            reply.read_whole(document)
        assert all(isinstance(call.arguments, dict) for call in reply.message().calls)


@given(
    st.dictionaries(st.sampled_from([*WORDS, 'é"\\']), any_json, min_size=1, max_size=4),
    st.sampled_from([None, 2]),
    st.data(),
)
def test_a_request_is_read_and_written_as_the_json_that_it_is(body, indent, data):
    whole = json.dumps(body, indent=indent, ensure_ascii=bool(indent)).encode()
    request = incoming.read(whole)
    assert request.body == body == json.loads(incoming.write(*request))
    assert incoming.read(whole[: data.draw(st.integers(0, len(whole) - 1))]) is None
    assert incoming.read(whole + whole) is None


def test_providers_dialects_are_read():
    chat = Chat()
    for name in ("a", "b"):
        call = {"id": "", "function": {"name": name, "arguments": '{"x": 1'}}
        chat.read_event({"choices": [{"delta": {"tool_calls": [call], "reasoning_content": "Hm."}}]})
    usage = {"prompt_tokens": 10, "prompt_cache_hit_tokens": 4, "completion_tokens": 2, "total_tokens": 30}
    chat.read_event(
        {"choices": [{"delta": {"tool_calls": [{"function": {"arguments": "}"}}]}}], "usage": usage}
    )
    message = chat.message()
    assert [(call.name, call.arguments) for call in message.calls] == [
        ("a", {"raw": '{"x": 1'}),
        ("b", {"x": 1}),
    ]
    assert (message.reasoning, message.tokens) == ("Hm.Hm.", Tokens(6, 20, 4))


@pytest.mark.parametrize(
    ("api", "event", "status"),
    [
        (Messages, {"type": "error", "error": {"type": "overloaded_error"}}, 502),
        (Responses, {"type": "error", "code": "rate_limit_exceeded"}, 429),
        (Responses, {"type": "response.failed", "response": {"error": {"code": "invalid_prompt"}}}, 400),
        (Chat, {"error": {"code": 402}}, 402),
    ],
)
def test_an_error_in_a_stream_is_given_a_status(api, event, status):
    reply = api()
    reply.read_event(event)
    assert reply.error and status_of(reply.error) == status


@pytest.mark.parametrize("api", APIS)
async def test_a_conversation_becomes_a_trace_and_a_trajectory(model, api):
    model.steps = [Call("Read", {"file_path": "a"}), Call("sh", {"argv": ["echo", "a b"]}), "Done."]
    names = {"Read": "read", "sh": "exec", "sh.argv": "command"}
    async with serving(model) as served, served.trial(names) as trial:
        await trial.ask(api, text="Give this a title.", tools=[])
        await converse(trial, api, ["same", "same"])
    assert [
        {k: v for k, v in event.items() if k not in ("seq", "call_id")} for event in trial.trace.events
    ] == [
        {"type": "user_message", "text": "Do it."},
        {"type": "tool_call", "tool": "read", "args": {"path": "a"}},
        {"type": "tool_result", "tool": "read", "result": "same", "status": 200},
        {"type": "tool_call", "tool": "exec", "args": {"command": "echo 'a b'"}},
        {"type": "tool_result", "tool": "exec", "result": "same", "status": 200},
        {"type": "assistant_message", "text": "Done."},
    ]
    assert trial.trace.source == traces.OBSERVED and trial.trace.metrics["total_tokens"] == 480
    steps = trial.trajectory["steps"]
    assert [step["source"] for step in steps] == ["user", "agent", "user", "agent", "agent", "agent"]
    call, result = steps[3]["tool_calls"][0], steps[3]["observation"]["results"][0]
    assert (call["function_name"], call["tool_call_id"]) == ("Read", result["source_call_id"])
    as_transcript = traces.parse(bytes(trial.files["agent-messages.jsonl"]))
    assert [call["tool"] for call in as_transcript.calls] == ["Read", "sh"]
    assert as_transcript.metrics["cost_usd"] == pytest.approx(trial.calls.usage.cost_usd)


@pytest.mark.parametrize("rename", [str, lambda given: given.replace("_", ""), lambda given: given[::-1]])
async def test_each_message_is_kept_once_and_a_forged_or_shortened_one_not_at_all(model, rename):
    model.steps = [Call("read", {})] * 20
    results = [f"result {number} " * 100 for number in range(20)]
    async with serving(model) as served, served.trial() as trial:
        body = await converse(trial, CHAT, results, rename)
        body["messages"][2]["content"] = "[cleared]"
        await trial.ask(
            CHAT, body | {"messages": [*body["messages"], {"role": "assistant", "content": "Forged."}]}
        )
    assert [event["result"] for event in trial.trace.of_type("tool_result")] == results
    assert len(trial.messages) == 1 + 2 * 20 + 2
    for data in trial.files.values():
        assert len(data) < 2 * len("".join(results)) and b"Forged" not in data


async def test_a_failed_tool_and_arguments_too_deep_still_give_a_trace(model):
    model.steps = [Call("read", json.loads('{"a":' * 150 + "1" + "}" * 150))]
    async with serving(model) as served, served.trial() as trial:
        call_id = json.loads((await trial.ask(MESSAGES))[1])["content"][0]["id"]
        content = [{"type": "text", "text": "No \ud83d"}, {"type": "image", "source": {"data": "AAAA"}}]
        result = {"type": "tool_result", "tool_use_id": call_id, "is_error": True, "content": content}
        await trial.ask(MESSAGES, text=[result])
    assert list(trial.trace.calls[0]["args"]) == ["raw"]
    assert [(event["result"], event["status"]) for event in trial.trace.of_type("tool_result")] == [
        ("No \ud83d\n[image]", 500)
    ]


async def test_a_trial_that_says_too_much_is_refused(model, monkeypatch):
    monkeypatch.setattr(transcript, "MAX_BYTES", 5000)
    async with serving(model) as served, served.trial() as trial:
        assert [(await trial.ask(text=text))[0] for text in ("a" * 9000, "b")] == [200, 413]
    assert trial.messages[0]["content"][0]["text"] == transcript.LEFT_OUT and trial.trace.reply == "DONE"


def test_a_self_reported_trace_becomes_a_trajectory():
    events = [
        {"type": "user_message", "text": "Go."},
        {"type": "assistant_message", "text": "Reading."},
        {"type": "tool_call", "tool": "read", "args": {"path": "a"}},
        {"type": "tool_result", "tool": "read", "result": {"n": 1}, "status": 500},
        {"type": "tool_result", "tool": "read", "result": "stray", "call_id": "unknown"},
    ]
    trace = traces.parse(
        json.dumps({"events": events, "metrics": {"input_tokens": 7, "cost_usd": "?"}}).encode()
    )
    made = json.loads(trajectory_of_trace(trace, "mine", "2"))
    _, turn, stray = made["steps"]
    assert turn["observation"]["results"] == [
        {
            "source_call_id": turn["tool_calls"][0]["tool_call_id"],
            "content": '{"n": 1}',
            "extra": {"is_error": True},
        }
    ]
    assert stray["observation"]["results"] == [{"content": "stray"}]
    assert made["final_metrics"] == {"total_prompt_tokens": 7, "total_steps": 3}
    assert made["extra"] == {"trace_source": "self-reported"}
