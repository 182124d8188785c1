"""Plays the envelope probes on a server of their own, while the first one is still being learned."""

import asyncio
import contextlib
from dataclasses import replace

from coordinator.fuzz.budget import TimeBudget
from coordinator.fuzz.findings import FaultLog
from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.stages import Stage
from coordinator.fuzz.sweeper import Sweeper
from coordinator.fuzz.workload import Workload
from coordinator.pool import in_process_pool
from coordinator.run.context import Run
from workers.fuzz.contract import CaseRunner, FuzzWorker, Spares


class EarlyProbes:
    def __init__(
        self, run: Run[FuzzOptions], work: Workload, learner: CaseRunner, budget: TimeBudget
    ) -> None:
        self._run, self._work, self._learner, self._budget = run, work, learner, budget
        self._log = FaultLog()
        self._has_tried, self._runs_beside = asyncio.Event(), False
        self._task = asyncio.create_task(self._play())
        self._task.add_done_callback(lambda _: self._has_tried.set())

    async def runs_beside(self) -> bool:
        """Whether two servers can be up at once. If not, it has played nothing."""
        await self._has_tried.wait()
        return self._runs_beside

    async def finish(self, log: FaultLog) -> Sweeper | None:
        sweeper = await self._task
        # Learning may have seen the server use a key that was not known to be one.
        for fault in self._log.faults():
            log.add(replace(fault, symptom=self._learner.fit_to_show(fault.symptom)))
        return sweeper

    async def aclose(self) -> None:
        self._task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self._task

    async def _play(self) -> Sweeper | None:
        run, work, first = self._run, self._work, self._learner.keeper
        config = replace(self._learner.config, own_code=None, spares=Spares.NEVER)
        async with in_process_pool(run, FuzzWorker) as pool:
            (worker,), generation = pool.handles, first.generation
            await worker.call(FuzzWorker.prepare, config, work.sources, self._budget.secs_left)
            # A port or a lock that it got only because the first was down must be given back.
            is_up = await run.unless_interrupted(worker.call(FuzzWorker.can_start))
            self._runs_beside = bool(is_up) and first.generation == generation
            self._has_tried.set()
            if not self._runs_beside:
                return None
            sweeper = Sweeper(run, pool, self._log, work.envelope, self._budget, shows_progress=False)
            await sweeper.sweep([Stage(work.envelope)])
            await sweeper.watch(0)
            return sweeper
