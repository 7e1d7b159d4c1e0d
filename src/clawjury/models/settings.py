"""One model at one provider, and how a request to it is addressed."""

import math
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from clawjury.errors import InputError
from clawjury.models.prices import Prices

CHAT, RESPONSES, MESSAGES = "openai-completions", "openai-responses", "anthropic-messages"
PATHS = {CHAT: "/chat/completions", RESPONSES: "/responses", MESSAGES: "/messages"}
_ANTHROPIC_VERSION = "2023-06-01"


@dataclass(frozen=True)
class ModelSettings:
    name: str  # As the user gave it.
    model_id: str  # As the provider knows it.
    base_url: str
    api_type: str  # The one that an agent with a choice should speak.
    keys: tuple[str, ...] = field(default=(), repr=False)
    thinking_level: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    context_window: int | None = None
    prices: tuple[Prices, ...] = ()  # By the prompt's length. Empty if unknown.

    def url(self, api: str) -> str:
        # By custom a base URL for Anthropic's API leaves out the version, and one for OpenAI's includes it.
        has_version = api != MESSAGES and self.api_type != MESSAGES
        return (self.base_url if has_version else self.base_url.removesuffix("/v1") + "/v1") + PATHS[api]

    def headers(self, api: str, key: str) -> dict[str, str]:
        if api == MESSAGES:
            return {"anthropic-version": _ANTHROPIC_VERSION} | ({"x-api-key": key} if key else {})
        return {"authorization": f"Bearer {key}"} if key else {}

    def parameters(self, api: str) -> dict[str, Any]:
        """The fields of a request that these settings fix, but for the model."""
        limit = "max_output_tokens" if api == RESPONSES else "max_tokens"
        # OpenAI's reasoning models refuse the older name, and many other servers ignore the newer.
        if api == CHAT and (urlsplit(self.base_url).hostname or "").endswith((".openai.com", ".azure.com")):
            limit = "max_completion_tokens"
        given = {"temperature": self.temperature, limit: self.max_tokens}
        return {name: value for name, value in given.items() if value is not None} | self._thinking(api)

    def _thinking(self, api: str) -> dict[str, Any]:
        level = self.thinking_level
        if level and api == MESSAGES:
            thinking = {"thinking": {"type": "disabled" if level == "off" else "adaptive"}}
            effort = {"output_config": {"effort": "low" if level == "minimal" else level}}
            return thinking if level in ("off", "adaptive") else thinking | effort
        if level in (None, "adaptive"):
            return {}
        level = "none" if level == "off" else level
        return {"reasoning_effort": level} if api == CHAT else {"reasoning": {"effort": level}}


def check_budgets(settings: ModelSettings, *budgets_usd: float | None) -> None:
    for budget in budgets_usd:
        if budget is not None and not 0 < budget < math.inf:
            raise InputError(f"a budget must be above 0 dollars, not {budget:g}")
        if budget is not None and not settings.prices:
            raise InputError(
                f"a budget needs the prices of {settings.name!r}, and none are listed: in its entry in the "
                "--models file, add `prices: {input: ..., output: ...}`, in dollars per million tokens"
            )
