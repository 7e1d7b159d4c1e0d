"""Why an agent's turn ends."""

from typing import NamedTuple

from clawjury.v1.trial_pb2 import Cause


class Ending(NamedTuple):
    cause: Cause.ValueType
    detail: str = ""
