"""The bucket, past the sizes at which S3 works in pages and parts, and with what it refuses."""

import os
from pathlib import Path

import pytest

from clawjury.errors import InputError, Outage
from clawjury_orchestrator.shared.bucket import Bucket
from clawjury_orchestrator.statuses import NotFound


@pytest.fixture(autouse=True)
def _credentials(seaweed, monkeypatch):
    for name, value in seaweed.variables.items():
        monkeypatch.setenv(name, value)


async def test_more_than_a_page_is_listed_and_deleted():
    bucket, names = Bucket("s3://jobs/paged"), [f"job/{number:04}" for number in range(1001)]
    Path("empty").touch()
    await bucket.put(dict.fromkeys([*names, "job2/kept"], Path("empty")))

    assert await bucket.below("job") == names
    await bucket.delete(names)
    assert (await bucket.below("job"), await bucket.below("job2")) == ([], ["job2/kept"])
    with pytest.raises(NotFound):
        await bucket.download(names[0], Path("gone"))


async def test_a_file_of_several_parts_comes_back_whole():
    bucket = Bucket("s3://jobs/parts")
    Path("sent").write_bytes(data := os.urandom(11 << 20))
    await bucket.put({"job/large": Path("sent")})
    await bucket.download("job/large", Path("received"))
    assert Path("received").read_bytes() == data


async def test_a_refusal_is_named_and_waited_out(monkeypatch):
    """A key may be renewed, and until then the work in hand must be kept."""
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    Path("empty").touch()
    with pytest.raises(Outage, match="refuses these credentials"):
        await Bucket("s3://jobs/refused").put({"job/file": Path("empty")})


def test_a_prefix_that_leaves_no_room_for_names_is_refused():
    with pytest.raises(InputError, match="prefix"):
        Bucket(f"s3://jobs/{'é' * 62}")
