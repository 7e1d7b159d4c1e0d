import json
from urllib.parse import quote, quote_plus

from hypothesis import given
from hypothesis import strategies as st

from clawjury.masking import MASK, Masker

SPELLINGS = [str, quote, quote_plus, lambda s: quote(quote(s, safe="")), lambda s: json.dumps(s)[1:-1]]


@given(st.text(min_size=2).map(lambda text: f"s{text}t!"), st.sampled_from(SPELLINGS))
def test_a_secret_is_masked_however_it_is_spelt(secret, spell):
    masker = Masker([secret])
    assert masker.text(f"<{spell(secret)}>") == f"<{MASK}>"
    assert masker.data(b"\xff" + spell(secret).encode()) == b"\xff" + MASK.encode()


def test_what_is_named_like_a_credential_is_masked_without_being_known():
    masker = Masker()
    body = {
        "user[password]": "a",
        "nested": [{"newPassword": "b"}],
        "passport": "c",
        "rememberPassword": True,
    }
    assert masker.value(body) == {**body, "user[password]": MASK, "nested": [{"newPassword": MASK}]}
    assert masker.url("https://me:a@x.test/?pwd=b&q=c") == f"https://me:{MASK}@x.test/?pwd={MASK}&q=c"
    headers = {"Cookie": "a", "Proxy-Authorization": "b", "X-Api-Key": "c", "Accept": "d"}
    assert masker.headers(headers) == {**dict.fromkeys(headers, MASK), "Accept": "d"}
