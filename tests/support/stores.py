"""A real PostgreSQL and a real SeaweedFS, on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.support.cli import eventually

NOBODY = 65534
_given = set()


def free_port():
    """Below the range of outgoing connections, and apart for each test process."""
    first = 10_000 + os.getpid() % 40 * 500
    for port in range(first, first + 500):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            if port not in _given:
                _given.add(port)
                return port
    raise OSError("no port is free")


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    found = str(debian[-1]) if debian else shutil.which(name)
    assert found, f"{name} is not installed; `make test-server` installs it"
    return found


class Postgres:
    def __init__(self, *settings):
        self._folder, self._port = tempfile.mkdtemp(prefix="clawjury-postgres-"), free_port()
        self._settings, self._databases = [f"--{setting}" for setting in settings], 0
        # It refuses to run as root.
        self._as = {"cwd": self._folder} | ({} if os.getuid() else {"user": NOBODY, "group": NOBODY})
        os.chown(self._folder, os.getuid() or NOBODY, -1)
        initdb = [
            program("initdb"),
            "-D",
            "data",
            "-U",
            "test",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
            "--no-locale",
        ]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self._as)
        self.start()

    def start(self):
        command = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self._port), "-k", ""]
        self.process = subprocess.Popen([*command, *self._settings], stderr=subprocess.DEVNULL, **self._as)
        ready = [program("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(self._port)]
        eventually(lambda: subprocess.run(ready).returncode == 0)

    def crash(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def new_database(self):
        self._databases += 1
        self.query(self.url("postgres"), f"CREATE DATABASE test{self._databases}")
        return self.url(f"test{self._databases}")

    def url(self, database):
        return f"postgresql://test@127.0.0.1:{self._port}/{database}"

    def query(self, url, sql):
        return subprocess.check_output([program("psql"), "-XAtc", sql, url], text=True).strip()

    def dump(self, url):
        return subprocess.check_output([program("pg_dump"), url], text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)


class Seaweed:
    def __init__(self):
        self._folder = tempfile.mkdtemp(prefix="clawjury-seaweed-")
        self._ports = {part: (free_port(), free_port()) for part in ("master", "volume", "filer", "s3")}
        endpoint = f"http://127.0.0.1:{self._ports['s3'][0]}"
        # Without a key and an endpoint, obstore would ask a cloud's metadata service.
        config = {
            "access_key_id": "test",
            "secret_access_key": "test-secret",
            "endpoint": endpoint,
            "region": "us-east-1",
        }
        self.variables = {f"AWS_{name.upper()}": value for name, value in config.items()} | {
            "AWS_ALLOW_HTTP": "true"
        }
        self.bucket = S3Store(
            "jobs", config=config, client_options={"allow_http": True}, retry_config={"max_retries": 0}
        )
        identity = {
            "name": "test",
            "credentials": [{"accessKey": "test", "secretKey": "test-secret"}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        Path(self._folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.start()

    def start(self):
        command = [
            program("weed"),
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-s3",
            "-s3.config=s3.json",
        ]
        command += [
            "-s3.port.iceberg=0",
            "-master.volumeSizeLimitMB=256",
            "-volume.max=32",
            "-master.peers=none",
        ]
        for part, (http, rpc) in self._ports.items():
            command += [f"-{part}.port={http}", f"-{part}.port.grpc={rpc}"]
        with Path(self._folder, "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        eventually(self._takes_a_file, 90)

    def crash(self):
        self.process.kill()
        self.process.wait()

    def _takes_a_file(self):
        assert self.process.poll() is None, Path(self._folder, "log").read_text()[-2000:]
        # The first file makes the bucket.
        with suppress(BaseError, OSError):
            return self.bucket.put("ready", b"yes")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)
