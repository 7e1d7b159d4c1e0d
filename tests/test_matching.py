import gzip
import json
import zlib
from contextlib import suppress
from urllib.parse import urlencode

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawjury.matching import Body, Matcher, Undecidable
from clawjury.matching.body import MAX_BYTES, zstd
from clawjury.v1.task_pb2 import Rule

URL = "https://shop.test/order"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data; boundary=B0UNDARY"
CODINGS = {
    "": bytes,
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
}
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
objects = st.dictionaries(
    st.text(),
    st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=5),
    min_size=1,
    max_size=4,
)
forms = st.dictionaries(st.text("abcé名_[]", min_size=1), st.text(), min_size=1, max_size=4)


def matches(body=None, *, wanted=None, params=None, url=URL, method="POST"):
    rule = Rule(
        url_pattern=r"shop\.test/order",
        method="POST",
        body_json=json.dumps(wanted or {}),
        params_json=json.dumps(params or {}),
    )
    return Matcher(rule).match(method, url, (body or Body()).readings) is not None


def multipart(fields):
    parts = [
        f'--B0UNDARY\r\nContent-Disposition: form-data; name="{k}"\r\n\r\n{v}\r\n' for k, v in fields.items()
    ]
    return "".join([*parts, "--B0UNDARY--\r\n"]).encode()


@given(
    objects,
    st.sampled_from(list(CODINGS)),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gb18030"]),
    st.booleans(),
)
def test_json_matches_itself_in_any_coding_charset_or_batch(value, coding, charset, batched):
    text = json.dumps([7, value] if batched else value, ensure_ascii=False)
    body = Body([CODINGS[coding](text.encode(charset))], f"application/json; charset={charset}", coding)
    assert matches(body, wanted=value)
    assert not matches(body, wanted={**value, next(iter(value)): ["something", "else"]})


@given(forms)
def test_fields_match_alike_as_a_form_as_multipart_and_as_a_query(fields):
    other = {**fields, "absent": "x"}
    for body in (Body([urlencode(fields).encode()], FORM), Body([multipart(fields)], MULTIPART)):
        assert matches(body, wanted=fields)
        assert not matches(body, wanted=other)
    assert matches(params=fields, url=f"{URL}?{urlencode(fields)}")
    assert not matches(params=other, url=f"{URL}?{urlencode(fields)}")


@given(
    st.lists(
        st.none()
        | st.binary()
        | st.sampled_from(
            [b"--B0UNDARY\r\n", b"\r\n--B0UNDARY--", b"Content-Disposition: form-data", b"\r\n\r\n", b"a=%ff"]
        )
    ),
    st.sampled_from(
        [
            "",
            FORM,
            MULTIPART,
            "multipart/x",
            "application/json",
            "text/plain; charset=hex",
            "a; charset*=x''%ff",
        ]
    )
    | st.text(),
    st.sampled_from([*CODINGS, "", "", "gzip, br", "unknown"]),
)
def test_any_body_is_read_or_undecidable_and_never_blocks_a_rule_without_a_filter(
    parts, content_type, coding
):
    body = Body(parts, content_type, coding)
    with suppress(Undecidable):
        json.dumps(next(body.readings()).value, allow_nan=False)
    assert matches(body)


@pytest.mark.parametrize(
    ("data", "wanted", "expected"),
    [
        (b"commit=1", {"commit": 1}, True),
        (b"gift=true", {"gift": True}, True),
        (b"id=1&id=2", {"id": [1, "2"]}, True),
        (b"id=1&id=2", {"id": "1"}, False),
        (b'{"commit":"1"}', {"commit": 1}, False),
        (b'{"commit":1.0}', {"commit": 1}, True),
        (b"action=buy\r\nsize=big\r\n", {"action": "buy"}, True),
        (urlencode({"a": "購入"}, encoding="shift_jis").encode(), {"a": "購入"}, True),
        (urlencode({"a": "купить"}, encoding="cp1251").encode(), {"a": "купить"}, True),
        (b"just words", {"a": "b"}, False),
        (b"", {"a": "b"}, False),
    ],
)
def test_filters(data, wanted, expected):
    assert matches(Body([data], "text/plain"), wanted=wanted) is expected


def test_url_and_method_must_both_fit():
    assert matches(method="post", url=f"{URL}s/7?x=1")
    assert not matches(method="PUT")
    assert not matches(url="https://shop.test/cart")


@pytest.mark.parametrize(
    "body",
    [
        Body([None]),
        Body([b"\xff\xfe"]),
        Body([b'{"action":"buy",}']),
        Body([b"[" * 300 + b"]" * 300]),
        Body([b"[" * 100_000]),
        Body([b"a=1&" * 200_000]),
        Body([b"not gzip"], "", "gzip"),
        Body([gzip.compress(b"{}") + gzip.compress(b'{"action":"buy"}')], "", "gzip"),
        Body([zstd.compress(b" " * (MAX_BYTES + 1))], "", "zstd"),
        Body([brotli.compress(b" " * (2 * MAX_BYTES), quality=1)], "", "br"),
        Body([multipart({"action": "buy"})[:-14]], MULTIPART),
        Body(
            [
                b'--B0UNDARY\r\nContent-Disposition: form-data; name="action"\r\n\r\n',
                None,
                b"\r\n--B0UNDARY--",
            ],
            MULTIPART,
        ),
        Body(
            [
                b'--B0UNDARY\r\nContent-Disposition: form-data; name="action"; filename="blob"\r\n\r\nbuy\r\n--B0UNDARY--'
            ],
            MULTIPART,
        ),
    ],
)
def test_a_body_that_cannot_be_read_is_undecidable_only_where_the_filter_needs_it(body):
    with pytest.raises(Undecidable):
        matches(body, wanted={"action": "buy"})
    assert not matches(body, wanted={"action": "buy"}, url="https://shop.test/cart")
