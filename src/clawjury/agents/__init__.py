"""Agents that come with clawjury. Each is a program that runs in the sandbox."""
