from pathlib import Path

import genai_prices
import pytest

from clawjury.errors import InputError
from clawjury.models import CHAT, MESSAGES, RESPONSES, ModelSettings, Prices, Tokens, cost_of, resolve
from clawjury.models.resolving import PROVIDERS

KEY = "sk-Secret0123456789"
ENTRY = "m:\n  base_url: http://localhost:8000/v1/\n  api_type: openai-completions\n"


@pytest.fixture(autouse=True)
def _without_the_users_keys(monkeypatch):
    for provider in PROVIDERS.values():
        for variable in filter(None, (provider.key_variable, provider.url_variable)):
            monkeypatch.delenv(variable, raising=False)


def from_file(text, name="m"):
    Path("models.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    return resolve(name, Path("models.yaml"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_entry_is_read(encoding):
    more = f"  api_keys: [{KEY}, other]\n  thinking_level: off\n  temperature: 0\n  max_tokens: 99\n  prices: {{input: 1, output: 2, cached: 0}}\n"
    settings = from_file((ENTRY + more).replace("\n", "\r\n").encode(encoding))
    assert settings == ModelSettings(
        "m", "m", "http://localhost:8000/v1", CHAT, (KEY, "other"), "off", 0, 99, None, (Prices(1, 2, 0, 1),)
    )
    assert KEY not in repr(settings)


def test_a_provider_is_named_with_its_model(monkeypatch):
    with pytest.raises(InputError, match="set OPENROUTER_API_KEY"):
        resolve("openrouter/maker/model")
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY + "\n")
    settings = resolve("openrouter/maker/model")
    assert (settings.model_id, settings.keys, settings.prices) == ("maker/model", (KEY,), ())
    assert settings.url(CHAT) == "https://openrouter.ai/api/v1/chat/completions"
    priced = from_file("openrouter/maker/model:\n  prices: {input: 1, output: 2}", "openrouter/maker/model")
    assert (priced.model_id, priced.keys, priced.prices) == ("maker/model", (KEY,), (Prices(1, 2, 1, 1),))


@pytest.mark.parametrize("prompt", [1000, 200_000, 200_001])
def test_listed_prices_are_the_default_and_can_be_overridden(monkeypatch, prompt):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    name, tokens = "anthropic/claude-sonnet-4-5", Tokens(prompt - 30, 500, 10, 20)
    usage = genai_prices.Usage(
        input_tokens=prompt, output_tokens=500, cache_read_tokens=10, cache_write_tokens=20
    )
    listed = genai_prices.calc_price(usage, "claude-sonnet-4-5", provider_id="anthropic")
    assert cost_of(tokens, resolve(name).prices) == pytest.approx(float(listed.total_price))
    overridden = from_file(f"{name}: {{prices: {{output: 0}}}}", name)
    assert cost_of(tokens, overridden.prices) == pytest.approx(float(listed.input_price))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://localhost:1")
    assert resolve(name).prices == ()


def test_the_usual_key_does_not_go_to_an_address_in_a_file(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    settings = from_file(ENTRY.replace("m:", "openai/x:"), "openai/x")
    assert (settings.model_id, settings.keys) == ("openai/x", ())


@pytest.mark.parametrize("url", ["http://localhost:1", "http://localhost:1/v1/"])
def test_a_server_of_ones_own_needs_no_key(monkeypatch, url):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
    settings = resolve("anthropic/x")
    assert (settings.url(MESSAGES), settings.keys) == ("http://localhost:1/v1/messages", ())


@pytest.mark.parametrize("end", ["", "/v1beta", "/v1beta/openai/"])
def test_googles_api_is_reached_by_its_openai_endpoint(end):
    settings = from_file(f"m: {{base_url: 'https://google.test{end}', api_type: google-generative-ai}}")
    assert settings.url(settings.api_type) == "https://google.test/v1beta/openai/chat/completions"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must map"),
        (f'm:\n  api_key: "{KEY}\n', "not valid YAML, at line 3"),
        (b"m: \xff", "not valid YAML"),
        ("other: {}", r"'m' is not in models.yaml \(other\)"),
        (f"m: {KEY}", "expected base_url"),
        (f"m: {{api_key: {KEY}}}", "base_url is missing"),
        (f"m: {{api_key:{KEY}}}", "Extra inputs"),
        (ENTRY + f"  api_keys: {KEY}", "api_keys: Input should be a valid list"),
        (ENTRY + f"  api_key: {KEY} x", "holds a space"),
        (ENTRY + f"  api_key_env: {KEY}", "name of a variable"),
        (ENTRY + "  max_token: 5", "max_token: Extra"),
        (ENTRY + "  prices: {input: 1}", "both input and output"),
        (ENTRY + "  prices: {input: -1, output: .nan}", "prices.input"),
        (ENTRY.replace("completions", "chat"), "api_type: Input should be"),
        (ENTRY.replace("http://", ""), "must be http"),
        (ENTRY.replace("http://", f"http://me:{KEY}@"), "cannot hold a password"),
        pytest.param("#" * (2 << 20), "larger than 1 MB", id="large"),
    ],
)
def test_a_bad_file_is_named_with_its_cause_and_no_key(text, cause):
    with pytest.raises(InputError, match=cause) as raised:
        from_file(text)
    assert "models.yaml" in str(raised.value)
    assert KEY not in str(raised.value)


def test_settings_take_each_apis_names():
    settings = ModelSettings("m", "m", "https://api.openai.com/v1", CHAT, thinking_level="high", max_tokens=9)
    assert [settings.parameters(api) for api in (CHAT, RESPONSES, MESSAGES)] == [
        {"max_completion_tokens": 9, "reasoning_effort": "high"},
        {"max_output_tokens": 9, "reasoning": {"effort": "high"}},
        {"max_tokens": 9, "thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}},
    ]


def test_a_long_prompt_takes_its_own_prices():
    prices = (Prices(1, 2, 3, 4), Prices(10, 20, 30, 40, from_tokens=1000))
    assert cost_of(Tokens(997, 5, 1, 1), prices) == pytest.approx(1014 / 1e6)
    assert cost_of(Tokens(998, 5, 1, 1), prices) == pytest.approx(10150 / 1e6)
    assert cost_of(Tokens(1, 1), ()) is None
