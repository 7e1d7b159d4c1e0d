"""The orchestrator's metrics. They cost next to nothing until a provider is set up."""

from collections.abc import Callable

from opentelemetry import metrics

from clawjury_orchestrator.tickets import Queue

_meter = metrics.get_meter("clawjury")
queues: set[Queue] = set()  # Of the runs under way.
claim_seconds = _meter.create_histogram(
    "clawjury.claim.duration",
    "s",
    "From a harness's claim to its assignment",
    explicit_bucket_boundaries_advisory=[0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300],
)


def _gauge(name: str, description: str, read: Callable[[Queue], int]) -> None:
    # A copy of the set, since the provider reads from a thread of its own.
    callbacks = [lambda _: [metrics.Observation(sum(map(read, queues.copy())))]]
    _meter.create_observable_gauge(name, callbacks, "{trial}", description)


_gauge(
    "clawjury.queue.depth", "Trials that wait, on all replicas together", lambda queue: queue.tally.waiting
)
_gauge("clawjury.trials.running", "Trials that this replica holds", lambda queue: queue.held)
