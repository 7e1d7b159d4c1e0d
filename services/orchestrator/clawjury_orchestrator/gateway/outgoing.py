"""The few changes that a request undergoes on its way to the provider."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from clawjury.models import CHAT, ModelSettings, Tokens, cost_of
from clawjury_orchestrator.gateway import incoming
from clawjury_orchestrator.gateway.apis.base import Api, Json, count, mapping, mappings, string

# For a request that sets no limit on its reply.
ASSUMED_OUTPUT_TOKENS = 32_768
# Each picks another model or another price, reaches the internet, or runs where no usage is reported.
_DROPPED_FIELDS = (
    "models", "route", "fallbacks", "preset", "service_tier", "speed",
    "plugins", "web_search_options", "search_parameters", "mcp_servers", "background",
)  # fmt: skip
# The provider runs these itself: they would be a way out of the sandbox, and are billed apart from tokens.
_HOSTED_TOOL = re.compile(
    r"web_search|web_fetch|x_search|browser_search|file_search|code_interpreter|code_execution"
    r"|image_generation|advisor|mcp|openrouter:"
)
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_PASSED_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta", "user-agent")


@dataclass(frozen=True)
class Outgoing:
    api: type[Api]
    body: Json
    data: bytes
    headers: dict[str, str]
    imposed: list[str]  # The fields that the job's settings fixed.
    hides_usage: bool  # The gateway asked for a stream's usage, and the agent did not.

    def ceiling_usd(self, settings: ModelSettings) -> float:
        """The most that the call should cost. No token is shorter than a byte."""
        prompt = min(len(self.data), settings.context_window or len(self.data))
        limit = max(count(self.body.get(name)) for name in _OUTPUT_LIMITS) or ASSUMED_OUTPUT_TOKENS
        output = limit * max(1, count(self.body.get("n")))
        cases = Tokens(input=prompt, output=output), Tokens(cache_write=prompt, output=output)
        return max(cost_of(tokens, settings.prices) or 0.0 for tokens in cases)


def prepare(
    api: type[Api], request: incoming.Incoming, headers: Mapping[str, str], settings: ModelSettings
) -> Outgoing:
    dropped = _DROPPED_FIELDS + (_OUTPUT_LIMITS if settings.max_tokens else ())
    body = {name: value for name, value in request.body.items() if name not in dropped}
    body["model"] = settings.model_id
    imposed = settings.parameters(api.name)
    for name, value in imposed.items():
        body[name] = mapping(body.get(name)) | value if name in ("reasoning", "output_config") else value
    if any(map(_is_hosted, tools := mappings(body.get("tools")))):
        body["tools"] = [tool for tool in tools if not _is_hosted(tool)]
        if not body["tools"]:
            del body["tools"]
            body.pop("tool_choice", None)
    options = mapping(body.get("stream_options"))
    hides_usage = api.name == CHAT and bool(body.get("stream")) and not options.get("include_usage")
    if hides_usage:
        body["stream_options"] = options | {"include_usage": True}
    passed = {name: headers[name] for name in _PASSED_HEADERS if name in headers and headers[name].isascii()}
    data = incoming.write(body, request.verbatim)
    return Outgoing(
        api, body, data, passed | {"content-type": "application/json"}, list(imposed), hides_usage
    )


def _is_hosted(tool: Json) -> bool:
    in_container = string(mapping(tool.get("environment")).get("type")).startswith("container")
    return in_container or bool(_HOSTED_TOOL.match(string(tool.get("type"))))
