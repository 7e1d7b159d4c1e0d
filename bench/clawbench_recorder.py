"""ClawBench's recorder as its container starts it: Xvfb, its server with ffmpeg, and its own Chromium flags.

Its VNC server and its pauses are left out, which is in its favour.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from bench.browsers import RULE, chromium, drive, running
from bench.table import peer

# The versions in the lock file of its server.
_SERVER_NEEDS = ("fastapi==0.136.1", "uvicorn==0.46.0", "websocket-client==1.9.0", "websockets==17.0.1")
# It reads its rule from the root folder, unless told otherwise.
_SERVE = (
    "import server, uvicorn; server.EVAL_SCHEMA_PATH = server.DATA_DIR / 'rule.json';"
    "uvicorn.run(server.app, port=7878, log_level='error')"
)


class ClawBench:
    def __init__(self):
        if not (shutil.which("Xvfb") and shutil.which("ffmpeg")):
            raise SystemExit("ClawBench's recorder needs Xvfb and ffmpeg: sudo apt-get install xvfb ffmpeg")
        peer("clawbench", "--no-deps", "clawbench-eval==0.11.0")
        self._python = peer("clawbench", *_SERVER_NEEDS) / "python"
        (self._runtime,) = self._python.parents[1].glob("lib/*/site-packages/clawbench/runtime")
        script = (self._runtime / "harnesses/base/entrypoint.sh").read_text()
        flags = re.findall(r"--\S+", script.partition('\n"$BROWSER"')[2].partition("about:blank")[0])
        self._flags = [
            flag.replace('"$LOAD_EXTS"', str(self._runtime / "chrome-extension"))
            for flag in flags
            if not flag.startswith(("--user-data-dir", "--remote-debugging"))
        ]

    def trial(self, errand, url):
        screen = ("Xvfb", "-displayfd", "1", "-nolisten", "unix", "-screen", "0", "1920x1080x24")
        with tempfile.TemporaryDirectory() as data, running(*screen, stdout=subprocess.PIPE) as display:
            Path(data, "rule.json").write_text(json.dumps(RULE))
            variables = {**os.environ, "DISPLAY": f":{display.stdout.readline().strip()}"}
            with chromium(self._flags, env=variables) as address:
                variables |= {"CLAWBENCH_DATA_DIR": data, "CLAWBENCH_BROWSER_CDP_URL": address}
                folder = self._runtime / "runtime-server"
                with subprocess.Popen(
                    [self._python, "-c", _SERVE], cwd=folder, env=variables, stdout=subprocess.PIPE, text=True
                ) as server:
                    try:
                        next(line for line in server.stdout if "Interceptor connected" in line)
                        loads = drive(address, errand, url)
                    finally:
                        server.terminate()
                        server.communicate()
            for layer in ("recording.mp4", "actions.jsonl", "requests.jsonl", "screenshots/*.png"):
                assert any(path.stat().st_size for path in Path(data).glob(layer)), f"it left no {layer}"
        return loads
