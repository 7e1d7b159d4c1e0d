"""`--agent-cmd` with its variables, its setup and its hosts."""

import json
from pathlib import Path

from tests.support.cli import clawjury, clawjury_json

LOG_TASK = ["run", "demo", "-i", "summarise-log", "-o", "job"]
FETCH = """
import sys, urllib.request
for url in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url).read().decode())
    except OSError as error:
        print("refused", getattr(error, "code", ""))
"""


def log(attempt=1):
    return Path(f"job/trials/summarise-log/{attempt}/data/agent.log").read_text().splitlines()


def test_variables_reach_the_agent_and_those_named_like_secrets_stay_out_of_the_job():
    variables = [
        "--agent-env",
        "MODE=fast",
        "--agent-env",
        "PASSED",
        "--agent-env",
        "SEARCH_API_KEY=very-private",
    ]

    clawjury(
        *LOG_TASK,
        "--agent-cmd",
        "echo $MODE $PASSED $OTHER $SEARCH_API_KEY",
        *variables,
        env={"PASSED": "on", "OTHER": "no"},
    )

    assert log() == ["fast on [masked]"]
    plan = Path("job/job.json").read_text()
    assert json.loads(plan)["spec"]["agent"]["environment"] == {"MODE": "fast", "PASSED": "on"}
    assert "very-private" not in plan


def test_the_setup_runs_once_with_the_network_and_trials_only_read_what_it_left(site, tmp_path):
    setup = f"python -c '{FETCH}' {site.url('/download')} > page; printf '#!/bin/sh\\ncat $CLAWJURY_AGENT_HOME/page' > bin/agent; chmod +x bin/agent"
    command = f"agent; touch $CLAWJURY_AGENT_HOME/x 2>/dev/null || echo read-only; python -c '{FETCH}' {site.url('/later')}"

    clawjury(
        *LOG_TASK,
        "-k",
        2,
        "--agent-setup",
        setup,
        "--agent-cmd",
        command,
        env={"XDG_CACHE_HOME": str(tmp_path / "cache")},
    )

    assert log(1) == log(2) == ["blank", "read-only", "refused "]
    assert [request.path for request in site.requests] == ["/download"]
    assert list(Path("cache/clawjury/agent-setups").iterdir()) == []


def test_a_setup_that_fails_stops_the_job_before_it_exists(tmp_path):
    done = clawjury(
        *LOG_TASK,
        "--agent-setup",
        "echo no such package; exit 9",
        "--agent-cmd",
        "true",
        status=2,
        env={"XDG_CACHE_HOME": str(tmp_path)},
    )

    assert "no such package" in done.stderr and "status 9" in done.stderr
    assert not Path("job").exists()


def test_the_agent_reaches_the_hosts_that_are_allowed_and_no_other(site):
    allowed, other = site.ports["http"], site.ports["https"]
    direct = f"python -c '{FETCH}' http://127.0.0.1:{allowed}/direct http://127.0.0.1:{other}/"
    proxied = f"no_proxy= NO_PROXY= python -c '{FETCH}' http://127.0.0.1:{allowed}/proxied http://127.0.0.1:{other}/ http://shop.test/"

    report = clawjury_json(
        *LOG_TASK, "--agent-cmd", f"{direct}; {proxied}", "--agent-allow-host", f"127.0.0.1:{allowed}"
    )

    assert log() == ["blank", "refused ", "blank", "refused 403", "refused 403"]
    assert [request.path for request in site.requests] == ["/direct", "/proxied"]
    assert any("unguarded" in caveat for caveat in report["trials"][0]["caveats"])


def test_the_agent_reaches_an_allowed_host_over_tls(site):
    url, host = site.url("/secure", "https"), f"127.0.0.1:{site.ports['https']}"
    command = f"SSL_CERT_FILE={site.authority} no_proxy= NO_PROXY= python -c '{FETCH}' {url}"

    clawjury(*LOG_TASK, "--agent-cmd", command, "--agent-allow-host", host, "--mount", site.authority)

    assert log() == ["blank"]


def test_the_random_agent_needs_no_model():
    report = clawjury_json("run", "demo", "-i", "summarise-log", "-a", "random")

    assert (
        report["trials"][0]["stop_reason"],
        report["trials"][0]["detail"],
        report["trials"][0]["passed"],
    ) == ("agent_exited", "", False)
