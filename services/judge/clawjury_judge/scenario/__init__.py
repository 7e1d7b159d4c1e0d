"""Grades a scenario."""
