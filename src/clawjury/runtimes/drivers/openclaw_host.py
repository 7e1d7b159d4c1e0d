"""Configures OpenClaw's private state, starts its Gateway if the plan has a port, and runs a command."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

# As a shell's: the agent never began, so this is not its failure.
_CANNOT_RUN = 126


def start_gateway(port: int) -> str:
    """Why it did not start, if it did not. It ends with the sandbox."""
    direct = build_opener(ProxyHandler({}))
    with tempfile.TemporaryFile() as log:
        gateway = subprocess.Popen(["openclaw", "gateway", "run"], stdout=log, stderr=log)
        while gateway.poll() is None:
            with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/startupz", timeout=10):
                return ""
            time.sleep(0.2)
        log.seek(0)
        return f"{log.read().decode(errors='replace')}\nOpenClaw's Gateway did not start"


if __name__ == "__main__":
    plan = json.loads(Path(sys.argv[1]).read_bytes())
    config = Path(os.environ["OPENCLAW_CONFIG_PATH"])
    if plan["is_turn"]:
        # It would put the system's Python before the task's.
        plan["config"]["tools"]["exec"] = {"pathPrepend": os.get_exec_path()}
        config.write_text(json.dumps(plan["config"], indent=2))
    complaint = start_gateway(plan["gateway_port"]) if plan["gateway_port"] else ""
    # After the turn, a Gateway that the agent broke is one of the findings.
    if complaint and plan["is_turn"]:
        print(complaint, file=sys.stderr)
        sys.exit(_CANNOT_RUN)
    os.execvp(plan["command"][0], plan["command"])
