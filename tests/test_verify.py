"""Promise 6: anyone with the public key can check a job offline."""

import base64
import json
import random
import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from clawjury.verification import verify_job
from tests.support.cli import clawjury, clawjury_json


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    job = tmp_path_factory.mktemp("sealed") / "job"
    clawjury("run", "demo", "-a", "oracle", "-i", "book-table", "-k", 2, "-o", job)
    return job


@pytest.fixture
def job(sealed):
    return Path(shutil.copytree(sealed, "job"))


def swap(one, other):
    one.rename(aside := one.with_name("aside"))
    other.rename(one)
    aside.rename(other)


def replace_with_link(path):
    shutil.move(path, "outside")
    path.symlink_to(Path("outside").absolute())


TRIALS = Path("job/trials/book-table")
TAMPERING = {
    "added file": lambda: (TRIALS / "1/data/extra.txt").write_text("x"),
    "added hidden file": lambda: Path("job/.extra").touch(),
    "added trial": lambda: shutil.copytree(TRIALS / "1", TRIALS / "1-retry1"),
    "added verdict": lambda: shutil.copytree(TRIALS / "1/verdicts/1", TRIALS / "1/verdicts/2"),
    "dropped trial": lambda: shutil.rmtree(TRIALS / "2"),
    "dropped trial and last seal": lambda: (shutil.rmtree(TRIALS / "2"), Path("job/seals/1.json").unlink()),
    "dropped seals": lambda: shutil.rmtree("job/seals"),
    "dropped plan": Path("job/job.json").unlink,
    "swapped trials": lambda: swap(TRIALS / "1", TRIALS / "2"),
    "linked file": lambda: replace_with_link(TRIALS / "1/data/actions.jsonl"),
}


def test_a_copy_verifies_for_a_stranger_and_names_the_key(job, tmp_path):
    key = clawjury("key", "show").stdout.strip()
    Path("key.txt").write_text(f"\ufeff{key}\r\n")
    stranger = {"XDG_CONFIG_HOME": str(tmp_path / "nobody")}

    assert f"{key} (taken from the job itself" in clawjury("verify", job, env=stranger).stdout
    found = clawjury_json("verify", job, "--key", "key.txt", env=stranger)
    assert (found["valid"], found["key"], found["verdicts"]) == (True, key, 2)
    assert not (tmp_path / "nobody").exists()


def test_another_key_fails(job, tmp_path):
    other = clawjury("key", "show", env={"XDG_CONFIG_HOME": str(tmp_path)}).stdout.strip()

    assert "signed by another key" in clawjury("verify", job, "--key", other, status=1).stdout
    assert (
        "another key"
        in clawjury("resume", job, "--signing-key", tmp_path / "clawjury/signing-key.pem", status=2).stderr
    )
    assert "not a public key" in clawjury("verify", job, "--key", "nonsense", status=2).stderr


@pytest.mark.parametrize("how", TAMPERING)
def test_tampering_fails(job, how):
    TAMPERING[how]()

    assert not clawjury_json("verify", job, status=1)["valid"]


def test_one_changed_byte_in_any_file_fails(job):
    chance = random.Random(1)
    files = [path for path in sorted(job.rglob("*")) if path.is_file() and "report" not in path.parts]
    assert len(files) > 20
    for path in files:
        honest = path.read_bytes()
        for _ in range(40 if "seal" in str(path) else 2):
            changed = bytearray(honest or b" ")
            changed[chance.randrange(len(changed))] ^= 1 << chance.randrange(8)
            path.write_bytes(changed)
            assert verify_job(job).problems, path
        path.write_bytes(honest)
    assert not verify_job(job).problems


def test_a_seal_can_be_checked_by_the_dsse_specification_alone(job):
    envelope = json.loads((job / "seals/1.json").read_text())
    (signature,), kind, payload = (
        envelope["signatures"],
        envelope["payloadType"],
        base64.b64decode(envelope["payload"]),
    )
    key = Ed25519PublicKey.from_public_bytes(base64.urlsafe_b64decode(signature["keyid"].split(":")[1] + "="))

    key.verify(
        base64.b64decode(signature["sig"]), f"DSSEv1 {len(kind)} {kind} {len(payload)} ".encode() + payload
    )

    assert json.loads(payload)["predicate"]["complete"] is True
