"""Server-sent events, with lines that end in LF or CRLF."""

import re

_END = re.compile(rb"\n\r?\n")


class Splitter:
    """Cuts a stream into whole events, whose bytes stay as they came."""

    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """No data means that the stream has ended."""
        searched, start, events = max(0, len(self._rest) - 2), 0, []
        self._rest += data
        ends = [found.end() for found in _END.finditer(self._rest, searched)] if data else [len(self._rest)]
        for end in filter(None, ends):
            events.append(bytes(self._rest[start:end]))
            start = end
        del self._rest[:start]
        return events


def data_of(event: bytes) -> bytes:
    return b"\n".join(line[5:].removeprefix(b" ") for line in event.splitlines() if line.startswith(b"data:"))
