"""The coordinator's part in `--instrument`: rounds of guided cases, and confirming findings without the agent."""

import contextlib
import math
import sys
import time
from dataclasses import replace
from pathlib import Path

from coordinator.fuzz.findings import FaultLog
from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.queues import FEWEST_CASES
from coordinator.fuzz.rounds import Allowance, RoundPlanner
from coordinator.fuzz.stored_corpus import StoredCorpus
from coordinator.fuzz.sweep import Sweeper
from coordinator.fuzz.workload import Workload
from coordinator.pool import Pool
from coordinator.reports.fuzz.coverage import Coverage, coverage_of
from coordinator.reports.text import plural
from coordinator.run.context import Run
from coordinator.run.events import PhaseBegan
from coordinator.target.survey import Survey
from farm.errors import FarmError
from farm.schema.sites import property_names
from workers.calls import Call
from workers.calls.templates import escape
from workers.fuzz.cases.entries import CorpusEntry, Round
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.execute.keeper import ServerGone
from workers.fuzz.instrument.link import OwnCode
from workers.fuzz.instrument.observer import CoverageDelta
from workers.fuzz.instrument.own_code import NotInstrumented, find_own_code
from workers.fuzz.runner import CaseRunner
from workers.fuzz.worker import FuzzWorker


async def own_code_of(run: Run[FuzzOptions], found: Survey) -> OwnCode | None:
    """None, with a warning, where the agent cannot work."""
    run.emit(PhaseBegan("Finding the server's own code"))
    try:
        return await find_own_code(found.access, run.bearer, found.tools)
    except NotInstrumented as why:
        run.warn("not-instrumented", f"The run goes on without --instrument: {why}.")
        return None


class GuidedSearch:
    def __init__(self, run: Run[FuzzOptions]) -> None:
        """Raises FarmError for a corpus folder that cannot be used."""
        self._run, self._planner = run, RoundPlanner(lambda text: run.redact(text) == text)
        self._store = StoredCorpus(Path(run.options.corpus)) if run.options.corpus else None
        self._stored = self._store.read(lambda text: run.warn("corpus", text)) if self._store else []
        self._work = Workload()
        self._explores_until: float | None = None

    def take_over(self, work: Workload, learning: CoverageDelta) -> None:
        """From now on, the tools' queues hold only what the rounds put in them."""
        self._work, allowances = work, {}
        # The learner's calls name things that are gone with its server, so they are no use in the corpus.
        self._merge([replace(learning, discoveries=())])
        if not self._run.options.guidance:
            return
        for queue in work.tools:
            plan = work.sources[queue.name]
            assert isinstance(plan, SubjectPlan)
            base = CorpusEntry((Call(queue.name, escape(plan.base)),), works=plan.works)
            most = self._run.options.iterations or math.inf
            allowances[queue.name] = Allowance(
                base,
                queue.batch_size,
                work.planned[queue.name],
                most,
                frozenset(property_names(plan.subject.schema)),
            )
            queue.length, queue.telling_until = 0, sys.maxsize
        self._planner.begin(allowances, self._stored)
        if usable := sum(entry.subject in allowances for entry in self._stored):
            self._run.note(f"Starting from {plural(usable, 'input')} in the corpus.")

    async def sweep(self, pool: Pool[FuzzWorker], sweeper: Sweeper, secs: float = math.inf) -> None:
        if not self._run.options.guidance:
            return await sweeper.sweep(self._work.tools, secs=secs)
        deadline, queues = time.monotonic() + secs, {queue.name: queue for queue in self._work.tools}
        is_open_ended = math.isinf(secs) and not self._run.options.iterations
        # The first sweep has half of the time. Only if no probes follow is it sure that another will.
        if self._explores_until is None:
            self._explores_until = deadline - (secs / 2 if self._work.protocol and math.isfinite(secs) else 0)
        while not sweeper.stopped and (left := deadline - time.monotonic()) > 0:
            if all(queue.finished for queue in queues.values()):
                if is_open_ended and self._planner.has_run_dry:
                    return
                round_ = self._planner.next_round(
                    len(pool.alive), explores=time.monotonic() < self._explores_until
                )
                if not round_.draws:
                    return
                await _announce(pool, round_)
                for draw in round_.draws:
                    queue = queues[draw.subject]
                    if draw.entry is None and not draw.verbatim and FEWEST_CASES - 1 in draw.indices:
                        queue.telling_until = queue.length + FEWEST_CASES - draw.indices.start
                    queue.length += len(draw.indices)
            await sweeper.sweep(self._work.tools, secs=left)
            if sweeper.unsettled or not await self._take_deltas(pool):
                return

    async def collect(self, pool: Pool[FuzzWorker]) -> None:
        """Once all sweeps are over."""
        await self._take_deltas(pool)
        # The verdict must see what a run that was cut short still owed.
        for queue in self._work.tools if self._run.options.guidance else ():
            queue.length += self._planner.plain_cases_owed(queue.name)

    async def _take_deltas(self, pool: Pool[FuzzWorker]) -> bool:
        """Returns whether any worker is left to answer."""
        deltas = await pool.each(lambda handle: handle.call(FuzzWorker.coverage))
        self._merge(deltas)
        return bool(deltas)

    def _merge(self, deltas: list[CoverageDelta]) -> None:
        for entry in self._planner.merge(deltas):
            try:
                if self._store:
                    self._store.add(entry)
            except FarmError as error:
                self._store = None
                self._run.warn("corpus", f"No more of the corpus is saved. {error}")
        if problem := next((delta.problem for delta in deltas if delta.problem), None):
            self._run.warn(
                "not-instrumented", f"The agent could not work: {self._run.redact.excerpt(problem)}."
            )

    @property
    def coverage(self) -> Coverage | None:
        return coverage_of(self._planner.code, len(self._planner)) if self._planner.code.outlines else None


async def _announce(pool: Pool[FuzzWorker], round_: Round) -> None:
    await pool.each(lambda handle: handle.call(FuzzWorker.begin_round, round_))


async def confirm_without_agent(runner: CaseRunner, log: FaultLog) -> None:
    """What showed from outside must do so on a server with no agent in it, or it is left unconfirmed."""
    await runner.keeper.use_agent(False)
    with contextlib.suppress(ServerGone):
        for fault in log.to_confirm():
            outside = fault.symptom.outside
            assert outside
            was_used, seen = runner.keeper.used, await runner.run_checked(fault.case)
            if not seen.showing(outside) and was_used:
                seen = await runner.run_alone(fault.case)
            if not any(symptom.rule == outside.rule for symptom in seen.symptoms):
                log.revise(replace(fault, confirmed=False, symptom=replace(fault.symptom, inside_only=True)))
