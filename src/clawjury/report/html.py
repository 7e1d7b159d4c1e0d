"""Writes `report/`: the viewer's pages of one job, as files."""

from pathlib import Path

from clawjury.report import Report
from clawjury.viewer.static import write_report


def write_html(report: Report) -> Path:
    """Returns the index."""
    return write_report(report)
