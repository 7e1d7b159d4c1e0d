"""Paths inside every sandbox, for modules that should not wait for the sandbox's imports."""

WORKSPACE = "/workspace"
TASK = "/task"  # Where the runner shows a task's own code.
