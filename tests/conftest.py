import os
import tempfile

import pytest
from hypothesis import settings

from tests.support import isolation, prepare
from tests.support.cli import IN_CONTAINERS
from tests.support.site import Site

_OF_A_SERVER = ("CLAWJURY_SERVER", "CLAWJURY_TOKEN", "CLAWJURY_DATABASE_URL", "AWS_")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    if "PYTEST_XDIST_WORKER" in os.environ:
        return
    # A rig has made a closed network already, and its engine or cluster is in it.
    if not IN_CONTAINERS:
        prepare.with_network()
        isolation.leave_the_network()
    for name in list(os.environ):
        if name.startswith(
            ("OTEL_", "CLAWBENCH_", "CLAWJURY_SIGNING", *_OF_A_SERVER)
        ) or name.lower().endswith("_proxy"):
            del os.environ[name]
    # The tests sign with a key of their own.
    settings_folder = tempfile.TemporaryDirectory()
    config.add_cleanup(settings_folder.cleanup)
    os.environ["XDG_CONFIG_HOME"] = settings_folder.name


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def site(tmp_path):
    running = Site(tmp_path)
    yield running
    running.close()
