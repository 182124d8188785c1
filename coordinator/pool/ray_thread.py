"""Ray's calls block, for minutes where its head cannot be reached, so the event loop makes none that may."""

import asyncio
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class RayThread:
    """Runs jobs in turn. Unlike an executor's, its thread does not keep the process from exiting."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def run(self, job: Callable[[], T]) -> "asyncio.Future[T]":
        outcome: Future[T] = Future()
        outcome.set_running_or_notify_cancel()
        self._jobs.put((job, outcome))
        return asyncio.wrap_future(outcome)

    def close(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        for job, outcome in iter(self._jobs.get, None):
            try:
                outcome.set_result(job())
            except Exception as error:
                outcome.set_exception(error)
