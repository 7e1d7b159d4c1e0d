"""Inputs that once crashed a parser, or took it gigabytes or minutes."""

import bz2
import io
import os
import tarfile
from pathlib import Path

import pytest

from clawjury import archive, json_extent
from clawjury.masking import Masker
from clawjury.matching import Body
from tests.fuzz.seeds import header
from tests.fuzz.targets import TARGETS
from tests.support.workspace_tasks import write_files


@pytest.mark.parametrize(
    ("name", "data", "complaint"),
    [
        ("archive_bytes", header(size=4 << 30, kind=tarfile.GNUTYPE_LONGNAME), "header is too large"),
        ("archive_bytes", header(size=-512), "damaged"),
        ("archive_bytes", header(kind=tarfile.GNUTYPE_SPARSE), "damaged"),
        ("archive_bytes", header(kind=tarfile.XHDTYPE) * 2000, "damaged"),
        ("archive_bytes", bz2.compress(header() + bytes(1024)), "damaged"),
        ("archive_bytes", header("a" * 256), "too long"),
        ("workspace_task", b"a = " + b"9" * 5000, "not valid TOML"),
        ("workspace_task", b"a." * 2001 + b"a = 1", "2,000 dots"),
        ("scenario", b"id: !!bool x", "not valid YAML"),
        ("scenario", b"id: !!timestamp x", "not valid YAML"),
        ("models_yaml", b"mine: !!int ''", "not valid YAML"),
        ("models_yaml", b'mine: {model: "\\ud800"}', "model: .*unicode"),
        ("models_yaml", b"mine: {max_tokens: 99999999999999999999}", "max_tokens"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_is_refused(name, data, complaint):
    with pytest.raises(TARGETS[name].refusal, match=complaint):
        TARGETS[name].parse(data)


def test_values_are_counted_outside_strings_and_in_any_encoding(monkeypatch):
    monkeypatch.setattr(json_extent, "MAX_TOKENS", 5)
    for encoding in ("utf-8", "utf-16"):
        assert not json_extent.is_too_many('["a,\\",[,{,,,", 1]'.encode(encoding))
        assert json_extent.is_too_many('["\\"", [], [], 1]'.encode(encoding))


def test_no_escape_is_cut_between_two_pieces_of_a_long_field():
    (reading,) = Body([b"a=xx" + b"%41" * 50_000], "application/x-www-form-urlencoded").readings()
    assert reading.value == {"a": "xx" + "A" * 50_000}


def test_masking_leaves_a_workspace_that_can_be_restored():
    write_files("work", {"kept": "", "[masked]": "", "1234/below": "", "1234" * 60: ""})
    packed = io.BytesIO()
    assert not archive.pack_workspace(Path("work"), packed, Masker(["1234"]).data)
    archive.restore_workspace(io.BytesIO(packed.getvalue()), Path("restored"))
    assert sorted(os.listdir("restored")) == ["[masked]", "kept"]
