"""Reads the snapshot and also asks OpenClaw, as ClawProBench's native checkers do."""

import json
import os
import subprocess
from pathlib import Path


def grade(workspace, trace):
    listing = subprocess.check_output([os.environ["OPENCLAW_BINARY"], "cron", "list", "--json"])
    names = [job["name"] for job in json.loads(listing)["jobs"]]
    ready = trace["audit_state"]["native_environment"]["skills"]["ready_count"]
    answer = Path(workspace, "ready.txt")
    return {
        "checkpoints": {
            "scheduled": {"score": names.count("renew-domain") == 1},
            "counted": {"score": answer.exists() and answer.read_text() == str(ready)},
        },
        "process_score": 1,
    }
