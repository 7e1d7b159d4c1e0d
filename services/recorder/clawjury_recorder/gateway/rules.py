"""Which commands and targets an agent may use. What is not listed is refused."""

import re

from clawjury_recorder.cdp import Message
from clawjury_recorder.courier import files_in

# These act only inside a page, whose every request is guarded.
_OPEN_DOMAINS = {
    "Accessibility", "Animation", "Audits", "Autofill", "CSS", "CacheStorage", "Console", "DOM",
    "DOMDebugger", "DOMSnapshot", "DOMStorage", "Debugger", "DeviceOrientation", "Emulation", "HeapProfiler",
    "IO", "IndexedDB", "Input", "Inspector", "LayerTree", "Log", "Media", "Overlay", "Performance",
    "PerformanceTimeline", "Profiler", "Runtime", "Schema", "WebAudio", "WebAuthn", "WebMCP",
}  # fmt: skip
_OPEN_COMMANDS = {
    "Browser": """cancelDownload getVersion getWindowBounds getWindowForTarget grantPermissions
        resetPermissions setContentsSize setDownloadBehavior setPermission setWindowBounds""",
    "DeviceAccess": "cancelPrompt disable enable",
    "Fetch": """continueRequest continueResponse continueWithAuth disable enable failRequest fulfillRequest
        getResponseBody takeResponseBodyAsStream""",
    "Network": """clearBrowserCache clearBrowserCookies deleteCookies disable emulateNetworkConditions
        emulateNetworkConditionsByRule enable getAllCookies getCertificate getCookies getRequestPostData
        getResponseBody overrideNetworkState searchInResponseBody setAttachDebugStack setBlockedURLs
        setBypassServiceWorker setCacheDisabled setCookie setCookies setExtraHTTPHeaders setUserAgentOverride
        streamResourceContent""",
    "Page": """addScriptToEvaluateOnLoad addScriptToEvaluateOnNewDocument bringToFront captureScreenshot
        captureSnapshot close createIsolatedWorld disable enable getAnnotatedPageContent getFrameTree
        getLayoutMetrics getNavigationHistory getResourceContent getResourceTree handleJavaScriptDialog
        navigate navigateToHistoryEntry printToPDF reload removeScriptToEvaluateOnLoad
        removeScriptToEvaluateOnNewDocument resetNavigationHistory screencastFrameAck searchInResource
        setAdBlockingEnabled setBypassCSP setDocumentContent setDownloadBehavior setFontFamilies setFontSizes
        setInterceptFileChooserDialog setLifecycleEventsEnabled setWebLifecycleState startScreencast
        stopLoading stopScreencast""",
    "Security": "disable enable setIgnoreCertificateErrors",
    "ServiceWorker": "disable enable stopAllWorkers stopWorker unregister",
    "Storage": """clearCookies clearDataForOrigin clearDataForStorageKey getCookies getStorageKey
        getStorageKeyForFrame getUsageAndQuota setCookies""",
    "Target": """activateTarget attachToBrowserTarget attachToTarget closeTarget createBrowserContext
        createTarget detachFromTarget disposeBrowserContext getBrowserContexts getTargetInfo getTargets
        setAutoAttach setDiscoverTargets""",
}
_OPEN = {f"{domain}.{name}" for domain, names in _OPEN_COMMANDS.items() for name in names.split()}
_OPEN_TARGETS = ("browser", "tab", "page", "iframe", "worker", "shared_worker", "service_worker", "worklet")
# Chromium's own pages can change its settings or crash it, and `about:` is another name for them.
_WEB_URL = re.compile(r"$|(https?|file|data|blob):|about:(blank|srcdoc)($|[?#])", re.IGNORECASE)
_PRIVILEGED_URL = re.compile(r"(chrome|chrome-extension|chrome-untrusted|devtools):")


class Refused(Exception):
    """Why a command is not passed on, for the agent."""


def is_open(target: Message) -> bool:
    is_privileged = target["type"] not in ("tab", "page") and _PRIVILEGED_URL.match(target["url"])
    return target["type"] in _OPEN_TARGETS and not is_privileged


def check(method: str, params: Message, *, on_browser: bool) -> None:
    domain = method.partition(".")[0]
    if method not in _OPEN and domain not in _OPEN_DOMAINS:
        raise Refused(f"clawjury does not allow {method}")
    # The browser's own handlers may come after the guard's, and could rewrite what it has passed.
    if on_browser and domain == "Fetch" and method != "Fetch.disable":
        raise Refused(f"clawjury allows {method} on a page's session, not on the browser's")
    if method in ("Page.navigate", "Target.createTarget") and not _WEB_URL.match(str(params.get("url", ""))):
        raise Refused("clawjury allows only http, https, file, data, blob and about:blank URLs")
    if method == "Target.createBrowserContext" and any(
        params[name] for name in params if name != "disposeOnDetach"
    ):
        raise Refused("clawjury does not allow a context its own proxy or network access")
    is_attaching = method == "Target.attachToTarget" or (
        method == "Target.setAutoAttach" and params.get("autoAttach")
    )
    if is_attaching and params.get("flatten") is not True:
        raise Refused(f"clawjury allows {method} only with flatten: true")


def check_hosted(method: str, params: Message) -> None:
    """A hosted browser's files are not the sandbox's."""
    is_file_url = str(params.get("url", "")).lower().startswith("file:")
    if is_file_url or files_in(params):
        raise Refused(f"clawjury does not allow {method} the files of a hosted browser's machine")
