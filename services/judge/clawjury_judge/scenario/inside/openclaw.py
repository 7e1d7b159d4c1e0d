#!/usr/bin/env -S python3 -IS
"""Stands in for OpenClaw while a checker runs, with the answers that were recorded after the agent's turn."""

import json
import os
import sys

if __name__ == "__main__":
    words = sys.argv[1:]
    with open(os.environ["OPENCLAW_RECORDING"], encoding="utf-8") as recording:
        for response in json.load(recording):
            if words[: len(response["argv_prefix"])] == response["argv_prefix"]:
                sys.stdout.write(response["stdout"])
                sys.stderr.write(response["stderr"])
                sys.exit(response["exit_code"])
    with open(os.environ["OPENCLAW_UNANSWERED"], "w", encoding="utf-8", errors="replace") as unanswered:
        unanswered.write(" ".join(["openclaw", *words]))
    sys.exit(2)
