"""What the tests need from the network, fetched before they leave it."""

from contextlib import suppress

from clawjury.errors import MachineError
from clawjury.runner import environments


def with_network():
    # If this fails, so does the one test that needs the environment, and the others still run.
    with suppress(MachineError):
        environments.prepare(environments.CLAW_BENCH)
