"""The part of a browser that is the trial's: all of a fresh one, and of a shared one only new contexts."""

from dataclasses import dataclass

from clawjury_recorder.cdp import Message, Pipe

# These act on the browser's default context unless they name another.
_TAKES_A_CONTEXT = (
    "Target.createTarget", "Storage.getCookies", "Storage.setCookies", "Storage.clearCookies",
    "Browser.grantPermissions", "Browser.setPermission", "Browser.resetPermissions",
    "Browser.setDownloadBehavior",
)  # fmt: skip


@dataclass(frozen=True)
class Scope:
    context: str = ""  # Stands in for the default context.
    foreign: frozenset[str] = frozenset()

    @classmethod
    async def within(cls, pipe: Pipe) -> "Scope":
        """Its context goes with the connection, and so do its pages."""
        contexts = await pipe.call("Target.getBrowserContexts")
        targets = (await pipe.call("Target.getTargets"))["targetInfos"]
        foreign = {*contexts["browserContextIds"], contexts.get("defaultBrowserContextId")}
        foreign |= {target.get("browserContextId") for target in targets}
        created = await pipe.call("Target.createBrowserContext", {"disposeOnDetach": True})
        scope = cls(created["browserContextId"], frozenset(filter(None, foreign)))
        await pipe.call("Target.createTarget", scope.fill("Target.createTarget", {"url": "about:blank"}))
        return scope

    def has(self, target: Message) -> bool:
        return target.get("browserContextId") not in self.foreign

    def fill(self, method: str, params: Message) -> Message:
        named = str(params.get("browserContextId") or "")
        if self.context and (named in self.foreign or (method in _TAKES_A_CONTEXT and not named)):
            return {**params, "browserContextId": self.context}
        return params
