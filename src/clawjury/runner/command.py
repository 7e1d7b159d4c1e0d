"""The runner's script that becomes a program."""

import os
import signal


def main(words: list[str]) -> None:
    # Python ignores these, and the program would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execvp(words[0], words)
