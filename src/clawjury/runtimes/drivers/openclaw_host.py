"""Configures OpenClaw's private state, starts its Gateway if the plan has a port, and runs a command."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

# As a shell's: the agent never began, so this is not its failure.
_CANNOT_RUN = 126


def start_gateway(port: int) -> None:
    """It ends with the sandbox."""
    with tempfile.TemporaryFile() as log:
        gateway = subprocess.Popen(["openclaw", "gateway", "run"], stdout=log, stderr=log)
        while gateway.poll() is None:
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/readyz", timeout=10):
                return
            time.sleep(0.2)
        log.seek(0)
        print(f"{log.read().decode(errors='replace')}\nOpenClaw's Gateway did not start", file=sys.stderr)
    sys.exit(_CANNOT_RUN)


if __name__ == "__main__":
    plan = json.loads(Path(sys.argv[1]).read_bytes())
    # After the turn it is there, with whatever the agent changed.
    if not (config := Path(os.environ["OPENCLAW_CONFIG_PATH"])).exists():
        # It would put the system's Python before the task's.
        plan["config"]["tools"]["exec"] = {"pathPrepend": os.get_exec_path()}
        config.write_text(json.dumps(plan["config"], indent=2))
    if plan["gateway_port"]:
        start_gateway(plan["gateway_port"])
    os.execvp(plan["command"][0], plan["command"])
