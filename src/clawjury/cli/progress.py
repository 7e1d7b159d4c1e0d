"""A job's live progress, on standard error."""

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from clawjury import protojson
from clawjury.cli import terminal
from clawjury.v1.job_service_pb2 import WatchJobResponse


class JobProgress(Progress):
    def __init__(self, trials: int) -> None:
        console = terminal.console(stderr=True)
        columns = (
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[spent]}"),
            TextColumn("{task.description}", markup=False),
        )
        super().__init__(
            *columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=4
        )
        self._bar = self.add_task("", total=trials, spent="")
        self._running: dict[tuple[str, int], None] = {}

    def show(self, event: WatchJobResponse) -> None:
        if event.HasField("started"):
            self._running[event.started.task_id, event.started.attempt] = None
        elif event.HasField("spent_usd"):
            self.update(self._bar, spent=f"${event.spent_usd:.2f}")
        elif not event.HasField("ended"):
            is_final = event.HasField("finished")
            trial = protojson.to_dict(event.finished if is_final else event.retried)
            self._running.pop((trial["task_id"], trial["attempt"]), None)
            self.advance(self._bar, is_final)
            if trial["stop_reason"] != "not_applicable":
                outcome = terminal.score_text(trial) if is_final else "retrying"
                self.console.print(
                    outcome,
                    terminal.plain(f"{trial['task_id']}  {trial['stop_reason']}  {trial['detail']}"),
                    soft_wrap=True,
                )
        self.update(self._bar, description=terminal.plain(", ".join(task for task, _ in self._running))[:60])
