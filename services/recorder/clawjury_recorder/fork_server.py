"""Forks a recorder for each connection, so that a trial has a process of its own without paying for imports.

A client sends the recorder's arguments as one line of JSON and reads back its process id. The connection then
serves as the recorder's standard input and output. This process never starts gRPC, so it is safe to fork.
"""

import gc
import json
import os
import select
import signal
import socket
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from clawjury.chromium import find_chromium
from clawjury.errors import MachineError


def run(path: str, serve: Callable[[list[str]], int]) -> None:
    with suppress(MachineError):
        find_chromium()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    Path(path).unlink(missing_ok=True)
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        os.write(1, f"listening on unix:{path}\n".encode())
        while 0 not in select.select([0, listener.fileno()], [], [])[0]:
            with listener.accept()[0] as connection:
                if os.fork() == 0:
                    listener.close()
                    _become_recorder(connection, serve)


def _become_recorder(connection: socket.socket, serve: Callable[[list[str]], int]) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number in (0, 1):
            os.dup2(connection.fileno(), number)
        arguments = json.loads(connection.makefile("rb").readline())
        connection.sendall(b"%d\n" % os.getpid())
        os._exit(serve(arguments))
    except (ConnectionError, json.JSONDecodeError):
        pass  # The client has gone.
    except Exception:  # noqa: BLE001
        traceback.print_exc()
    finally:
        os._exit(1)
