import os
import subprocess
from pathlib import Path

from tests.support.cli import clawjury, clawjury_json

DEPLOY = Path(__file__).parents[3] / "deploy"


def test_the_compose_file_runs_a_whole_server():
    subprocess.run([DEPLOY / "make-secrets", "keys"], check=True)
    socket = os.environ["DOCKER_HOST"].removeprefix("unix://")
    engine = {"DOCKER_SOCKET": socket, "DOCKER_GROUP": str(os.stat(socket).st_gid)}
    settings = {**os.environ, **engine, "DATABASE_IMAGE": "localhost/rig-postgres:1"}
    compose = ["docker-compose", "--env-file", "keys/compose.env", "-f", DEPLOY / "compose.yaml"]
    server = {
        "CLAWJURY_SERVER": "https://127.0.0.1:7443",
        "CLAWJURY_CA_FILE": "keys/ca.crt",
        "CLAWJURY_TOKEN": Path("keys/admin-token").read_text(),
    }
    try:
        subprocess.run([*compose, "up", "--wait", "--pull", "never"], env=settings, check=True)
        report = clawjury_json(
            "run", "demo", "-a", "oracle", "-i", "book-table", "-i", "fix-slugs", "-o", "job", env=server
        )
        key = clawjury("key", "show", env=server).stdout.strip()
    finally:
        subprocess.run([*compose, "logs"], env=settings)
        subprocess.run([*compose, "down", "--volumes"], env=settings, check=True)

    assert (report["summary"]["mean_score"], report["summary"]["unscored"]) == (1, 0)
    clawjury("verify", "job", "--key", key)
