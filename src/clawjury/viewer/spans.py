"""A trial's OpenTelemetry spans, as the rows of a waterfall."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from clawjury.viewer.evidence import Evidence

MAX_SPANS = 500


@dataclass
class Span:
    id: str
    parent: str
    name: str
    service: str
    start: float
    seconds: float
    attributes: dict[str, Any]
    depth: int = 0

    @property
    def end(self) -> float:
        return self.start + self.seconds


def read_spans(evidence: Evidence) -> list[Span]:
    """Each below its parent, with times from the first one's start. A regrading is left out."""
    names = ("data/spans.jsonl", "verdicts/1/spans.jsonl")
    spans = sorted((span for name in names for span in evidence.lines(name, _span)), key=lambda s: s.start)
    if len(spans) > MAX_SPANS:
        evidence.notes.append(f"The first {MAX_SPANS} of {len(spans):,} spans are shown.")
        del spans[MAX_SPANS:]
    origin = spans[0].start if spans else 0
    lineages: dict[str, tuple[int, ...]] = {}
    for place, span in enumerate(spans):
        lineages[span.id] = (*lineages.get(span.parent, ()), place)
        span.start, span.depth = span.start - origin, len(lineages[span.id]) - 1
    return sorted(spans, key=lambda span: lineages[span.id])


def _span(span: dict[str, Any]) -> Iterator[Span]:
    start, end = (datetime.fromisoformat(span[edge]).timestamp() for edge in ("start_time", "end_time"))
    yield Span(
        id=str(span["context"]["span_id"]),
        parent=str(span["parent_id"]),
        name=str(span["name"]),
        service=span["resource"]["attributes"]["service.name"].removeprefix("clawjury-"),
        start=start,
        seconds=max(0, end - start),
        attributes={name.removeprefix("clawjury."): value for name, value in span["attributes"].items()},
    )
