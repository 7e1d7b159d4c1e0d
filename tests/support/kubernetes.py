"""The cluster of tests/rig/kubernetes."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tests.support.collector import collecting
from tests.support.stores import Postgres, Seaweed

DEPLOY = Path(__file__).parents[2] / "deploy"
NODE, POD_NETWORK, TRIALS = "10.200.0.1", "10.244.0.0/24", "clawjury-trials"


def kubectl(*arguments, namespace="clawjury"):
    return subprocess.check_output(["kubectl", "-n", namespace, *arguments], text=True)


def running_pods(selector, namespace=TRIALS):
    pods = json.loads(kubectl("get", "pods", "-l", selector, "-o", "json", namespace=namespace))["items"]
    return [
        pod
        for pod in pods
        if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
    ]


def leftovers():
    return kubectl("get", "pods", "-o", "name", namespace=TRIALS).split()


@contextmanager
def installed(keys):
    """The chart, installed as docs/deploying.md has it. `variables` lead the command to it."""
    subprocess.run([DEPLOY / "make-secrets", keys, NODE], check=True, stdout=sys.stderr)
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
            subprocess.run(install, input=json.dumps(values), text=True, check=True, stdout=sys.stderr)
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
            print(
                kubectl("logs", "-l", "app.kubernetes.io/name=clawjury", "--tail=30", "--prefix"),
                file=sys.stderr,
            )
            kubectl(
                "delete", "namespace", "clawjury", "clawjury-trials", "--ignore-not-found", "--timeout=120s"
            )
