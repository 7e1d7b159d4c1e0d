"""Decides whether a request is the one that a rule guards. The interceptor and the judge share it."""

from clawjury.matching.body import Body, Reading, Undecidable, read_query
from clawjury.matching.rule import Matcher

__all__ = ["Body", "Matcher", "Reading", "Undecidable", "read_query"]
