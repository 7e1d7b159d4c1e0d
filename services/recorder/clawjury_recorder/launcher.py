"""Runs in Chromium's own container, and starts the browser for the recorder at the other end of a socket.

The listeners are made here, so that they belong to the browser's network. Only the standard library is there.
"""

import json
import os
import signal
import socket
import subprocess
import sys

# Not Debian's wrapper, which adds flags of its own.
PROGRAM = "/usr/lib/chromium/chromium"

if __name__ == "__main__":
    recorder = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    recorder.connect(sys.argv[1])
    recorder.send(subprocess.check_output([PROGRAM, "--version"]))
    message, (pipe, output), _, _ = socket.recv_fds(recorder, 1 << 16, 2)
    order = json.loads(message)
    listeners = [socket.create_server(("127.0.0.1", port), backlog=1024) for port in order["ports"]]
    socket.send_fds(recorder, [b"!"], [listener.fileno() for listener in listeners])
    for listener in listeners:
        listener.close()
    os.makedirs(os.environ["HOME"], exist_ok=True)
    browser = os.posix_spawn(
        PROGRAM,
        [PROGRAM, *order["flags"]],
        {**os.environ, **order["environment"]},
        file_actions=[
            (os.POSIX_SPAWN_DUP2, *pair) for pair in ((output, 1), (output, 2), (pipe, 3), (pipe, 4))
        ],
        setpgroup=0,
    )
    os.close(pipe)
    os.close(output)
    try:
        recorder.recv(1)
    finally:
        os.killpg(browser, signal.SIGKILL)
        os.waitpid(browser, 0)
