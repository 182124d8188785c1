"""`--calls-log`: a JSON line for each measured call, from every actor."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from coordinator.reports import files
from coordinator.reports.common import RunWarning
from coordinator.run import events
from coordinator.run.context import Run
from coordinator.run.options import Options
from farm.errors import FarmError
from farm.streams import write_all
from workers.storm.journal import MOST_LOGGED

_FAILED = "calls-log-failed"


class _CallsLog:
    def __init__(self, run: Run[Options], path: Path) -> None:
        self.logged = self.left_out = 0
        self._run, self._path = run, path
        self._descriptor: int | None = None
        self._failed = False

    def __call__(self, event: events.Event) -> None:
        if not isinstance(event, events.DeltaMerged) or event.role != "measured" or self._failed:
            return
        try:
            if (
                self._descriptor is None
            ):  # Only now, so that a run that cannot start leaves the last log whole.
                self._descriptor = self._open()
            if page := event.delta.journal:
                write_all(self._descriptor, page.log)
                self.logged += page.logged
                self.left_out += page.left_out
        except OSError as error:
            self._failed = True
            self._run.warn(
                _FAILED, f"Cannot write {self._path} past {self.logged:,} calls: {error.strerror}."
            )

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)

    def _open(self) -> int:
        if files.is_standard_output(self._path):
            return os.dup(1)
        return os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)


def confirm_written(warnings: Iterable[RunWarning]) -> None:
    """A log that was cut short spares the run, and then fails the command as any unwritten report does."""
    for warning in warnings:
        if warning.code == _FAILED:
            raise FarmError(warning.message)


@contextlib.contextmanager
def logging_calls(run: Run[Options], path: Path | str) -> Iterator[None]:
    files.check_writable([Path(path)])
    with contextlib.closing(_CallsLog(run, Path(path))) as log:
        run.listeners.append(log)
        yield
    if log.left_out:
        run.warn(
            "calls-log-sampled",
            f"{path} holds a random sample: {log.logged:,} of {log.logged + log.left_out:,} calls. "
            f"Each actor logs {MOST_LOGGED:,} calls a second at most.",
        )
