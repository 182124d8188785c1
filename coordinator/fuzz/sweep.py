"""What the workers do next: batches, the triage of what those turn up, and searches for what is left."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from coordinator.fuzz.budget import TimeBudget
from coordinator.fuzz.findings import FaultLog
from coordinator.fuzz.incidents import Incident, IncidentTracker
from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.queues import CaseQueue
from coordinator.fuzz.scheduler import Job, Scheduler
from coordinator.fuzz.sources import CaseSource
from coordinator.fuzz.workload import queue_name_of
from coordinator.pool import Handle, Pool, WorkerLost
from coordinator.run.context import Run
from coordinator.run.events import CasesPlayed
from workers.fuzz.contract import Batch, BatchResult, Case, Fault, FuzzWorker, KnownFault, Round

_MAX_BATCHES_AHEAD = 256


class Sweeper:
    def __init__(
        self,
        run: Run[FuzzOptions],
        pool: Pool[FuzzWorker],
        log: FaultLog,
        queues: Sequence[CaseQueue],
        budget: TimeBudget,
    ) -> None:
        self.unsettled = False
        """Time ran out on something that may be a fault."""
        self._budget = budget
        self.gone: str | None = None
        """Why the server cannot be reached any more."""
        self._run, self._pool, self._log = run, pool, log
        self._queues = {queue.name: queue for queue in queues}
        self._shared = run.target.launch is None
        self._scheduler = Scheduler(pool, run.interrupted)
        self.incidents = IncidentTracker(self._shared)
        self._in_triage: set[CaseQueue] = set()
        self._slow: set[CaseQueue] = set()
        self._stale: set[Handle[FuzzWorker]] = set()
        """Workers that have yet to hear that the shared server went down. They would take it for a new crash."""

    @property
    def stopped(self) -> bool:
        return self.gone is not None or self._run.interrupted.is_set() or not self._pool.alive

    async def sweep(
        self, queues: Sequence[CaseQueue], *, one_by_one: bool = False, secs: float = float("inf")
    ) -> None:
        deadline = time.monotonic() + secs
        await self._work(lambda: self._next_job(queues, one_by_one, deadline - time.monotonic()))

    async def sweep_rounds(self, queues: Sequence[CaseQueue], source: CaseSource, secs: float) -> None:
        deadline = time.monotonic() + secs
        while not self.stopped and (left := deadline - time.monotonic()) > 0:
            if all(queue.finished for queue in queues):
                if not (round_ := await source.next_round(self._pool, left)).draws:
                    return
                await self._begin(round_)
            await self.sweep(queues, secs=left)
            if self.unsettled:
                return

    async def _begin(self, round_: Round) -> None:
        await self._pool.each(lambda handle: handle.call(FuzzWorker.begin_round, round_))
        for draw in round_.draws:
            self._queues[draw.subject].extend(draw)

    async def watch(self, secs: float) -> None:
        """Waits for delayed crashes, then looks for the cause of each crash that no case showed alone."""
        known = {name: queue.known for name, queue in self._queues.items()}

        async def watch_one(handle: Handle[FuzzWorker]) -> None:
            await self._catch_up(handle)
            self._note(await handle.call(FuzzWorker.watch, secs, known), handle)

        async def watch_all(_: Handle[FuzzWorker]) -> None:
            await self._pool.each(watch_one)

        jobs: list[Job] = [watch_all]
        await self._work(lambda: jobs.pop() if jobs else None)
        await self._work(self._next_search)

    async def _work(self, next_job: Callable[[], Job | None]) -> None:
        def unless_stopped() -> Job | None:
            if not self._scheduler.busy:
                self.incidents.current = None
            job = None if self.stopped else next_job()
            if job:
                self._show_progress()
            return job

        await self._scheduler.run(unless_stopped)

    async def _catch_up(self, handle: Handle[FuzzWorker]) -> None:
        if handle in self._stale:
            self._stale.discard(handle)
            await handle.call(FuzzWorker.start_afresh)

    def _disturbed_by(self, handle: Handle[FuzzWorker]) -> None:
        if self._shared:
            self._stale.update(other for other in self._pool.alive if other is not handle)

    def _next_job(self, queues: Sequence[CaseQueue], one_by_one: bool, secs_left: float) -> Job | None:
        held = next((queue for queue in queues if queue.suspect and queue not in self._in_triage), None)
        # Triage needs a shared server to itself.
        needs_quiet = held or self._in_triage or self.incidents.current or one_by_one
        if self._shared and self._scheduler.busy and needs_quiet:
            return None
        if held:
            self._in_triage.add(held)
            return partial(self._triage, held)
        # A timed run would have no time left for this search at its end.
        is_urgent = self._budget.is_limited and not self._in_triage
        if is_urgent and (crash := self.incidents.next_delayed_crash(self._known_for)):
            return None if self._scheduler.busy else partial(self._search, crash)
        ready = [queue for queue in queues if queue.has_batch and queue.batches_out < _MAX_BATCHES_AHEAD]
        if not ready or secs_left <= 0:
            return None
        # The most telling cases of every queue come first, and running ahead comes last.
        queue = min(ready, key=lambda queue: (queue.batches_out, queue.done))
        return partial(self._play, queue, queue.take(secs_left))

    async def _play(self, queue: CaseQueue, batch: Batch, handle: Handle[FuzzWorker]) -> None:
        try:
            await self._catch_up(handle)
            result = await handle.call(FuzzWorker.sweep, batch)
        except WorkerLost:
            queue.give_back(batch)
            raise
        queue.receive(batch, result)
        # On stdio a batch that does not count harmed nobody else, and its cases will be played again.
        if self._shared or result.gone:
            self._note(result, handle)

    def _note(self, result: BatchResult, handle: Handle[FuzzWorker]) -> None:
        self.gone = self.gone or result.gone
        if result.suspect and (outage := result.suspect.outage):
            self._disturbed_by(handle)
            self.incidents.note_outage(result.suspect, outage)

    async def _triage(self, queue: CaseQueue, handle: Handle[FuzzWorker]) -> None:
        suspect = queue.suspect
        assert suspect
        try:
            await self._catch_up(handle)
            triaged = await handle.call(FuzzWorker.triage, queue.name, suspect, queue.known)
        except WorkerLost:
            self._disturbed_by(handle)
            raise
        finally:
            self._in_triage.discard(queue)
        if triaged.disturbed:
            self._disturbed_by(handle)
        self.gone = self.gone or triaged.gone
        queue.suspect = None
        queue.counts.succeeded += triaged.succeeded
        for fault in triaged.faults:
            self._record(fault, queue)
        self.unsettled |= triaged.out_of_time
        self.incidents.note_triage(suspect, triaged)
        if triaged.slow and queue not in self._slow:
            self._slow.add(queue)
            self._run.warn(
                "slow", f"{queue.name} is slow, though it answers, with {suspect.case.description}."
            )

    def _next_search(self) -> Job | None:
        incident = None if self._scheduler.busy else self.incidents.next_unexplained(self._known_for)
        return partial(self._search, incident) if incident else None

    async def _search(self, incident: Incident, handle: Handle[FuzzWorker]) -> None:
        symptom, fault = incident.symptom, None
        if self.incidents.is_worth_a_search(incident) and self._budget.secs_left:
            await self._catch_up(handle)
            self._disturbed_by(handle)
            watch_secs = self._run.options.watch_secs
            fault = await handle.call(FuzzWorker.find_culprit, incident.cases, symptom, watch_secs)
            self.incidents.searches += 1
        self.incidents.close(incident)
        untold = self._shared and len(self._pool.alive) < len(self._pool.handles) and self._log.has_a_crash
        if fault:
            self._record(fault, self._queues.get(queue_name_of(fault.case)))
        elif fault := self.incidents.untraced_fault(incident, untold):
            self._log.add(fault)
        else:
            where = incident.likeliest.case.subject or "the server"
            since = "with no time left to try again" if self.unsettled else "and not again"
            self._run.warn("not-repeated", f"Seen once in {where}, {since}: {symptom.summary}")

    def _known_for(self, case: Case) -> tuple[KnownFault, ...]:
        queue = self._queues.get(queue_name_of(case))
        return queue.known if queue else ()

    def _record(self, fault: Fault, queue: CaseQueue | None) -> None:
        self._log.add(fault)
        for each in self._queues.values():
            if each is queue or (fault.known.in_every_tool and each.varies_arguments):
                each.learn(fault.known)

    def _show_progress(self) -> None:
        queues, found = self._queues.values(), len(self._log)
        cases = sum(queue.counts.cases for queue in queues)
        if self._budget.is_limited:
            self._run.emit(CasesPlayed(cases, found, secs_left=self._budget.secs_left))
        else:
            self._run.emit(CasesPlayed(cases, found, sum(queue.planned - queue.done for queue in queues)))
