import csv
import io
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pyarrow.parquet
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from clawjury import exports
from clawjury.errors import InputError
from clawjury.keys import format_key
from clawjury.report import Report
from clawjury.v1.trial_pb2 import Cause
from clawjury.verification import verify_job
from tests.support.cli import clawjury, clawjury_json, read_lines
from tests.support.jobs import verdict, write_job

FORMULA = '=HYPERLINK("http://shop.test","<b>\x01\n注文")'


def job_of(kind, **fields):
    trials = [
        verdict("passed", 1, kind=kind, **fields),
        verdict(
            "failed", 0.25, kind=kind, detail=FORMULA, checks=[{"name": "-sum", "detail": FORMULA}], **fields
        ),
        verdict("down", None, kind=kind, intercepted=False, labels=fields.get("labels")),
        verdict(
            "other", None, kind=kind, stop_reason=Cause.CAUSE_NOT_APPLICABLE, labels=fields.get("labels")
        ),
    ]
    return write_job(Path("job"), trials)


def export(job, form):
    exports.write(Report.of(job), form, output := Path(f"out-{form}"))
    return output


def test_csv_goes_to_standard_output_with_formulas_as_text_and_no_zero_for_the_unscored():
    job = job_of("workspace", metrics={"above": -0.5}, labels={"title": " @SUM(1)"})

    rows = list(csv.DictReader(io.StringIO(clawjury("export", job, "--format", "csv").stdout)))

    assert [(row["score"], row["passed"]) for row in rows] == [
        ("1.0", "true"),
        ("0.25", "false"),
        ("", ""),
        ("", ""),
    ]
    assert [rows[1][name] for name in ("detail", "failed_checks", "labels.title", "metrics.above")] == [
        f"'{FORMULA}", "'-sum", "' @SUM(1)", "-0.5"
    ]  # fmt: skip


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_typed_tables_keep_text_whole_and_the_unscored_null(form):
    path = export(job_of("browser"), form)

    rows = read_lines(path) if form == "jsonl" else pyarrow.parquet.read_table(path).to_pylist()

    assert [row["score"] for row in rows] == [1, 0.25, None, None]
    assert (rows[1]["detail"], rows[2]["passed"], rows[2]["intercepted"]) == (FORMULA, None, None)


def test_junit_calls_no_unscored_trial_a_failure():
    root = ElementTree.parse(export(job_of("workspace"), "junit")).getroot()

    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["4", "1", "1", "1"]
    assert [case[-1].tag for case in root.iter("testcase")] == ["properties", "failure", "error", "skipped"]
    assert FORMULA.replace("\x01", "\ufffd") in root.find(".//failure").text


def test_claw_benchs_summary_lists_the_unscored_apart():
    document = json.loads(export(job_of("workspace"), "claw-bench").read_text())

    assert [result["score"] for result in document["task_results"]] == [1, 0.25]
    assert (document["scores"]["overall"], document["lower_bounds"][0]["value"]) == (62.5, 31.25)
    assert [trial["task_id"] for trial in document["unscored"]] == ["down", "other"]


def test_clawprobenchs_result_lists_the_unscored_apart():
    job = job_of("scenario", labels={"dimension": "planning"}, metrics={"completed": 1, "capability": 0.5})
    (data := job / "trials/passed/1/data").mkdir()
    (data / "trace.json").write_text('{"events": [{"type": "tool_call", "tool": "read", "args": {}}]}')

    document = json.loads(export(job, "clawprobench").read_text())

    assert document["overall_score"] == 0.125
    assert [scenario["avg_score"] for scenario in document["scenarios"]] == [1, 0.25]
    assert document["scenarios"][0]["trials"][0]["tool_calls"][0]["tool"] == "read"
    assert len(document["unscored"]) == 2


def test_atif_carries_the_verdict_and_follows_no_link_out_of_the_job():
    job = job_of("workspace")
    Path("private.json").write_text(trajectory := '{"schema_version": "ATIF-v1.8", "extra": {"kept": 1}}')
    for task in ("down", "failed"):
        (job / f"trials/{task}/1/data").mkdir()
    (job / "trials/down/1/data/trajectory.json").write_text(trajectory)
    (job / "trials/failed/1/data/trajectory.json").symlink_to(Path("private.json").absolute())

    (file,) = export(job, "atif").rglob("*.json")

    extra = json.loads(file.read_text())["extra"]
    assert (file.parent.name, extra["kept"], extra["clawjury"]["score"]) == ("down", 1, None)


def test_clawbenchs_batch_has_no_folder_for_an_unscored_trial():
    job = job_of("browser")
    for trial in job.glob("trials/*/1"):
        (trial / "run-meta.json").write_text("{}")
        (trial / "data").mkdir()
        (trial / "data/actions.jsonl").touch()

    batch = export(job, "clawbench")

    assert sorted(path.parts[2] for path in batch.glob("model/*/data/actions.jsonl")) == [
        "failed-1",
        "passed-1",
    ]
    rows = json.loads((batch / "batch-summary.json").read_text())["jobs"]
    assert [row["status"] for row in rows] == ["passed", "failed", "error", "skipped"]


@pytest.mark.parametrize(
    ("form", "output", "cause"),
    [
        ("clawprobench", "out", "job: has no scenario task"),
        ("atif", "out", "job: no trial has a trajectory"),
        ("csv", "job/out.csv", "lies in the job"),
        ("public", None, "name it with -o"),
        ("public", ".", "is not empty"),
        ("public", "out", "job does not verify"),
    ],
)
def test_an_export_that_cannot_be_made_says_why(form, output, cause):
    with pytest.raises(InputError, match=cause):
        exports.write(Report.of(job_of("workspace")), form, output and Path(output))


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    clawjury("run", "demo", "-a", "oracle", "--no-judge", "-i", "book-table", "-o", folder / "job")
    clawjury("export", folder / "job", "--format", "public", "-o", folder / "public")
    return folder


@pytest.fixture
def bundle(published):
    return Path(shutil.copytree(published / "public", "bundle"))


def test_a_public_bundle_holds_no_evidence_and_still_verifies(published, bundle):
    files = [path for path in bundle.rglob("*") if path.is_file()]
    body = json.loads((published / "job/trials/book-table/1/data/interception.json").read_text())["request"][
        "body"
    ]
    key = clawjury("key", "show").stdout.strip()

    assert {path.name for path in files} == {
        "job.json", "withheld.json", "0.json", "1.json", "manifest.json", "result.json", "seal.json"
    }  # fmt: skip
    assert not any(body["email"] in path.read_text() for path in files)
    withheld = verify_job(published / "job").files - (len(files) - 1)
    assert f"{withheld} more are withheld" in clawjury("verify", bundle, "--key", key).stdout
    assert clawjury_json("report", bundle)["summary"]["mean_score"] == 1
    assert clawjury_json("compare", published / "job", bundle, "--key", key)["failures"] == []


def test_compare_refuses_a_job_of_another_key(bundle):
    key = format_key(Ed25519PrivateKey.generate().public_key())

    assert "signed by another key" in clawjury("compare", bundle, bundle, "--key", key, status=1).stdout


def test_no_file_of_a_bundle_can_be_dropped_by_listing_it(bundle):
    listed = json.loads((bundle / "withheld.json").read_text())["files"]
    kept = [path for path in bundle.rglob("*") if path.is_file() and path.name != "withheld.json"]

    for path in kept:
        data = path.read_bytes()
        path.unlink()
        (bundle / "withheld.json").write_text(json.dumps({"files": [*listed, str(path.relative_to(bundle))]}))
        assert verify_job(bundle).objections(allow_partial=True), path
        path.write_bytes(data)
    assert len(kept) == 6


def test_a_withheld_file_that_is_shown_later_is_checked(published, bundle):
    name = "trials/book-table/1/run-meta.json"
    before = len(verify_job(bundle).withheld)

    shutil.copy(published / "job" / name, bundle / name)
    found = verify_job(bundle)
    assert (found.objections(), len(found.withheld)) == ([], before - 1)
    (bundle / name).write_text("{}")
    assert verify_job(bundle).objections() == [f"{name}: changed since it was sealed"]


@pytest.mark.parametrize("text", ["", "[]", '{"files": 1}', '{"files": [1]}', '{"files": []}'])
def test_a_bundle_with_a_bad_list_is_not_valid(bundle, text):
    (bundle / "withheld.json").write_text(text)

    assert verify_job(bundle).problems


def test_a_bundle_cannot_be_resumed(bundle):
    assert "missing" in verify_job(bundle, in_progress=True).problems[0]
