"""The CPU time of this process and all that it starts from now on, those killed inside a sandbox included."""

import ctypes
import os
import platform
import struct

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
_SOFTWARE, _TASK_CLOCK, _INHERIT = 1, 1, 0b10


class CpuClock:
    def __init__(self):
        attributes = struct.pack("IIQQQQQ16x", _SOFTWARE, 64, _TASK_CLOCK, 0, 0, 0, _INHERIT)
        call = ctypes.CDLL(None, use_errno=True).syscall
        self._counter = call(_PERF_EVENT_OPEN[platform.machine()], attributes, 0, -1, -1, 8)
        if self._counter < 0:
            raise OSError(ctypes.get_errno(), "run as root, or: sudo sysctl kernel.perf_event_paranoid=1")

    def seconds(self):
        return struct.unpack("Q", os.read(self._counter, 8))[0] / 1e9
