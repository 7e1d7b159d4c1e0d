"""The model gateway: passes agents' calls to the provider, holds its key, and records and meters them.

`server.ModelGateway` is not imported here, so that a job with no model loads no HTTP library.
"""

from clawjury_orchestrator.gateway.atif import TRAJECTORY, trajectory_of_trace
from clawjury_orchestrator.gateway.calls import Reason, Stop, TrialCalls, Usage
from clawjury_orchestrator.gateway.transcript import MESSAGES_FILE

__all__ = [
    "MESSAGES_FILE",
    "TRAJECTORY",
    "Reason",
    "Stop",
    "TrialCalls",
    "Usage",
    "trajectory_of_trace",
]
