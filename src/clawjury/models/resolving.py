"""From a model's name to its settings. No message here quotes a value, since any might be a key."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from clawjury import yaml_file
from clawjury.errors import InputError
from clawjury.models.listed import look_up
from clawjury.models.prices import Prices
from clawjury.models.settings import CHAT, MESSAGES, ModelSettings

_GOOGLE = "google-generative-ai"


class Provider(NamedTuple):
    base_url: str
    key_variable: str
    api_type: str = CHAT
    url_variable: str = ""


PROVIDERS = {
    "anthropic": Provider("https://api.anthropic.com", "ANTHROPIC_API_KEY", MESSAGES, "ANTHROPIC_BASE_URL"),
    "cerebras": Provider("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "deepseek": Provider("https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "fireworks": Provider("https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    "gemini": Provider("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "groq": Provider("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "mistral": Provider("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "moonshot": Provider("https://api.moonshot.ai/v1", "MOONSHOT_API_KEY"),
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY", CHAT, "OPENAI_BASE_URL"),
    "openrouter": Provider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "together": Provider("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "xai": Provider("https://api.x.ai/v1", "XAI_API_KEY"),
}

_Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Count = Annotated[int, Field(gt=0, lt=2**31)]
_Level = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max", "adaptive"]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_max_length=8192)

    model: str | None = None
    base_url: str | None = None
    api_type: (
        Literal["openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai"] | None
    ) = None
    api_key: str | None = None
    api_keys: list[str] | None = None
    api_key_env: str | None = None
    # YAML reads a bare `off` as false.
    thinking_level: Annotated[_Level | None, BeforeValidator(lambda v: "off" if v is False else v)] = None
    temperature: _Rate | None = None
    max_tokens: _Count | None = None
    context_window: _Count | None = None
    prices: dict[Literal["input", "output", "cached", "cache_write"], _Rate] | None = None


def resolve(name: str, models_file: Path | None = None) -> ModelSettings:
    """The settings of an entry in `models_file`, or else of `provider/model`.

    Raises:
        InputError: the name is neither, the entry is malformed, or there is no key.
    """
    return resolve_among(name, read_entries(models_file) if models_file else {}, models_file)


def resolve_among(name: str, entries: dict[str, Any], source: Path | str | None) -> ModelSettings:
    """As `resolve`, with entries that were read from `source`."""
    prefix, _, rest = name.partition("/")
    provider = PROVIDERS.get(prefix) if rest else None
    if name not in entries and not provider:
        listed = f"in {source} ({', '.join(entries) or 'empty'})" if source else "in a --models file"
        raise InputError(
            f"the model {name!r} is not {listed}, nor PROVIDER/MODEL with one of {', '.join(PROVIDERS)}"
        )
    try:
        entry = _Entry.model_validate(entries.get(name) or {})
        # The user's usual key goes to its own provider only, never to an address that a file names.
        if provider and not entry.base_url:
            entry = _with_defaults(entry, provider, rest)
        return _settings(name, entry)
    except ValidationError as error:
        first = error.errors()[0]
        # A key that was mistyped into a field's name is not repeated.
        place = ".".join(
            str(part) if re.fullmatch(r"[a-z_]{1,20}|\d", str(part)) else "?" for part in first["loc"]
        )
        cause = f"{place}: {first['msg']}" if place else "expected base_url, api_type and api_key below it"
    except InputError as error:
        cause = str(error)
    raise InputError(f"{f'{source}: ' if name in entries else ''}model {name!r}: {cause}")


def read_entries(path: Path) -> dict[str, Any]:
    entries = yaml_file.read(path)
    if not isinstance(entries, dict):
        raise InputError(f"{path} must map each model's name to its settings")
    return {str(name): entry for name, entry in entries.items()}


def _with_defaults(entry: _Entry, provider: Provider, model_id: str) -> _Entry:
    own_url = os.environ.get(provider.url_variable)
    defaults = {"model": model_id, "base_url": own_url or provider.base_url, "api_type": provider.api_type}
    # A server of the user's own may need no key.
    if not (entry.api_key or entry.api_keys) and (os.environ.get(provider.key_variable) or not own_url):
        defaults["api_key_env"] = provider.key_variable
    return _Entry.model_validate(defaults | entry.model_dump(exclude_none=True))


def _settings(name: str, entry: _Entry) -> ModelSettings:
    if not entry.base_url or not entry.api_type:
        raise InputError(f"{'api_type' if entry.base_url else 'base_url'} is missing")
    base_url, api_type = _checked_url(entry.base_url), str(entry.api_type)
    if api_type == _GOOGLE:
        base_url, api_type = re.sub(r"(/v1(beta)?(/openai)?)?$", "/v1beta/openai", base_url, count=1), CHAT
    model_id = entry.model or name
    listing = look_up(model_id, base_url)
    return ModelSettings(
        name=name,
        model_id=model_id,
        base_url=base_url,
        api_type=api_type,
        keys=_keys(entry),
        thinking_level=entry.thinking_level,
        temperature=entry.temperature,
        max_tokens=entry.max_tokens,
        context_window=entry.context_window or listing.context_window,
        prices=_prices({str(kind): rate for kind, rate in (entry.prices or {}).items()}, listing.prices),
    )


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise InputError("the base URL must be http://HOST or https://HOST, with a port and a path if needed")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError("the base URL is recorded with the job, so it cannot hold a password or a query")
    return parts.geturl().rstrip("/")


def _keys(entry: _Entry) -> tuple[str, ...]:
    given = [entry.api_key or "", *(entry.api_keys or [])]
    if variable := entry.api_key_env:
        if not re.fullmatch(r"[A-Z][A-Z0-9_]*", variable):
            raise InputError("api_key_env must be the name of a variable, in capitals")
        if not os.environ.get(variable, "").strip():
            raise InputError(f"set {variable} to the provider's key")
        given.append(os.environ[variable])
    keys = tuple(dict.fromkeys(filter(None, map(str.strip, given))))
    if not all(re.fullmatch(r"[!-~]{1,4096}", key) for key in keys):
        raise InputError("a key holds a space or a character that is not ASCII, or is too long")
    return keys


def _prices(rates: dict[str, float], listed: tuple[Prices, ...]) -> tuple[Prices, ...]:
    if listed:
        return tuple(replace(tier, **dict[str, Any](rates)) for tier in listed)
    if rates and not {"input", "output"} <= rates.keys():
        raise InputError("prices needs both input and output, since none are listed for this model")
    return (Prices.of(rates),) if rates else ()
