"""clawjury's exceptions.

ClawjuryError
├── InputError      a task, option or file that the user gave cannot be used
├── MachineError    this machine lacks something, or a service or sandbox did not start
│   ├── Outage      a server, its database or its store does not answer for now
│   └── BoxLost     a container did not start, or was taken away
├── LimitExceeded   a sandbox was killed for using more than its allowance
├── ModelError      a model that clawjury itself asks gave no usable answer
└── EvidenceError   a seal or a receipt does not hold
"""


class ClawjuryError(Exception):
    """An expected failure, whose message is meant for the user."""


class InputError(ClawjuryError):
    """A task, option or file that the user gave cannot be used."""


class MachineError(ClawjuryError):
    """This machine lacks something, or a service or sandbox did not start."""


class Outage(MachineError):
    """A server, its database or its store does not answer for now."""


class BoxLost(MachineError):
    """A container did not start, or was taken away."""


class LimitExceeded(ClawjuryError):
    """A sandbox was killed for using more than its allowance."""


class ModelError(ClawjuryError):
    """A model that clawjury itself asks gave no usable answer."""


class EvidenceError(ClawjuryError):
    """A seal or a receipt does not hold."""
