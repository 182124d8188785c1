"""What the workers do next: batches, the triage of what those turn up, and searches for what is left."""

from collections.abc import Callable, Sequence
from functools import partial

from coordinator.fuzz.budget import TimeBudget
from coordinator.fuzz.findings import FaultLog
from coordinator.fuzz.incidents import Incident, IncidentTracker
from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.queues import CaseQueue
from coordinator.fuzz.scheduler import Job, Scheduler
from coordinator.fuzz.sources import CaseSource
from coordinator.fuzz.stages import Stage
from coordinator.pool import Handle, Pool, WorkerLost
from coordinator.run.context import Run
from coordinator.run.events import CasesPlayed
from workers.fuzz.contract import Batch, BatchResult, Case, Fault, FuzzWorker, KnownFault

_MAX_BATCHES_AHEAD = 256


class Sweeper:
    def __init__(
        self,
        run: Run[FuzzOptions],
        pool: Pool[FuzzWorker],
        log: FaultLog,
        queues: Sequence[CaseQueue],
        budget: TimeBudget,
        source: CaseSource | None = None,
        *,
        shows_progress: bool = True,
    ) -> None:
        self.unsettled = False
        """Time ran out on something that may be a fault."""
        self._budget, self._source, self._shows_progress = budget, source, shows_progress
        self.gone: str | None = None
        """Why the server cannot be reached any more."""
        self._run, self._pool, self._log = run, pool, log
        self._queues = {queue.name: queue for queue in queues}
        self._shared = run.target.launch is None
        self._scheduler = Scheduler(pool, run.interrupted)
        self.incidents = IncidentTracker(self._shared)
        self._stood_down: set[Handle[FuzzWorker]] = set()
        self._in_triage: set[CaseQueue] = set()
        self._slow: set[CaseQueue] = set()
        self._stale: set[Handle[FuzzWorker]] = set()
        """Workers that have yet to hear that the shared server went down. They would take it for a new crash."""

    @property
    def stopped(self) -> bool:
        return self.gone is not None or self._run.interrupted.is_set() or not self._workers

    @property
    def _workers(self) -> list[Handle[FuzzWorker]]:
        return [handle for handle in self._pool.alive if handle not in self._stood_down]

    async def sweep(
        self, stages: Sequence[Stage], *, overlapping: bool = False, until_left: float = 0
    ) -> None:
        """It leaves `until_left` seconds of the run's time."""
        for together in [stages] if overlapping else [[stage] for stage in stages]:
            await self._work(partial(self._next_job, together, until_left))

    async def watch(self, secs: float) -> None:
        """Waits for delayed crashes, then looks for the cause of each crash that no case showed alone."""
        known = {name: queue.known for name, queue in self._queues.items()}

        async def watch_one(handle: Handle[FuzzWorker]) -> None:
            await self._catch_up(handle)
            self._note(await handle.call(FuzzWorker.watch, secs, known), handle)

        async def watch_all(_: Handle[FuzzWorker]) -> None:
            await self._pool.each(watch_one)

        jobs: list[Job] = [watch_all]
        await self._work(lambda _: jobs.pop() if jobs else None)
        await self._work(self._next_search)

    async def _work(self, next_job: Callable[[Handle[FuzzWorker]], Job | None]) -> None:
        def unless_stopped(handle: Handle[FuzzWorker]) -> Job | None:
            if not self._scheduler.busy:
                self.incidents.current = None
            job = None if self.stopped or handle in self._stood_down else next_job(handle)
            if job and self._shows_progress:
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

    def _next_job(self, stages: Sequence[Stage], until_left: float, handle: Handle[FuzzWorker]) -> Job | None:
        busy, secs = self._scheduler.busy, self._budget.secs_left - until_left
        # A probe can end a server with no reply cut off, and then nothing would tell it from those beside it.
        if self._shared and busy and (self.incidents.current or not all(stage.draws for stage in stages)):
            return None
        if held := next(filter(self._needs_quiet, self._queues.values()), None):
            if busy:
                return None
            # No other worker may start meanwhile, so it must not wait for its stage's turn.
            stages = sorted(stages, key=lambda stage: held not in stage.queues)
        stages = [stage for stage in stages if handle is self._workers[0] or not stage.on_first_worker]
        # A timed run would have no time left for this search at its end.
        is_urgent = self._budget.is_limited and not any(queue.suspect for queue in self._queues.values())
        if is_urgent and (crash := self.incidents.next_delayed_crash(self._known_for)):
            return None if busy else partial(self._search, crash)
        for stage in stages:
            if job := self._job_in(stage, secs):
                return partial(_charged_to, stage, secs, job)
        return None

    def _needs_quiet(self, queue: CaseQueue) -> bool:
        """Its triage needs a shared server to itself. Workers in one actor can also make each other seem to hang."""
        suspect = queue.suspect
        return suspect is not None and (self._shared or (self._pool.in_process and suspect.may_be_slowness))

    def _job_in(self, stage: Stage, secs_of_the_run: float) -> Job | None:
        if held := next((q for q in stage.queues if q.suspect and q not in self._in_triage), None):
            self._in_triage.add(held)
            return partial(self._triage, held)
        if (secs := stage.secs_left(secs_of_the_run)) <= 0:
            return None
        if ready := [q for q in stage.queues if q.has_batch and q.batches_out < _MAX_BATCHES_AHEAD]:
            # The most telling cases of every queue come first, and running ahead comes last.
            queue = min(ready, key=lambda queue: (queue.batches_out, queue.done))
            return partial(self._play, queue, queue.take(secs))
        if stage.draws and self._source and all(queue.finished for queue in stage.queues):
            source, self._source = self._source, None
            return partial(self._draw, source, secs)
        return None

    async def _draw(self, source: CaseSource, secs: float, _: Handle[FuzzWorker]) -> None:
        """Meanwhile, and once it has run dry, there is no source to draw from."""
        if (round_ := await source.next_round(self._pool, secs)).draws:
            await self._pool.each(lambda handle: handle.call(FuzzWorker.begin_round, round_))
            for draw in round_.draws:
                self._queues[draw.subject].extend(draw)
            self._source = source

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

    def _is_stood_down(self, handle: Handle[FuzzWorker]) -> bool:
        """For a worker that cannot launch its server, as when another's has the port or the lock."""
        if not self._shared and len(self._workers) > 1:
            self._stood_down.add(handle)
        return handle in self._stood_down

    def _note(self, result: BatchResult, handle: Handle[FuzzWorker]) -> None:
        if result.gone and not self._is_stood_down(handle):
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
        if triaged.gone and self._is_stood_down(handle):
            return
        if triaged.disturbed:
            self._disturbed_by(handle)
        self.gone = self.gone or triaged.gone
        queue.suspect = None
        queue.counts.succeeded += triaged.succeeded
        for fault in triaged.faults:
            self._record(fault, [queue])
        self.unsettled |= triaged.out_of_time
        self.incidents.note_triage(suspect, triaged)
        if triaged.slow and queue not in self._slow:
            self._slow.add(queue)
            self._run.warn(
                "slow", f"{queue.name} is slow, though it answers, with {suspect.case.description}."
            )

    def _next_search(self, _: Handle[FuzzWorker]) -> Job | None:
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
            self._record(fault, self._queues_of(fault.case))
        elif fault := self.incidents.untraced_fault(incident, untold):
            self._log.add(fault)
        else:
            where = incident.likeliest.case.subject or "the server"
            since = "with no time left to try again" if self.unsettled else "and not again"
            self._run.warn("not-repeated", f"Seen once in {where}, {since}: {symptom.summary}")

    def _known_for(self, case: Case) -> tuple[KnownFault, ...]:
        return tuple(known for queue in self._queues_of(case) for known in queue.known)

    def _queues_of(self, case: Case) -> list[CaseQueue]:
        """A probe's is not known, but a fault of one is set off only by its own group."""
        if case.varies_arguments:
            return [queue] if (queue := self._queues.get(case.subject or "")) else []
        return [queue for queue in self._queues.values() if not queue.varies_arguments]

    def _record(self, fault: Fault, queues: Sequence[CaseQueue]) -> None:
        self._log.add(fault)
        for each in self._queues.values():
            if each in queues or (fault.known.in_every_tool and each.varies_arguments):
                each.learn(fault.known)

    def _show_progress(self) -> None:
        queues, found = self._queues.values(), len(self._log)
        cases = sum(queue.counts.cases for queue in queues)
        if self._budget.is_limited:
            self._run.emit(CasesPlayed(cases, found, secs_left=self._budget.secs_left))
        else:
            self._run.emit(CasesPlayed(cases, found, sum(queue.planned - queue.done for queue in queues)))


async def _charged_to(stage: Stage, secs_of_the_run: float, job: Job, handle: Handle[FuzzWorker]) -> None:
    with stage.working(secs_of_the_run):
        await job(handle)
