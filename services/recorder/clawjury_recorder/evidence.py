"""The recorder's outgoing stream: logs, masked a moment after their events, and files."""

import asyncio
import json
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from clawjury.masking import MIN_SECRET_LENGTH, Masker
from clawjury.rpc import CHUNK_BYTES
from clawjury.v1.recorder_service_pb2 import RecordResponse
from clawjury.v1.trial_pb2 import Chunk

MAX_LOG_BYTES = 1 << 30  # For each log, and for the screenshots together.
MAX_HELD_BYTES = 64 << 20
MAX_UNSENT_CHUNKS = 256
MAX_PASSWORD_CHARACTERS = 1000  # Of all together, since each new one means compiling them all again.
# A page reports a password and sends it through different processes, so the request may be heard of first.
_HOLD_SECONDS = 1.0
_ENTRY_BYTES = 2000  # About what an entry takes beside its URL and its body.


class Entry(NamedTuple):
    line: Callable[[Masker], dict[str, Any]]
    size: int  # Of what it holds on to.


class Evidence:
    def __init__(self, secrets: Iterable[str], credentials: Iterable[str]) -> None:
        self.events: asyncio.Queue[RecordResponse | None] = asyncio.Queue()
        self.caveats: set[str] = set()
        self.last_logged = 0.0  # On the loop's clock.
        self.given_secrets = list(secrets)
        self._credentials = list(credentials)
        self._passwords: list[str] = []
        self._masker: Masker | None = None
        self._loop = asyncio.get_running_loop()
        self._held: deque[tuple[float, str, Entry]] = deque()
        self._held_bytes = 0
        self._logged: Counter[str] = Counter()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def masker(self) -> Masker:
        self._masker = self._masker or Masker([*self.given_secrets, *self._credentials, *self._passwords])
        return self._masker

    def learn_password(self, password: str) -> None:
        if MIN_SECRET_LENGTH <= len(password) <= 256 and password not in self._passwords:
            # Half-typed ones go, or every "pass" in the evidence would be masked.
            if self._passwords and password.startswith(self._passwords[-1]):
                self._passwords.pop()
            self._passwords.append(password.encode(errors="replace").decode())
            while sum(map(len, self._passwords)) > MAX_PASSWORD_CHARACTERS:
                self._passwords.pop(0)
            self._masker = None

    def log(self, name: str, entry: Entry) -> None:
        self.last_logged = self._loop.time()
        if self._held_bytes > MAX_HELD_BYTES:
            self.caveats.add(f"{name} has gaps, since the pages made more than could be recorded.")
            return
        self._held_bytes += entry.size + _ENTRY_BYTES
        self._held.append((self.last_logged, name, entry))
        self._timer = self._timer or self._loop.call_later(_HOLD_SECONDS, self.flush, _HOLD_SECONDS / 2)

    def flush(self, min_age: float = 0) -> None:
        lines = defaultdict(list)
        while self._held and self._held[0][0] <= self._loop.time() - min_age:
            _, name, entry = self._held.popleft()
            self._held_bytes -= entry.size + _ENTRY_BYTES
            if self._logged[name] < MAX_LOG_BYTES:
                lines[name].append(json.dumps(entry.line(self.masker)).encode() + b"\n")
        for name, batch in lines.items():
            self.offer(name, b"".join(batch))
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(min_age, self.flush, min_age) if self._held else None

    def offer(self, name: str, data: bytes) -> None:
        """Add what pages can make without end, if there is room for it."""
        layer = name.partition("/")[0]
        if self.events.qsize() >= MAX_UNSENT_CHUNKS:
            self.caveats.add(f"{layer} has gaps, since evidence came faster than it could be stored.")
        elif self._logged[layer] < MAX_LOG_BYTES:
            self._logged[layer] += len(data)
            self.add(name, data)
        if self._logged[layer] >= MAX_LOG_BYTES:
            self.caveats.add(f"{layer} was cut at {MAX_LOG_BYTES >> 20} MB.")

    def add(self, name: str, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            self.events.put_nowait(
                RecordResponse(evidence=Chunk(name=name, data=data[start : start + CHUNK_BYTES]))
            )
