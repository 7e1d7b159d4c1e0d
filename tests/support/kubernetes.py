"""The cluster of tests/rig/kubernetes."""

import json
import subprocess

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
    return kubectl("get", "jobs,pods", "-o", "name", namespace=TRIALS).split()
