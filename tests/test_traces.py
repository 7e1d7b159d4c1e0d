import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawjury import traces
from clawjury.errors import InputError

TRANSCRIPT = [
    {"type": "session", "cwd": "/srv/work"},
    {"type": "message", "message": {"role": "user", "content": [{"type": "text", "text": "盘点"}]}},
    {
        "role": "assistant",
        "usage": {"prompt_tokens": "9", "output": 4, "cacheRead": 1, "cost": {"total": 0.25}},
        "content": [
            {"type": "thinking", "thinking": "private"},
            {"type": "tool_use", "id": "a", "name": "exec", "input": "wc -l stock.csv"},
            {"type": "tool_result", "toolCallId": "a", "status": "timeout", "content": [{"text": "slow"}]},
            {"type": "toolCall", "id": "b", "name": "read", "arguments": {"file": "stock.csv"}},
        ],
    },
    {"role": "toolResult", "toolCallId": "b", "content": "a message of its own"},
    {"role": "assistant", "usage": {"input": 2, "totalTokens": 30}, "content": "Twelve."},
    {"audit_state": {"mail": []}},
]
LINES = "\n".join(json.dumps(entry, ensure_ascii=False) for entry in TRANSCRIPT) + "\n"

WORDS = """events type message role content assistant user text tool args tool_call tool_use tool_result
status usage input cost metrics tool_calls audit_state file id session cwd"""
words = st.sampled_from(WORDS.split())
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=12,
)


def test_a_transcript_is_normalised():
    trace = traces.parse(LINES.encode())
    assert [(event["type"], event["seq"]) for event in trace.events] == [
        ("user_message", 1),
        ("tool_call", 2),
        ("tool_result", 2),
        ("tool_call", 2),
        ("assistant_message", 4),
    ]
    assert [call["args"] for call in trace.calls] == [
        {"raw": "wc -l stock.csv", "command": "wc -l stock.csv"},
        {"file": "stock.csv", "path": "stock.csv", "file_path": "stock.csv"},
    ]
    assert [trace.events[2][key] for key in ("tool", "result", "status")] == ["exec", "slow", 504]
    assert trace.metrics == {
        "assistant_turns": 2,
        "tool_calls": 2,
        "input_tokens": 11,
        "output_tokens": 4,
        "cache_read_tokens": 1,
        "cache_write_tokens": 0,
        "total_tokens": 44,
        "cost_usd": 0.25,
    }
    assert (trace.reply, trace.workspace, trace.audit_state) == ("Twelve.", "/srv/work", {"mail": []})


@pytest.mark.parametrize(
    "data",
    [
        LINES.replace("\n", "\r\n").encode("utf-8-sig"),
        LINES.encode("utf-16"),
        json.dumps(TRANSCRIPT, indent=2).encode(),
        traces.parse(LINES.encode()).dumps(),
    ],
    ids=["bom-crlf", "utf-16", "array", "normalised"],
)
def test_every_form_gives_the_same_trace(data):
    assert traces.parse(data) == traces.parse(LINES.encode())


def test_the_declared_count_of_calls_comes_before_the_events():
    call = {"type": "tool_call", "tool": "read"}
    assert traces.parse(json.dumps({"events": [call]}).encode()).steps == 1
    assert traces.parse(json.dumps({"events": [call], "metrics": {"tool_calls": 7}}).encode()).steps == 7


def test_a_runtime_that_gave_up_is_noted():
    entry = {"role": "assistant", "stopReason": "error", "errorMessage": "overloaded"}
    assert traces.parse(json.dumps(entry).encode()).error == "overloaded"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON"),
        ('{"role": "user"}\n\n{"role"\n', "line 3"),
        ('{"steps": []}', "neither"),
        ('{"events": {}}', "events must be a list"),
        ('{"events": [{"type": "tool_call"}]}', "events.0.tool must be text"),
        ('{"events": [{"type": "tool_use"}]}', "must be tool_call or tool_result"),
        ('{"events": [], "metrics": {"tool_calls": NaN}}', "tool_calls must be a count"),
        ('{"role": "assistant", "tool_calls": [{}]}', "Chat Completions"),
        pytest.param("[" * 150 + "]" * 150, "nested more than 100", id="deep"),
        pytest.param("[" * 100_000, "nested more than 100", id="deeper"),
    ],
)
def test_a_bad_trace_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        traces.parse(text.encode())


@given(documents, st.sampled_from(["events", "content", "usage"]))
def test_any_json_is_refused_or_reads_back_the_same(document, key):
    try:
        trace = traces.parse(json.dumps({"role": "assistant", key: document}).encode())
    except InputError as error:
        assert "trace" in str(error)
    else:
        assert traces.parse(trace.dumps()).dumps() == trace.dumps()
