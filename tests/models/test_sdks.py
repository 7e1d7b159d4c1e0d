"""The official SDKs, through the gateway."""

import json

import anthropic
import openai
import pytest

from clawjury.models import CHAT, MESSAGES, RESPONSES, Tokens
from tests.support.gateway import APIS, request_for, serving
from tests.support.model import Call
from tests.support.model_replies import Usage


async def ask(trial, api, stream):
    """The reply's text and its call's arguments, as the SDK puts them together."""
    request, url, token = request_for(api), trial.served.url, trial.calls.token
    if api == CHAT:
        request["tools"][0]["function"]["strict"] = True
    maker = anthropic.AsyncAnthropic if api == MESSAGES else openai.AsyncOpenAI
    async with maker(base_url=url if api == MESSAGES else f"{url}/v1", api_key=token) as client:
        assert [model.id async for model in client.models.list()] == ["real"]
        endpoint = (
            client.messages
            if api == MESSAGES
            else client.chat.completions
            if api == CHAT
            else client.responses
        )
        if stream:
            async with endpoint.stream(**request) as events:
                whole = {CHAT: "completion", RESPONSES: "response", MESSAGES: "message"}[api]
                reply = await getattr(events, f"get_final_{whole}")()
        else:
            reply = await endpoint.create(**request)
    if api == CHAT:
        message = reply.choices[0].message
        return message.content, json.loads(message.tool_calls[0].function.arguments)
    if api == RESPONSES:
        return reply.output_text, json.loads(reply.output[1].arguments)
    return reply.content[0].text, reply.content[1].input


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stream", [False, True])
async def test_an_sdk_works_until_the_trial_ends(model, api, stream):
    model.steps, model.usage = [["Voilà.", Call("write", {"path": "a"})]], Usage(1, 2, 3)
    async with serving(model) as served:
        async with served.trial() as trial:
            assert await ask(trial, api, stream) == ("Voilà.", {"path": "a"})
        with pytest.raises(
            (openai.AuthenticationError, anthropic.AuthenticationError), match="running trial"
        ):
            await ask(trial, api, stream)
    assert trial.calls.usage.tokens == Tokens(1, 2, 3)
