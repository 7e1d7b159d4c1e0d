import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.collector import collecting
from tests.support.kubernetes import NODE, kubectl
from tests.support.stores import Postgres, Seaweed

DEPLOY = Path(__file__).parents[3] / "deploy"


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The chart, installed as docs/deploying.md has it. `variables` lead the command to it."""
    keys = tmp_path_factory.mktemp("release") / "keys"
    subprocess.run([DEPLOY / "make-secrets", keys, NODE], check=True)
    with Postgres() as postgres, Seaweed() as seaweed, collecting((NODE, 4318)) as received:
        storage = {**seaweed.variables, "CLAWJURY_DATABASE_URL": postgres.new_database()}
        kubectl("create", "namespace", "clawjury")
        try:
            kubectl("label", "namespace", "clawjury", "pod-security.kubernetes.io/enforce=restricted")
            kubectl("create", "secret", "generic", "clawjury-keys", f"--from-file={keys}")
            literals = (
                f"--from-literal={name}={value.replace('127.0.0.1', NODE)}" for name, value in storage.items()
            )
            kubectl("create", "secret", "generic", "clawjury-storage", *literals)
            # The node has two cores.
            little, sparing = {"resources": {"requests": {"cpu": "50m"}}}, {"request_cpus": 0.05}
            values = {
                "store": "s3://jobs/cluster",
                "imagePullPolicy": "Never",
                "env": {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{NODE}:4318"},
                "orchestrator": {**little, "capacity": 1, "serviceType": "NodePort"},
                "judge": {**little, "autoscaling": {"minReplicas": 1}},
                "interceptor": {**little, "autoscaling": {"minReplicas": 1}},
                "trials": {
                    "accept_unenforced_policies": True,
                    "agent": sparing,
                    "browser": sparing,
                    "runner": sparing,
                },
            }
            install = ["helm", "install", "clawjury", DEPLOY / "chart", "-n", "clawjury", "--wait", "-f", "-"]
            subprocess.run(install, input=json.dumps(values), text=True, check=True)
            port = kubectl(
                "get", "service", "clawjury-orchestrator", "-o", "jsonpath={.spec.ports[0].nodePort}"
            )
            variables = {
                "CLAWJURY_SERVER": f"https://{NODE}:{port}",
                "CLAWJURY_CA_FILE": str(keys / "ca.crt"),
                "CLAWJURY_TOKEN": (keys / "admin-token").read_text(),
            }
            yield SimpleNamespace(variables=variables, received=received)
        finally:
            print(kubectl("logs", "-l", "app.kubernetes.io/name=clawjury", "--tail=30", "--prefix"))
            kubectl("delete", "pods", "--all", "--grace-period=1", "--wait=false")
            kubectl(
                "delete", "namespace", "clawjury", "clawjury-trials", "--ignore-not-found", "--wait=false"
            )


@pytest.fixture
def server(release, monkeypatch):
    for name, value in release.variables.items():
        monkeypatch.setenv(name, value)
    return release
