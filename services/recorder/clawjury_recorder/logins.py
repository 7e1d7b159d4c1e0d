"""Puts a storage state into the browser, before anything is recorded and without asking any site."""

import json

from clawjury.accounts.storage_state import StorageState
from clawjury_recorder.cdp import Message, Pipe
from clawjury_recorder.scope import Scope


async def restore(pipe: Pipe, scope: Scope, state: StorageState) -> None:
    cookies = [
        cookie.model_dump(exclude={"expires"} if cookie.expires < 0 else set()) for cookie in state.cookies
    ]
    if cookies:
        await pipe.call("Storage.setCookies", scope.fill("Storage.setCookies", {"cookies": cookies}))
    if not state.origins:
        return
    tab = await pipe.call("Target.createTarget", scope.fill("Target.createTarget", {"url": "about:blank"}))
    session = (await pipe.call("Target.attachToTarget", {**tab, "flatten": True}))["sessionId"]

    def answer_with_a_blank_page(event: Message) -> None:
        if event["method"] == "Fetch.requestPaused":
            headers = [{"name": "content-type", "value": "text/html"}]
            blank = {
                "requestId": event["params"]["requestId"],
                "responseCode": 200,
                "responseHeaders": headers,
            }
            pipe.send("Fetch.fulfillRequest", {**blank, "body": "IA=="}, session)

    pipe.listeners[session] = answer_with_a_blank_page
    await pipe.call("Fetch.enable", {}, session)
    for origin in state.origins:
        await pipe.call("Page.navigate", {"url": origin.origin}, session)
        items = json.dumps([[item.name, item.value] for item in origin.localStorage])
        await pipe.call(
            "Runtime.evaluate",
            {"expression": f"{items}.forEach(item => localStorage.setItem(...item))"},
            session,
        )
    await pipe.call("Page.navigate", {"url": "about:blank"}, session)
    await pipe.call("Target.closeTarget", tab)
    # Closing is not at once, and the agent must not be handed a tab that is on its way out.
    while tab["targetId"] in (
        target["targetId"] for target in (await pipe.call("Target.getTargets"))["targetInfos"]
    ):
        pass
