"""Grades evidence and seals verdicts."""
