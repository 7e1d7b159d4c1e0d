"""Calls that clawjury itself makes to a model: the judge's, and the probe of `--dry-run`."""

import asyncio
import json
from dataclasses import dataclass, field, replace
from typing import Any, Self

import aiohttp

from clawjury.agents.basic.dialects import DIALECTS, Json, Turn
from clawjury.agents.basic.tools import Toolbox
from clawjury.errors import ModelError
from clawjury.models.blame import Blame, blame
from clawjury.models.provider import RETRIES, Provider, pause_before, retry_after
from clawjury.models.settings import ModelSettings

_FIRST_PAUSE_SECONDS = 0.5
_PROBE_TOKENS = 16  # The least that the Responses API takes.


class Unusable(Exception):
    """A reply that is no answer. Asking again may help."""


@dataclass
class Question:
    """One conversation, for the record."""

    name: str
    request: Json = field(default_factory=dict)  # The last, which holds the earlier ones.
    replies: list[Json] = field(default_factory=list)  # Every one, as it came, but for keys.


class Caller:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.questions: list[Question] = []
        self._provider, self._dialect = Provider(settings), DIALECTS[settings.api_type]
        self._key_number = 0
        # Providers refuse a temperature together with reasoning.
        self._defaults = {"temperature": 0} if settings.thinking_level in (None, "off") else {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._provider.close()

    def begin(self, name: str) -> None:
        """The turns that follow are recorded under this name."""
        self.questions.append(Question(name))

    async def turn(self, system: str, task: str, turns: list[Turn], toolbox: Toolbox) -> Turn:
        """Raises ModelError if the provider fails, and Unusable for a reply that is cut off or malformed."""
        text = await self._post(self._dialect.request(system, task, turns, toolbox))
        try:
            reply = json.loads(text)
            if _is_cut_off(reply):
                raise Unusable("the reply was cut off; the model may need a higher max_tokens")
            return self._dialect.turn(reply)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise Unusable(f"the reply is not one of {self.settings.api_type}") from error

    def transcript(self) -> bytes:
        model = {name: getattr(self.settings, name) for name in ("name", "model_id", "base_url", "api_type")}
        questions = [vars(question) for question in self.questions]
        return json.dumps({"model": model, "questions": questions}, indent=2).encode() + b"\n"

    async def _post(self, conversation: Json) -> str:
        if not conversation["tools"]:
            del conversation["tools"]  # OpenAI refuses an empty list.
        retries, spare_keys = 0, len(self._provider.keys) - 1
        while True:
            status, text, wait = await self._try(conversation)
            if status == 200:
                return text
            whose = blame(status, text, (), has_worked=False) if status else Blame.OUTAGE
            self._key_number += whose is Blame.KEY or status == 429
            if status == 400 and "temperature" in text and self._defaults:
                self._defaults = {}  # Some models take only their own.
            elif whose is Blame.KEY and spare_keys:
                spare_keys -= 1
            elif whose is Blame.OUTAGE and retries < RETRIES:
                await asyncio.sleep(pause_before(retries, _FIRST_PAUSE_SECONDS, wait))
                retries += 1
            else:
                outcome = f"answered {status}" if status else "could not be reached"
                raise ModelError(f"{self.settings.name} {outcome}: {' '.join(text.split())[:300]}")

    async def _try(self, conversation: Json) -> tuple[int, str, float | None]:
        """The status, 0 if there was no reply; the text; and the pause that the provider asks for."""
        api, question, provider = self.settings.api_type, self.questions[-1], self._provider
        fixed = self._defaults | self.settings.parameters(api)
        question.request = {"model": self.settings.model_id, **conversation, **fixed}
        data, headers = json.dumps(question.request).encode(), {"content-type": "application/json"}
        try:
            async with provider.post(api, data, headers, {}, self._key_number) as reply:
                status, body, wait = reply.status, await reply.read(), retry_after(reply)
        except (aiohttp.ClientError, TimeoutError) as error:
            status, body, wait = 0, f"{type(error).__name__}: {error}".encode(errors="replace"), None
        mask = provider.masker.data if status == 200 else provider.mask_error
        text = mask(body).decode(errors="replace")
        question.replies.append({"status": status, "body": text})
        return status, text, wait


def _is_cut_off(reply: Any) -> bool:
    endings = [reply.get("stop_reason"), reply.get("status")]
    endings += [choice.get("finish_reason") for choice in reply.get("choices", [])]
    return any(ending in ("length", "max_tokens", "incomplete") for ending in endings)


async def probe(settings: ModelSettings) -> None:
    """Spend a few tokens on each key. Raises ModelError unless the provider takes every call."""
    for number, key in enumerate(settings.keys or ("",), 1):
        name = settings.name + f" (key {number})" * (len(settings.keys) > 1)
        async with Caller(replace(settings, name=name, keys=(key,), max_tokens=_PROBE_TOKENS)) as caller:
            caller.begin("probe")
            await caller._post(caller._dialect.request("Be brief.", "Say OK.", [], Toolbox()))
