"""Times `report` and the viewer's first page on large jobs: `python -m bench.viewer`."""

import os
import random
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, build_opener

import psutil
from playwright.sync_api import sync_playwright

from clawjury.chromium import find_chromium
from clawjury.v1.trial_pb2 import Check
from tests.support.cli import COMMAND
from tests.support.jobs import verdict, write_job
from tests.support.viewer import seal, viewing

SIZES = (100, 1000, 10_000)
ATTEMPTS = 5
ROUNDS = 3


def make_job(path, trials):
    draw = random.Random(0)
    verdicts = []
    for number in range(trials):
        task, attempt = divmod(number, ATTEMPTS)
        checks = [Check(name=f"test_{n}", passed=draw.random() < 0.9, detail="x" * 60) for n in range(5)]
        score = None if draw.random() < 0.02 else sum(check.passed for check in checks) / len(checks)
        labels = {"domain": f"domain-{task % 14}", "level": f"L{task % 4 + 1}"}
        verdicts.append(verdict(f"task-{task}", score, attempt + 1, checks=checks, labels=labels))
    return seal(write_job(path, verdicts))


def time_report(job):
    began, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*COMMAND, "report", job], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def time_view(job, browser):
    began = time.perf_counter()
    with viewing(job) as url:
        build_opener(ProxyHandler({})).open(url).read()
        first = time.perf_counter() - began
        (viewer,) = (child for child in psutil.Process().children() if "view" in child.cmdline())
        cpu = sum(viewer.cpu_times()[:2])
        page = browser.new_page()
        began = time.perf_counter()
        page.goto(url)
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        drawn = time.perf_counter() - began
        page.close()
    return first, cpu, drawn


def main():
    print("| Trials | `report` | Its CPU | First page | Its CPU | Drawn in Chromium |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium().program)
        for trials in SIZES:
            job = make_job(Path(folder, str(trials)), trials)
            rounds = [(*time_report(job), *time_view(job, browser)) for _ in range(ROUNDS)]
            figures = " | ".join(f"{median(column):.2f}" for column in zip(*rounds, strict=True))
            print(f"| {trials:,} | {figures} |", flush=True)
    print(f"\n{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
