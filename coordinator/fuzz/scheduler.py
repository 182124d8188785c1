"""Hands jobs to workers as they finish."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from coordinator.pool import Handle, Pool, WorkerLost
from workers.fuzz.contract import FuzzWorker

Job = Callable[[Handle[FuzzWorker]], Awaitable[None]]


class Scheduler:
    def __init__(self, pool: Pool[FuzzWorker], interrupted: asyncio.Event) -> None:
        self._pool, self._interrupted = pool, interrupted
        self._running: dict[asyncio.Future[Any], Handle[FuzzWorker]] = {}

    @property
    def busy(self) -> int:
        """How many workers are."""
        return len(self._running)

    async def run(self, next_job: Callable[[Handle[FuzzWorker]], Job | None]) -> None:
        """Until there is no job to hand out and none running, or the run is interrupted."""
        interrupted = asyncio.ensure_future(self._interrupted.wait())
        try:
            while not self._interrupted.is_set():
                busy = set(self._running.values())
                for handle in self._pool.alive:
                    if handle not in busy and (job := next_job(handle)):
                        self._running[asyncio.ensure_future(_do(job, handle))] = handle
                if not self._running:
                    return
                await asyncio.wait([*self._running, interrupted], return_when=asyncio.FIRST_COMPLETED)
                for task in [task for task in self._running if task.done()]:
                    del self._running[task]
                    task.result()
        finally:
            for task in (*self._running, interrupted):
                task.cancel()
            await asyncio.gather(*self._running, interrupted, return_exceptions=True)
            self._running.clear()


async def _do(job: Job, handle: Handle[FuzzWorker]) -> None:
    with contextlib.suppress(WorkerLost):  # The job is still to do, and so is handed out again.
        await job(handle)
