"""Starts Chromium in a sandbox whose only ways out are the DevTools pipe and the recorder's proxy."""

import asyncio
import base64
import json
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from cryptography.hazmat.primitives.serialization import Encoding

from clawjury.chromium import Chromium
from clawjury.errors import MachineError
from clawjury.network import read_certificates
from clawjury.sandbox import WORKSPACE, Sandbox, View
from clawjury.v1.recorder_service_pb2 import StartRecording
from clawjury_recorder.cdp import CdpError, Pipe

EXTENSION = {path.name: path.read_bytes() for path in Path(__file__).with_name("extension").iterdir()}
_EXTENSION_FOLDER = "/run/clawjury/extension"
_PROFILE = "/run/clawjury/profile"
# A port for each scheme tells the proxy what a connection is for. WebSockets take Chromium's fallback.
_PROXY_PORTS = {"http": 1080, "https": 1081, "socks": 1082}
_POLICY_FOLDERS = ("/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing")

# A policy outranks every setting that a page or an agent can reach.
_POLICY = {
    # Prefetching and prerendering send requests that the guard is not shown.
    "NetworkPredictionOptions": 2,
    "URLBlocklist": ["chrome://*", "chrome-untrusted://*", "devtools://*"],
    "NewTabPageLocation": "about:blank",
    "DownloadDirectory": f"{WORKSPACE}/downloads",
    "PasswordManagerEnabled": False,
    "AutofillAddressEnabled": False,
    "AutofillCreditCardEnabled": False,
    "SafeBrowsingProtectionLevel": 0,
    "BrowserSignin": 0,
    "TranslateEnabled": False,
}
# With each of these a page can have the browser itself send a request, which the guard is not shown.
_UNGUARDED_FEATURES = (
    "Reporting", "NetworkErrorLogging", "BackgroundFetch",
    "FedCm", "ConversionMeasurement", "SharedStorageAPI", "DeviceBoundSessions", "WebPayments", "Prerender2",
)  # fmt: skip
_NEEDLESS_FEATURES = (
    "WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIReloadButton", "InitialWebUI", "MediaRouter",
    "OptimizationHints", "AutofillServerCommunication", "NetworkTimeServiceQuerying", "LensOverlay",
    "HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable", "PaintHolding", "GlobalMediaControls",
)  # fmt: skip


class Browser(NamedTuple):
    pipe: Pipe
    proxy_listeners: Mapping[str, socket.socket]  # By scheme.


def guards_get(start: StartRecording) -> bool:
    return start.rule.method == "GET"


def plain_flags(chromium: Chromium) -> list[str]:
    """The flags that shape the browser, as opposed to those that record it."""
    major = chromium.version.partition(".")[0]
    return [
        "--headless",
        "--window-size=1920,1080",
        "--screen-info={1920x1080}",
        "--lang=en-US",
        "--user-agent=Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko)"
        f" Chrome/{major}.0.0.0 Safari/537.36",
        "--disable-blink-features=AutomationControlled,BackgroundFetch",
        f"--disable-features={','.join(_UNGUARDED_FEATURES + _NEEDLESS_FEATURES)}",
        "--no-first-run",
        "--no-default-browser-check",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-component-extensions-with-background-pages",
        "--disable-default-apps",
        "--disable-sync",
        "--disable-breakpad",
        "--disable-quic",
        "--disable-popup-blocking",
        "--disable-background-timer-throttling",
        "--disable-renderer-backgrounding",
        "--disable-backgrounding-occluded-windows",
        "--password-store=basic",
        "--mute-audio",
    ]


@asynccontextmanager
async def launch(
    chromium: Chromium, profile: Path, view: View, shared: Mapping[str, Path], start: StartRecording
) -> AsyncIterator[Browser]:
    authorities = [
        base64.b64encode(certificate.public_bytes(Encoding.DER)).decode()
        for pem in start.network.ca_certificates
        for certificate in read_certificates(pem.encode())
    ]
    policy = json.dumps({**_POLICY, "CACertificates": authorities}).encode()
    # The same setting as the policy's, for a build that looks for policies elsewhere.
    (profile / "Default").mkdir()
    (profile / "Default/Preferences").write_text(json.dumps({"net": {"network_prediction_options": 2}}))
    proxies = ";".join(f"{scheme}=socks5://127.0.0.1:{port}" for scheme, port in _PROXY_PORTS.items())
    # HTTP/2 carries GETs that the guard is not shown: an early hint's preload, and a WebSocket's handshake.
    strictness = ["--disable-http2"] * guards_get(start)
    ours, theirs = socket.socketpair()
    with theirs:
        confined = await Sandbox(
            [
                *(str(chromium.program), *plain_flags(chromium), *strictness, "--remote-debugging-pipe"),
                *(f"--user-data-dir={_PROFILE}", f"--load-extension={_EXTENSION_FOLDER}"),
                *(f"--proxy-server={proxies}", "--proxy-bypass-list=<-loopback>", "about:blank"),
            ],
            view,
            environment={"TMPDIR": _PROFILE},
            writable={**shared, _PROFILE: profile},
            files={f"{_EXTENSION_FOLDER}/{name}": content for name, content in EXTENSION.items()}
            | {f"{folder}/policies/managed/clawjury.json": policy for folder in _POLICY_FOLDERS},
            ports=list(_PROXY_PORTS.values()),
            pipe=theirs,
        ).start()
    last_words = asyncio.create_task(_tail(confined.output))
    pipe = Pipe()
    try:
        await asyncio.get_running_loop().create_unix_connection(lambda: pipe, sock=ours)
        yield Browser(pipe, {scheme: confined.listeners[port] for scheme, port in _PROXY_PORTS.items()})
    except CdpError as error:
        confined.kill()
        raise MachineError(f"Chromium did not start: {error}: {await last_words}") from error
    finally:
        confined.kill()
        await confined.close()
        pipe.close()


async def _tail(output: asyncio.StreamReader) -> str:
    tail = b""
    while data := await output.read(65536):
        tail = (tail + data)[-1000:]
    return tail.decode(errors="replace").strip()
