"""JUnit XML. An unscored trial is an error or is skipped, and is never a failure."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from clawjury import protojson
from clawjury.causes import is_failure
from clawjury.report import Report
from clawjury.v1.trial_pb2 import Cause, Verdict

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def as_junit(report: Report) -> bytes:
    name = report.identity["suite"]
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=name)
    suite.extend(_case(verdict, name, report.folder.job.spec.attempts > 1) for verdict in report.verdicts)
    totals = {
        "tests": len(report.verdicts),
        "time": round(sum(float(case.attrib["time"]) for case in suite), 3),
    }
    for total, tag in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        totals[total] = len(suite.findall(f"testcase/{tag}"))
    for element in (root, suite):
        element.attrib |= {total: str(value) for total, value in totals.items()}
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()


def _case(verdict: Verdict, suite: str, is_repeated: bool) -> Element:
    name = verdict.task_id + f"[{verdict.attempt}]" * is_repeated
    case = Element("testcase", classname=suite, name=name, time=f"{protojson.seconds(verdict.duration):.3f}")
    cause = protojson.enum_name(Cause.DESCRIPTOR, verdict.stop_reason)
    if not verdict.HasField("score"):
        tag = "error" if is_failure(verdict.stop_reason) else "skipped"
        SubElement(case, tag, message=f"unscored: {cause}").text = verdict.detail
        return case
    SubElement(SubElement(case, "properties"), "property", name="score", value=str(verdict.score))
    if not verdict.passed:
        failure = SubElement(case, "failure", message=f"score {verdict.score:.3f}, ended by {cause}")
        failure.text = "\n".join(
            f"{check.name}: {check.detail}" for check in verdict.checks if not check.passed
        )
    return case
