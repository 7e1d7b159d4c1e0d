"""Boxes on a Kubernetes cluster, which schedules them. The caller dials each Pod, and no Pod dials back."""

import asyncio
import json
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import datetime
from functools import partial
from itertools import count
from typing import Any

import httpx
import kr8s
from kr8s.asyncio.objects import Pod

from clawjury import rpc
from clawjury.containers import pods
from clawjury.containers.box import Box
from clawjury.containers.plan import AGENT, BOX_LABEL, PYTHON, Engine, Plan, Started
from clawjury.containers.settings import Settings
from clawjury.errors import BoxLost, MachineError
from clawjury.network import Host

Resource = dict[str, Any]
_API_SECONDS = 30
_TRIES = 5
_QUOTA_SECONDS = 5
_PROBE_HOLDS_SECONDS = 3600
_BLOCKED = 7
_DIAL = (
    "import socket, sys\ntry: socket.create_connection((sys.argv[1], int(sys.argv[2])), 3)\n"
    f"except OSError: sys.exit({_BLOCKED})"
)
# A failed pull is tried again, and may pass; these do not.
_HOPELESS = (
    "ErrImageNeverPull",
    "InvalidImageName",
    "ImagePullBackOff",
    "CreateContainerConfigError",
    "CrashLoopBackOff",
)
_API_FAULTS = (kr8s.ServerError, kr8s.APITimeoutError, httpx.HTTPError)


class Cluster(Engine):
    _api: kr8s.asyncio.Api

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._probing, self._probed_at, self._is_confining = asyncio.Lock(), 0.0, False

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        try:
            self._api = await asyncio.wait_for(kr8s.asyncio.api(), _API_SECONDS)
        except (*_API_FAULTS, ValueError, OSError) as error:
            raise MachineError(
                f"cannot reach a Kubernetes cluster: {error!r}\nFix: set KUBECONFIG"
            ) from error
        yield

    async def check_image(self, image: str) -> None:
        """Only a node can tell, when it pulls."""

    async def is_confining(self) -> bool:
        async with self._probing:
            if time.time() > self._probed_at + _PROBE_HOLDS_SECONDS:
                self._is_confining, self._probed_at = await self._probe(), time.time()
        return self._is_confining

    async def _probe(self) -> bool:
        """An agent's Pod dials one that answers us and admits all, so only the agent's policy is tried."""
        source, target = (Plan(role, self._settings.image("service"), [], 600) for role in (AGENT, "probe"))
        async with (
            self._start(target) as (listening, pod),
            Box(target, listening).held({}),
            self.start(source) as dialling,
            (box := Box(source, dialling)).held({}),
        ):
            ended = await box.run(
                [str(PYTHON), "-c", _DIAL, pod["status"]["podIP"], str(pods.PORT)], {}, "/", 1000
            )
        if ended.status not in (0, _BLOCKED):
            raise MachineError(
                f"the network policies could not be probed: {ended.output.decode(errors='replace')}"
            )
        return ended.status == _BLOCKED

    @asynccontextmanager
    async def start(self, plan: Plan) -> AsyncIterator[Started]:
        async with self._start(plan) as (started, _):
            yield started

    @asynccontextmanager
    async def _start(self, plan: Plan) -> AsyncIterator[tuple[Started, Resource]]:
        name, access = f"clawjury-{plan.role}-{secrets.token_hex(8)}", pods.Access.make()
        async with AsyncExitStack() as opened:
            opened.push_async_callback(self._remove, name)
            await self._create(pods.pod(name, plan, self._settings, access))
            pod = await self._watch(name, _is_running, self._settings.start_seconds)
            address = Host(pod["status"]["podIP"], pods.PORT)
            if "KUBERNETES_SERVICE_HOST" not in os.environ:
                # From outside, Pods are reached through the API server.
                forwarding = Pod(pod, api=self._api).portforward(pods.PORT, local_port="auto")
                address = Host("127.0.0.1", await opened.enter_async_context(forwarding))
            channel = await opened.enter_async_context(
                rpc.connect(f"https://{address}", access.token, access.certificate, pods.SERVER_NAME)
            )
            yield Started(channel, _main_status(pod)["imageID"], partial(self._ran_out_of_memory, name)), pod

    async def _ran_out_of_memory(self, name: str) -> bool:
        with suppress(BoxLost):
            pod = await self._watch(
                name, lambda pod: "terminated" in _main_status(pod)["state"], _API_SECONDS
            )
            return bool(_main_status(pod)["state"]["terminated"].get("reason") == "OOMKilled")
        return False

    async def sweep(self) -> None:
        """A Pod ends with its caller, unless it never started. One that has a caller is deleted by it."""
        ended = {"labelSelector": BOX_LABEL, "fieldSelector": "status.phase!=Running,status.phase!=Pending"}
        await self._request("DELETE", "pods", params=ended)
        too_old, query = (
            time.time() - self._settings.start_seconds,
            {**ended, "fieldSelector": "status.phase=Pending"},
        )
        for pod in (await self._request("GET", "pods", params=query))["items"]:
            if datetime.fromisoformat(pod["metadata"]["creationTimestamp"]).timestamp() < too_old:
                await self._remove(pod["metadata"]["name"])

    async def _create(self, pod: Resource) -> None:
        """A quota that is used up is waited for, as a node would be."""
        deadline = time.time() + self._settings.start_seconds
        while True:
            try:
                await self._request("POST", "pods", json=pod)
                return
            except BoxLost as error:
                if "exceeded quota" not in str(error) or time.time() > deadline:
                    raise
            await asyncio.sleep(_QUOTA_SECONDS)

    async def _remove(self, name: str) -> None:
        # What stays is swept up later.
        with suppress(BoxLost):
            await self._request("DELETE", f"pods/{name}", params={"gracePeriodSeconds": 1})

    async def _request(self, method: str, path: str, **content: Any) -> Resource:
        """Each can be repeated, since a Pod's name is ours alone."""
        for tries in count(1):
            try:
                async with self._api.call_api(
                    method, namespace=self._settings.namespace, url=path, timeout=_API_SECONDS, **content
                ) as answer:
                    return dict(answer.json())
            except _API_FAULTS as error:
                fault, status = error, getattr(error, "status", None)
            # Only for a status of 4xx is there more than its number.
            status = status if isinstance(status, dict) else {}
            if status.get("reason") == "AlreadyExists":
                return status
            if (
                status.get("code") not in (None, httpx.codes.CONFLICT, httpx.codes.TOO_MANY_REQUESTS)
                or tries == _TRIES
            ):
                break
            await asyncio.sleep(status.get("details", {}).get("retryAfterSeconds", tries))
        raise BoxLost(f"Kubernetes: {fault}")

    async def _watch(self, name: str, is_wanted: Callable[[Resource], bool], seconds: float) -> Resource:
        """A watch that names no version begins with the Pod as it is, so one that broke can be begun anew."""
        query, reason = {"watch": "true", "fieldSelector": f"metadata.name={name}"}, "it was not scheduled"
        try:
            async with asyncio.timeout(seconds):
                while True:
                    # A watch says nothing of a Pod that is gone already.
                    await self._request("GET", f"pods/{name}")
                    try:
                        async with self._api.call_api(
                            namespace=self._settings.namespace,
                            url="pods",
                            params=query,
                            stream=True,
                            timeout=None,
                        ) as response:
                            async for line in response.aiter_lines():
                                if (event := json.loads(line))["type"] == "ERROR":
                                    break
                                if event["type"] == "DELETED" or event["object"]["metadata"].get(
                                    "deletionTimestamp"
                                ):
                                    raise BoxLost(f"the Pod {name} was deleted")
                                if is_wanted(event["object"]):
                                    return dict(event["object"])
                                reason = _obstacle(event["object"])
                    except _API_FAULTS as error:
                        reason = str(error)
                        await asyncio.sleep(1)
        except TimeoutError:
            raise BoxLost(f"the Pod {name} did not start in {seconds:g} s: {reason}") from None


def _main_status(pod: Resource) -> Resource:
    return dict(next(iter(pod["status"].get("containerStatuses", [])), {"state": {}}))


def _statuses(pod: Resource) -> list[Resource]:
    return [*pod["status"].get("initContainerStatuses", []), *pod["status"].get("containerStatuses", [])]


def _is_running(pod: Resource) -> bool:
    is_stuck = any(status["state"].get("waiting", {}).get("reason") in _HOPELESS for status in _statuses(pod))
    if (
        is_stuck
        or pod["status"]["phase"] in ("Failed", "Succeeded")
        or "terminated" in _main_status(pod)["state"]
    ):
        raise BoxLost(f"the Pod {pod['metadata']['name']} did not start: {_obstacle(pod)}")
    return "running" in _main_status(pod)["state"] and "podIP" in pod["status"]


def _obstacle(pod: Resource) -> str:
    states = [
        state
        for status in _statuses(pod)
        for kind in ("lastState", "state")
        for state in status.get(kind, {}).values()
    ]
    parts = (pod["status"], *states, *pod["status"].get("conditions", []))
    return str(next((part["message"] for part in parts if part.get("message")), pod["status"]["phase"]))[
        -500:
    ]
