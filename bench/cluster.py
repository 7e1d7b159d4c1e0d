"""What a browser trial costs each part of a cluster. docs/sizing.md has the command."""

import os
import re
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.cli import clawjury_json, eventually
from tests.support.kubernetes import installed, kubectl, leftovers
from tests.support.running import running_job

TRIALS, STEPS = 2, 40
# A step opens a page and takes a screenshot, as an agent does for its model.
AGENT = """python - <<'END'
import os, time
from playwright.sync_api import sync_playwright
browser = sync_playwright().start().chromium.connect_over_cdp(os.environ["CLAWJURY_CDP_URL"])
page = browser.contexts[0].pages[0]
for step in range(int(os.environ["STEPS"])):
    page.goto(f"http://{('shop', 'wiki', 'bistro', 'jobs')[step % 4]}.demo.test/")
    page.screenshot()
time.sleep(int(os.environ["HOLD"]))
END"""
# By a word of the command line. The first that fits counts.
PARTS = {
    "clawjury_orchestrator": "Orchestrators",
    "clawjury_judge": "Judge",
    "clawjury_interceptor": "Interceptor",
    "kube-apiserver": "API server and etcd",
    "etcd": "API server and etcd",
    "kubelet": "Kubelet and containerd",
    "containerd -c": "Kubelet and containerd",
    "postgres": "PostgreSQL",
    "weed": "SeaweedFS",
}
IN_PODS = {"clawjury_recorder": "Recorder", "containers.porter": "Agent's sidecar", "/chromium": "Chromium"}
SERVICES, PODS = ("Orchestrators", "Judge", "Interceptor"), "The trial's two Pods"


def by_part(parts, measure):
    totals = Counter()
    for process in psutil.Process(1).children(recursive=True):
        with suppress(psutil.Error):
            line = " ".join(process.cmdline()[:4])
            if part := next((name for word, name in parts.items() if word in line), None):
                totals[part] += measure(process)
    return totals


def cpu_of_all_pods():
    if (first_version := Path("/sys/fs/cgroup/cpuacct/kubepods/cpuacct.usage")).exists():
        return int(first_version.read_text()) / 1e9
    return int(Path("/sys/fs/cgroup/kubepods/cpu.stat").read_text().split()[1]) / 1e6


def used():
    totals = by_part(PARTS, lambda process: sum(process.cpu_times()[:4]))
    totals[PODS] = cpu_of_all_pods() - sum(totals[name] for name in SERVICES)
    writes = r'^apiserver_request_total\{.*resource="(?:pods|events)".*verb="(?:POST|PATCH|DELETE)".* (\d+)$'
    totals["API writes"] = sum(map(int, re.findall(writes, kubectl("get", "--raw", "/metrics"), re.M)))
    return totals


def job(name, trials, steps, hold=0):
    variables = ["--agent-env", f"STEPS={steps}", "--agent-env", f"HOLD={hold}"]
    return ["run", "demo", "-i", "order-coffee", "--agent-cmd", AGENT, *variables, "-k", trials, "-o", name]


def cost(name, steps):
    """Of one trial, and the seconds that it took."""
    before = used()
    report = clawjury_json(*job(name, TRIALS, steps))
    eventually(lambda: not leftovers(), 120)
    after = used()
    after["Evidence, kB"] = (
        sum(path.stat().st_size for path in Path(name).rglob("*") if path.is_file()) / 1000
    )
    after["Seconds"] = sum(trial["duration"] for trial in report["trials"])
    return {part: (after[part] - before[part]) / TRIALS for part in after}


def memory():
    def megabytes():
        return by_part(PARTS | IN_PODS, lambda process: process.memory_full_info().pss / 1e6)

    idle = megabytes()
    with running_job(arguments=job("held", 1, 8, 10)) as held:
        eventually(lambda: by_part({"chromium --type=renderer": "tab"}, bool), 120)
        peak = Counter()
        while held.command.poll() is None:
            peak |= megabytes()
    return {part: peak[part] - idle[part] for part in ("Orchestrators", *IN_PODS.values())}


def main():
    with tempfile.TemporaryDirectory() as folder, installed(Path(folder, "keys")) as release:
        os.chdir(folder)
        os.environ.update(release.variables)
        clawjury_json(*job("warm", 2, 1))
        short, long = cost("short", 0), cost("long", STEPS)
        print("| Part | A trial with no step | Each step |\n|---|---|---|")
        for part in short:
            print(f"| {part} | {short[part]:.2f} | {(long[part] - short[part]) / STEPS:.4f} |")
        print("MB of one running trial:", {part: round(size) for part, size in memory().items()})
        print("Load:", os.getloadavg())


if __name__ == "__main__":
    main()
