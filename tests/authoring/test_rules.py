import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawjury.authoring.proposing import Request, from_trial, propose
from clawjury.authoring.rules import can_match
from clawjury.errors import InputError
from clawjury.v1.task_pb2 import Rule

words = st.text("ab1.+(%-_", min_size=1, max_size=20)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"shop\.test/api/(v\d+/)?orders/[^/]{3,}$", True),
        (r"^https?://(www\.)?shop\.test/(?:注文|buy)\b", True),
        (r"^/api/order|(?i:CHECKOUT)", True),
        (r".*", True),
        (r"^/api/order", False),
        (r"^shop\.test/order", False),
        (r"shop\.test/#/checkout", False),
        (r"/place order", False),
        (r"/注文", False),
        (r"/order$/new", False),
        (r"/order(?=/new)", None),
    ],
)
def test_a_pattern_that_no_url_matches_is_found(pattern, expected):
    assert can_match(Rule(url_pattern=pattern, method="POST"))[0] is expected


def test_a_get_has_no_body_to_filter():
    assert can_match(Rule(url_pattern="/a", method="GET", body_json='{"a": 1}'))[0] is False


@given(st.lists(words, max_size=4), st.dictionaries(st.sampled_from(["op", "name"]), words | st.integers()))
def test_a_proposed_rule_can_match(path, body):
    blocked = Request(url=f"https://shop.test/{'/'.join(path)}?action=buy", method="POST", body=body)

    schema = propose(blocked, [])["eval_schema"]

    assert can_match(Rule(url_pattern=schema["url_pattern"], method=schema["method"]))[0]
    assert "name" not in schema.get("body", {})


def test_a_proposal_keeps_the_operation_and_drops_ids_and_the_users_values():
    url = "https://my-shop.test/carts/48213/graphql?session=abc"
    blocked = Request(url=url, method="POST", body=[{"operationName": "Pay", "email": "a@b.test"}])
    earlier = Request(url=url, method="POST", body={"operationName": "Look"})

    proposal = propose(blocked, [earlier, blocked])

    assert proposal["warnings"] == []
    assert proposal["eval_schema"] == {
        "url_pattern": r"^https?://my-shop\.test/carts/[^/?]+/graphql(\?|$)",
        "method": "POST",
        "body": {"operationName": "Pay"},
    }


def test_a_rule_that_would_fire_early_is_warned_of():
    earlier, blocked = (Request(url="http://shop.test/api", method="POST", body={"n": n}) for n in (1, 2))

    assert "earlier request" in propose(blocked, [earlier])["warnings"][0]


@pytest.mark.parametrize(
    ("receipt", "cause"),
    [
        ({"intercepted": False}, "no request was blocked"),
        ([], "interception.json: not a record"),
        ({"intercepted": True, "request": {}}, "not a record"),
    ],
)
def test_a_trial_without_a_blocked_request_says_so(receipt, cause):
    Path("interception.json").write_text(json.dumps(receipt))

    with pytest.raises(InputError, match=cause):
        from_trial(Path())
