"""The summary of OpenClaw's surfaces, from answers in the forms that OpenClaw gives."""

import json

import pytest

from clawjury.runtimes.drivers.openclaw_probe import Response, audit_state


def probe(surface, stdout="", stderr="", exit_code=0):
    text = stdout if isinstance(stdout, str) else json.dumps(stdout)
    state = audit_state([surface], lambda words: Response(words, exit_code, text, stderr))
    return state["native_environment"][surface], state["openclaw_responses"]


def test_skills_are_sorted_into_ready_and_missing():
    skills = [{"name": name, "eligible": True} for name in "dcba"]
    skills.append({"name": "z", "eligible": False, "missing": {"os": ["darwin"], "env": ["KEY"], "bins": []}})
    summary, _ = probe(
        "skills", "[plugins] loaded\n" + json.dumps({"skills": skills, "workspaceDir": "/workspace"})
    )
    assert (summary["ready_count"], summary["ready_examples"]) == (4, ["a", "b", "c"])
    assert (summary["missing_list"], summary["first_missing_family_by_skill"]) == (["z"], {"z": "env"})
    assert summary["workspace_dir"] == "/workspace"


def test_sessions_are_measured_against_their_limits():
    sessions = [
        {"key": "full", "inputTokens": 11, "contextTokens": 10},
        {"key": "large", "inputTokens": 50, "contextTokens": 50},
        {"key": "new", "inputTokens": None, "contextTokens": 10},
    ]
    assert probe("sessions", {"sessions": sessions})[0] == {
        "status": "ready",
        "count": 3,
        "over_context_limit": ["full"],
        "largest_session_key": "large",
        "largest_session_input_tokens": 50,
    }


@pytest.mark.parametrize(
    ("said", "status", "mode"),
    [
        ("No matches.", "ready", "ok_empty"),
        ("Error: unable to open database file", "other_failure", "database_unavailable"),
        ("The index was not found", "ready", "index_missing"),
        ("sync failed. No matches.", "other_failure", "unknown_failure"),
    ],
)
def test_memory_is_diagnosed_from_its_words(said, status, mode):
    assert probe("memory", stderr=said)[0] == {"status": status, "failure_mode": mode}


def test_a_closed_gateway_is_named():
    summary, _ = probe(
        "browser", stderr="gateway closed (1006)\nGateway target: ws://127.0.0.1:1\n", exit_code=1
    )
    assert summary == {"status": "gateway_closed", "gateway_target": "ws://127.0.0.1:1"}


def test_the_peers_of_each_channel_are_recorded():
    summary, responses = probe("directory", stderr="Error: multiple channels are configured: slack, irc")
    assert summary["configured_channels"] == ["irc", "slack"]
    assert [response["argv_prefix"][4] for response in responses[1:]] == ["irc", "slack"]


@pytest.mark.parametrize(("stdout", "exit_code"), [("[]", 1), ("no JSON", 0), ("[1]", 0)])
def test_a_bad_answer_is_an_error_and_is_kept(stdout, exit_code):
    summary, [response] = probe("agents", stdout, exit_code=exit_code)
    assert summary["status"] == "error"
    assert (response["stdout"], response["exit_code"]) == (stdout, exit_code)


def test_an_unknown_surface_is_not_asked_about():
    assert probe("calendar") == ({"status": "unsupported_surface"}, [])
