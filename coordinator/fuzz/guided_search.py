"""The coordinator's part in `--instrument`: rounds of guided cases, and confirming findings without the agent."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from coordinator.fuzz.crew import may_run_two
from coordinator.fuzz.findings import FaultLog
from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.stored_corpus import StoredCorpus
from coordinator.fuzz.workload import Workload
from coordinator.pool import Pool
from coordinator.reports.fuzz.coverage import Coverage, coverage_of
from coordinator.reports.text import plural
from coordinator.run.context import Run
from coordinator.run.events import PhaseBegan
from coordinator.target.survey import Survey
from farm.errors import FarmError
from workers.fuzz.contract import (
    Allowance,
    ArgumentCases,
    CaseRunner,
    CodeMap,
    CoverageDelta,
    FuzzWorker,
    NotInstrumented,
    Observer,
    OwnCode,
    Round,
    RoundPlanner,
    ServerGone,
    SubjectPlan,
    find_own_code,
)


async def own_code_of(run: Run[FuzzOptions], found: Survey, code: CodeMap | None = None) -> OwnCode | None:
    """None, with a warning, where the agent cannot work."""
    run.emit(PhaseBegan("Finding the server's own code"))
    try:
        return await find_own_code(found.access, run.bearer, found.tools, code)
    except NotInstrumented as why:
        run.warn("not-instrumented", f"The run goes on without --instrument: {why}.")
        return None


class GuidedSearch:
    def __init__(self, run: Run[FuzzOptions]) -> None:
        """Raises FarmError for a corpus folder that cannot be used."""
        self._run, self._planner = run, RoundPlanner(lambda text: run.redact(text) == text)
        self._store = StoredCorpus(Path(run.options.corpus)) if run.options.corpus else None
        self._stored = self._store.read(lambda text: run.warn("corpus", text)) if self._store else []
        self._rounds = 0
        self._own_code: asyncio.Task[OwnCode | None] | None = None

    @property
    def joins_late(self) -> bool:
        """Whether learning goes without the agent, which helps it a little and costs it seconds."""
        options = self._run.options
        return bool(options.duration_secs and options.guidance and self._run.contained) and may_run_two(
            self._run
        )

    @contextlib.asynccontextmanager
    async def finding_own_code(self, found: Survey) -> AsyncIterator[None]:
        """In the background."""
        self._own_code = task = asyncio.create_task(own_code_of(self._run, found, self._planner.code))
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def join(self, learner: CaseRunner) -> None:
        """Has the sweep's first server launched ahead, with an agent if one can work."""
        assert self._own_code
        if own_code := await self._run.unless_interrupted(self._own_code):
            await learner.keeper.spare.close()
            learner.instrument(own_code)
        await learner.keeper.spare.prepare(now=True)

    def begin(self, work: Workload, learning: Observer) -> OwnCode:
        """Takes over the code that learning has run. Returns what the workers need to know of it."""
        delta = learning.delta()
        # The learner's calls name things that are gone with its server, so they are no use in the corpus.
        self._merge([replace(delta, discoveries=())])
        options, allowances = self._run.options, {}
        for queue in work.tools if options.guidance else ():
            plan = work.sources[queue.name]
            assert isinstance(plan, SubjectPlan)
            # With --iterations, the plain cases that are owed would be all of them.
            plain = len(ArgumentCases(plan, options.seed)) if options.iterations else queue.owed
            allowances[queue.name] = Allowance.of(plan, queue.batch_size, plain, queue.most)
        self._planner.begin(allowances, self._stored)
        if usable := sum(entry.subject in allowances for entry in self._stored):
            self._run.note(f"Starting from {plural(usable, 'input')} in the corpus.")
        return replace(learning.own, outlined=frozenset(self._planner.code.outlines))

    async def next_round(self, pool: Pool[FuzzWorker], secs_left: float) -> Round:
        if self._rounds:
            await self.collect(pool)
        self._rounds += 1
        if math.isinf(secs_left) and not self._run.options.iterations and self._planner.has_run_dry:
            return Round((), (), ())
        # The plain cases' huge values would slow a store for all that follow.
        return replace(self._planner.next_round(len(pool.alive)), needs_a_new_server=self._rounds == 2)

    async def collect(self, pool: Pool[FuzzWorker]) -> None:
        self._merge(await pool.each(lambda handle: handle.call(FuzzWorker.coverage)))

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
