"""Starts a Chromium whose only ways out are the DevTools pipe and the recorder's proxy."""

import asyncio
import base64
import json
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

from cryptography.hazmat.primitives.serialization import Encoding

from clawjury.errors import MachineError
from clawjury.network import read_certificates
from clawjury.sandbox import WORKSPACE
from clawjury.v1.recorder_service_pb2 import StartRecording
from clawjury_recorder.cdp import CdpError, Pipe
from clawjury_recorder.housing import EXTENSION_FOLDER, PROFILE, Housing, Order

# A port for each scheme tells the proxy what a connection is for. WebSockets take Chromium's fallback.
_PROXY_PORTS = {"http": 1080, "https": 1081, "socks": 1082}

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
    wait: Callable[[], Awaitable[int]] | None  # As `Housed.wait`.


def guards_get(start: StartRecording) -> bool:
    return start.rule.method == "GET"


def plain_flags(version: str) -> list[str]:
    """The flags that shape the browser, as opposed to those that record it."""
    major = version.partition(".")[0]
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
async def launch(housing: Housing, start: StartRecording) -> AsyncIterator[Browser]:
    authorities = [
        base64.b64encode(certificate.public_bytes(Encoding.DER)).decode()
        for pem in start.network.ca_certificates
        for certificate in read_certificates(pem.encode())
    ]
    policy = json.dumps({**_POLICY, "CACertificates": authorities}).encode()
    # The same setting as the policy's, for a build that looks for policies elsewhere.
    preferences = json.dumps({"net": {"network_prediction_options": 2}}).encode()
    proxies = ";".join(f"{scheme}=socks5://127.0.0.1:{port}" for scheme, port in _PROXY_PORTS.items())
    # HTTP/2 carries GETs that the guard is not shown: an early hint's preload, and a WebSocket's handshake.
    strictness = ["--disable-http2"] * guards_get(start)
    flags = [
        *(*plain_flags(await housing.version()), *strictness, "--remote-debugging-pipe"),
        *(f"--user-data-dir={PROFILE}", f"--load-extension={EXTENSION_FOLDER}"),
        *(f"--proxy-server={proxies}", "--proxy-bypass-list=<-loopback>", "about:blank"),
    ]
    pipe, (ours, theirs) = Pipe(), socket.socketpair()
    try:
        async with housing.running(
            Order(flags, policy, preferences, list(_PROXY_PORTS.values()), theirs)
        ) as housed:
            theirs.close()
            last_words = asyncio.create_task(_tail(housed.output))
            await asyncio.get_running_loop().create_unix_connection(lambda: pipe, sock=ours)
            listeners = {scheme: housed.listeners[port] for scheme, port in _PROXY_PORTS.items()}
            yield Browser(pipe, listeners, housed.wait)
    except CdpError as error:
        raise MachineError(f"Chromium did not start: {error}: {await last_words}") from error
    finally:
        theirs.close()
        pipe.close()


async def _tail(output: asyncio.StreamReader) -> str:
    tail = b""
    while data := await output.read(65536):
        tail = (tail + data)[-1000:]
    return tail.decode(errors="replace").strip()
