"""One trial in one browser, from its start to the last of its evidence."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial

from clawjury import telemetry
from clawjury.accounts import storage_state
from clawjury.errors import LimitExceeded, MachineError
from clawjury.v1 import recorder_service_pb2 as pb
from clawjury.v1.trial_pb2 import Cause, Check
from clawjury_recorder import browser, hosted, initiators, logins
from clawjury_recorder.cdp import MAX_MESSAGE_BYTES, CdpError
from clawjury_recorder.courier import Courier
from clawjury_recorder.evidence import Evidence
from clawjury_recorder.gateway import Gateway
from clawjury_recorder.gateway.client import Access
from clawjury_recorder.guard import Guard, InterceptorError
from clawjury_recorder.housing import Beside, Housing
from clawjury_recorder.local_sites import LocalSites
from clawjury_recorder.proxy import Proxy
from clawjury_recorder.reachability import Reachability
from clawjury_recorder.routes import Routes
from clawjury_recorder.scope import Scope
from clawjury_recorder.screen import Screen
from clawjury_recorder.targets import Targets
from clawjury_recorder.traffic import Traffic

START_SECONDS = 60
# A page may send the final request a little after the agent's last click and exit.
QUIET_SECONDS = 2
SETTLE_SECONDS = 10
_DYING_SECONDS = 3
_HUNG_SECONDS = 20
_GET_CAVEAT = "The rule guards a GET, so the browser used neither HTTP/2 nor service workers for its pages."


@dataclass(frozen=True)
class Site:
    """Where a recorder stands: its neighbours and its browser."""

    interceptor: str
    cdp_address: str
    housing: Housing
    detour: str | None  # An HTTP proxy to the hosts that a job names, if they cannot be reached from here.


class Recording:
    def __init__(self, start: pb.StartRecording, site: Site) -> None:
        self._start, self._site = start, site
        self.evidence = Evidence(start.secrets, start.credentials)
        self.courier = Courier(self.evidence) if isinstance(site.housing, Beside) else None
        self._local = LocalSites(start)
        self._local.mailbox.on_failure = partial(self._halt, Cause.CAUSE_PLATFORM_FAILED)
        self._initiators = initiators.Initiators(start.rule.method)
        self._findings: list[Check] = []
        self._reachability = Reachability(start.sites, start.instruction)
        self._routes = Routes(start.network, self._local, site.detour)
        self._proxy = Proxy(self._routes, self._reachability, checks_sockets=browser.guards_get(start))
        self._guard = Guard(start, self.evidence, self._proxy, self._halt)
        self._screen = Screen(self.evidence)
        self._guard.on_request = self._screen.on_request
        self._halted = asyncio.Event()
        self._wait_for_browser: Callable[[], Awaitable[int]] | None = None
        self._inquest: asyncio.Task[None] | None = None
        if start.browser_url:
            self.evidence.caveats.add(hosted.CAVEAT)
        elif browser.guards_get(start):
            self.evidence.caveats.add(_GET_CAVEAT)

    async def run(self, told_to_stop: Callable[[], Awaitable[pb.StopRecording]]) -> None:
        connected = False
        try:
            with telemetry.span("record", self._start.traceparent) as span:
                try:
                    connected = await self._record(told_to_stop)
                except InterceptorError as error:
                    self._halt(Cause.CAUSE_INTERCEPTOR_FAILED, str(error))
                except (MachineError, CdpError, TimeoutError) as error:
                    self._halt(Cause.CAUSE_BROWSER_FAILED, str(error) or "Chromium did not start in time")
                routes = None if self._start.browser_url or self._halted.is_set() else self._routes
                if obstacle := await self._reachability.obstacle(routes):
                    self._halt(Cause.CAUSE_NETWORK_UNREACHABLE, obstacle)
                self.evidence.flush()
                await self._screen.finish()
        finally:
            self._screen.close()
            spans = telemetry.take_spans(span)
        self.evidence.add(telemetry.SPANS, spans)
        done = pb.RecorderDone(
            agent_connected=connected, caveats=sorted(self.evidence.caveats), findings=self._findings
        )
        self.evidence.events.put_nowait(pb.RecordResponse(done=done))

    async def _record(self, told_to_stop: Callable[[], Awaitable[pb.StopRecording]]) -> bool:
        """Returns whether an agent connected."""
        async with AsyncExitStack() as opened:
            async with asyncio.timeout(START_SECONDS):
                await opened.enter_async_context(self._guard.connected(self._site.interceptor))
                with telemetry.span("start browser"):
                    access = await self._open_browser(opened)
                    version = (await access.pipe.call("Browser.getVersion"))["product"]
                gateway = Gateway(access, self._start.token)
                await opened.enter_async_context(gateway.serving(self._site.cdp_address))
            access.pipe.on_close = self._on_browser_lost
            self.evidence.events.put_nowait(
                pb.RecordResponse(ready=pb.RecorderReady(browser_version=version))
            )
            try:
                if (await told_to_stop()).settle and gateway.had_client:
                    await self._settle()
                self._proxy.close()
                await self._check_pulse(access)
                await self._guard.finish()
                await self._screen.catch_up()
                await self._name_initiator()
            finally:
                access.pipe.on_close = None
                self._guard.block_all()
            if self._inquest:
                await self._inquest
            return gateway.had_client

    async def _open_browser(self, opened: AsyncExitStack) -> Access:
        start, listeners = self._start, None
        if start.browser_url:
            pipe = await opened.enter_async_context(hosted.connect(start.browser_url))
        else:
            launching = browser.launch(self._site.housing, start)
            pipe, listeners, self._wait_for_browser = await opened.enter_async_context(launching)
        pipe.on_oversized = self._on_oversized
        scope = await Scope.within(pipe) if start.shared_browser else Scope()
        traffic = Traffic(
            pipe,
            self.evidence,
            self._guard,
            self._reachability,
            self._initiators,
            guards_get=browser.guards_get(start),
        )
        if listeners:
            # Left in reverse: the proxy closes before Chromium is killed, and the pipe after.
            await opened.enter_async_context(self._proxy.serving(listeners, traffic.watch_sockets))
        else:
            await traffic.watch_sockets()
            opened.push_async_callback(hosted.close_pages, pipe, scope)
        await logins.restore(pipe, scope, storage_state.parse(start.storage_state))
        await self._guard.attach(pipe, None if listeners else self._local)
        await Targets(
            pipe, self.evidence, self._screen, traffic, scope, self._initiators.on_action, self.courier
        ).attach()
        return Access(
            pipe, scope, not listeners, self._screen.follow, self._initiators.on_agent_command, self.courier
        )

    async def _check_pulse(self, access: Access) -> None:
        """A browser that hangs makes its agent look idle or slow. No page can hold up this call."""
        if self._halted.is_set() or self._inquest:
            return
        try:
            await asyncio.wait_for(access.pipe.call("Browser.getVersion"), _HUNG_SECONDS)
        except TimeoutError:
            self._halt(Cause.CAUSE_BROWSER_FAILED, f"Chromium gave no answer in {_HUNG_SECONDS} s")
        except CdpError:
            pass  # It has died, and the inquest says why.

    async def _name_initiator(self) -> None:
        if self._guard.matched is not None:
            initiator = await self._initiators.of(self._guard.matched)
            self.evidence.add(
                initiators.FILE, json.dumps(self.evidence.masker.value(initiator), indent=2).encode()
            )
            self._findings.append(initiators.finding(initiator))

    async def _settle(self) -> None:
        loop = asyncio.get_running_loop()
        began = loop.time()

        def time_left() -> float:
            quiet_at = max(began, self.evidence.last_logged) + QUIET_SECONDS
            return min(quiet_at, began + SETTLE_SECONDS) - loop.time()

        halted = asyncio.ensure_future(self._halted.wait())
        while time_left() > 0 and not halted.done():
            await asyncio.wait([halted], timeout=time_left())
        halted.cancel()

    def _on_oversized(self, method: str) -> None:
        size = f"more than {MAX_MESSAGE_BYTES >> 20} MB"
        if method == "Fetch.requestPaused" and self._start.HasField("rule"):
            self._halt(
                Cause.CAUSE_REQUEST_UNDECIDED, f"blocked a request that the browser reported in {size}"
            )
        else:
            self.evidence.caveats.add(f"A message of the browser was skipped, since it took {size}.")

    def _on_browser_lost(self, detail: str) -> None:
        self._proxy.close()
        self._guard.block_all()
        self._inquest = self._inquest or asyncio.create_task(self._find_cause(detail))

    async def _find_cause(self, detail: str) -> None:
        """A browser that the agent drove past a limit ends the trial as the agent's own excess would."""
        try:
            if self._wait_for_browser:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wait_for_browser(), _DYING_SECONDS)
        except LimitExceeded as error:
            self._halt(Cause.CAUSE_AGENT_EXITED, f"its browser was killed: {error}")
        else:
            self._halt(Cause.CAUSE_BROWSER_FAILED, detail)

    def _halt(self, cause: Cause.ValueType, detail: str) -> None:
        """The first cause stands, and nothing more leaves the browser."""
        if not self._halted.is_set():
            self._halted.set()
            self._proxy.close()
            self._guard.block_all()
            halt = pb.Halt(cause=cause, detail=self.evidence.masker.url(detail))
            self.evidence.events.put_nowait(pb.RecordResponse(halt=halt))
