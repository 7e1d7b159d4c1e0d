import os

import pytest

from tests.support.cluster import Cluster
from tests.support.stores import Postgres, Seaweed

collect_ignore_glob = [] if os.environ.get("CLAWJURY_TEST_SERVER") else ["test_*.py"]


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture(scope="session")
def seaweed():
    with Seaweed() as running:
        yield running


@pytest.fixture
def cluster(postgres, seaweed, tmp_path):
    def stored():
        """The version of each file of the job named `job`."""
        pages = seaweed.bucket.list(f"{tmp_path.name}/job")
        return {found["path"]: found["e_tag"] for page in pages for found in page}

    variables = {**seaweed.variables, "CLAWJURY_DATABASE_URL": postgres.new_database()}
    with Cluster(
        ".", f"s3://jobs/{tmp_path.name}", variables, ["--capacity=2", "--replica-lease=6"]
    ) as running:
        running.database, running.stored = variables["CLAWJURY_DATABASE_URL"], stored
        yield running
