"""gRPC over a container's standard input and output, so that it needs no network and shares no socket."""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

PIECE_BYTES = 1 << 18


def copy_in_background(
    pieces: Iterable[bytes], write: Callable[[bytes], object], then: Callable[[], object]
) -> None:
    def copy() -> None:
        # A stream that another thread has closed raises ValueError.
        with suppress(OSError, ValueError):
            for piece in pieces:
                write(piece)
        with suppress(OSError):
            then()

    threading.Thread(target=copy, daemon=True).start()


def pieces_of(connection: socket.socket) -> Iterable[bytes]:
    return iter(partial(connection.recv, PIECE_BYTES), b"")


def lead_to(path: str) -> None:
    """Inside the container. The process is told to end when its input does."""
    output = open(os.dup(1), "wb")  # noqa: SIM115  # For as long as the process lives.
    os.dup2(2, 1)
    server = socket.socket(socket.AF_UNIX)
    server.connect(path)

    def write(piece: bytes) -> None:
        output.write(piece)
        output.flush()

    def end() -> None:
        os.kill(os.getpid(), signal.SIGTERM)
        server.shutdown(socket.SHUT_RDWR)

    copy_in_background(pieces_of(server), write, end)
    copy_in_background(iter(partial(os.read, 0, PIECE_BYTES), b""), server.sendall, end)
