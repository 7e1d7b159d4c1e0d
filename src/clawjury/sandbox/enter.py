"""The first program in a sandbox: hands its loopback listeners out, then becomes the command.

A listener belongs to the network in which it was made, so this is how a process outside comes to be all
that the sandbox can reach. It runs under `python -I -S`, and imports little in order to start fast.
"""

import _socket
import os
import sys

if __name__ == "__main__":
    ports, pipe_fd, *command = sys.argv[1:]
    control = _socket.socket(fileno=0)
    listeners = [_socket.socket() for _ in ports.split()]
    for listener, port in zip(listeners, ports.split(), strict=True):
        listener.bind(("127.0.0.1", int(port)))
        listener.listen(1024)
    descriptors = b"".join(listener.fileno().to_bytes(4, sys.byteorder) for listener in listeners)
    control.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
    # No answer means that the parent died before bubblewrap could arrange to die with it.
    if not control.recv(1):
        sys.exit(1)
    for opened in (control, *listeners):
        opened.close()
    os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)  # Takes the place of `control`.
    if pipe_fd:
        for number in (3, 4):
            os.dup2(int(pipe_fd), number)
    os.closerange(5 if pipe_fd else 3, os.sysconf("SC_OPEN_MAX"))
    import _signal  # type: ignore[import-not-found]

    # Python ignores these, and a command would inherit that.
    for ignored in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored, _signal.SIG_DFL)
    os.execvp(command[0], command)
