"""A fuzz run from start to end: survey, learn, sweep on the pool, report."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from coordinator.fuzz.budget import TimeBudget
from coordinator.fuzz.catalog import Catalog, read_catalog
from coordinator.fuzz.checks import choose_checks, with_stores
from coordinator.fuzz.findings import FaultLog
from coordinator.fuzz.given import GivenCalls
from coordinator.fuzz.guided_search import GuidedSearch, confirm_without_agent, own_code_of
from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.phases import run_phases
from coordinator.fuzz.starting import Start, find_start
from coordinator.fuzz.sweep import Sweeper
from coordinator.fuzz.verdict import weigh
from coordinator.fuzz.workload import Workload, lay_out
from coordinator.pool import Pool, open_pool
from coordinator.reports import files
from coordinator.reports.fuzz.report import Finding, FuzzReport, FuzzRun
from coordinator.reports.reach import Reach
from coordinator.reports.text import timestamp
from coordinator.run.context import Run
from coordinator.scenario import bind_scenario
from coordinator.scenario.identities import scenario_of
from coordinator.target.selection import Selection, announce, require_tools, select_tools
from coordinator.target.survey import Survey, surveying
from farm.client import FarmError, Http, Tool
from workers.fuzz.cases.messages import ANSWERS
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.secrets import Placeholders
from workers.fuzz.execute.keeper import ServerGone
from workers.fuzz.instrument.link import OwnCode
from workers.fuzz.instrument.own_code import runtime_of
from workers.fuzz.oracles import RULES
from workers.fuzz.oracles.definitions import broken_schemas
from workers.fuzz.planning import RunnerLine
from workers.fuzz.runner import CaseRunner, RunnerConfig
from workers.fuzz.triage import identity
from workers.fuzz.worker import CaseCounts, FuzzWorker

__all__ = ["FuzzOptions", "run_fuzz"]

_LEARNING_SHARE = 0.4
_READ_BACK_SHARE = 0.1


async def run_fuzz(run: Run[FuzzOptions]) -> FuzzReport:
    options, budget = run.options, TimeBudget(run.options.duration_secs)
    accepted = (
        files.read_report(Path(options.baseline), "fuzz", FuzzReport).findings if options.baseline else []
    )
    scenario = scenario_of(run, options.scenario)
    search = GuidedSearch(run) if options.instrument else None
    async with run.active(), contextlib.AsyncExitStack() as stack:
        with budget.starting():
            # Some tools are listed only to a client that can answer them.
            found, client = await stack.enter_async_context(surveying(run, ANSWERS))
        catalog = await read_catalog(
            run, client, wanted=not found.tools or ("protocol" in options.checks and not options.tools)
        )
        given = None
        if scenario:
            traffic = await bind_scenario(scenario, run, found, client, announcing=False)
            given = GivenCalls(scenario, traffic, found.tools)
        job = _Job(run, found, catalog, budget, given)
        # An HTTP session stays until the end, since deleting one is among the things that crash servers.
        if client.process:
            job.instrumentable = None if search else runtime_of(client.process.pid)
            await client.close()
        with budget.starting():
            if search and (own_code := await run.unless_interrupted(own_code_of(run, found))):
                job.instrument(own_code, search)
        async with contextlib.aclosing(job.runner):
            await job.fuzz()
        return job.report(accepted)


def _with_named(selection: Selection, named: Sequence[Tool]) -> Selection:
    """A scenario's tools are called even if they are destructive."""
    selected = {tool.name for tool in selection.tools}
    more = {tool.name: tool for tool in named if tool.name not in selected}
    return Selection(
        [*selection.tools, *more.values()], [each for each in selection.skipped if each.tool not in more]
    )


class _Job:
    def __init__(
        self,
        run: Run[FuzzOptions],
        found: Survey,
        catalog: Catalog,
        budget: TimeBudget,
        given: GivenCalls | None,
    ) -> None:
        options = run.options
        self._run, self._options, self._found = run, options, found
        self._catalog, self._budget = catalog, budget
        self._scenario, named = given, list(given.tools.values()) if given else []
        self._selection = select_tools(run, found, options.args, given.written_out if given else ())
        if found.tools or not (catalog.subjects or catalog.resources):
            require_tools(found, self._selection)
        announce(run, _with_named(self._selection, named))
        self._tools = [tool.name for tool in self._selection.tools]
        self._config = RunnerConfig(
            found.access,
            tuple(self._selection.tools),
            options.seed,
            options.restart_wait_secs,
            Placeholders(found.tools, run.redact),
        )
        self.runner = CaseRunner(self._config, run.bearer)
        """For learning, which comes before the pool since it shows how many actors are worth starting."""
        self._checks = choose_checks(run, found.access)
        self._log = FaultLog(self._tools)
        self._work = Workload()
        self._started = time.monotonic()
        self._actors = self._nodes = 1
        self._plans: list[SubjectPlan] = []
        self._reach = Reach()
        self._ended_early = True
        self._search: GuidedSearch | None = None
        self.instrumentable: str | None = None

    def instrument(self, own_code: OwnCode, search: GuidedSearch) -> None:
        self._config, self._search = replace(self._config, own_code=own_code), search
        self.runner = CaseRunner(self._config, self._run.bearer)

    async def fuzz(self) -> None:
        self._run.underway = True
        if not {"arguments", "protocol"}.isdisjoint(self._options.checks):
            await self._check_definitions()
        if (start := await self._learn()) is None:
            return
        self._reach, access = start.reach, replace(self._config.access, error_text=start.error_text)
        self._config = replace(self._config, access=access, sentinels=self._checks.sentinels)
        self._plans = plans = list(map(self._config.placeholders.hide, start.plans))
        self._work = work = await asyncio.to_thread(
            lay_out, self._options, self._found.server, plans, self._catalog, self._checks
        )
        if self._search and self.runner.observer:
            learning = self.runner.observer.delta()
            self._search.take_over(work, learning)
            outlined = frozenset(outline.name for outline in learning.outlines)
            self._config = replace(
                self._config, own_code=replace(self.runner.observer.own, outlined=outlined)
            )
        async with contextlib.AsyncExitStack() as stack:
            with self._budget.starting():
                pool = await stack.enter_async_context(open_pool(self._run, FuzzWorker, work.useful_actors))
            self._actors, self._nodes = len(pool.handles), pool.nodes
            config = replace(self._config, access=pool.adapt(self._config.access))
            secs_left = self._budget.secs_left
            await pool.each(lambda handle: handle.call(FuzzWorker.prepare, config, work.sources, secs_left))
            sweeper = Sweeper(self._run, pool, self._log, work.queues, self._budget)
            await self._sweep(pool, sweeper)
            if self._search:
                await self._search.collect(pool)
            if sweeper.gone:
                sweeper.record_loss()
                self._warn_gone(sweeper.gone)
            self._ended_early = sweeper.stopped or sweeper.unsettled
        if self._search:
            secs = self._budget.secs_left + self._config.access.timeout_secs
            await self._run.unless_interrupted(confirm_without_agent(self.runner, self._log), secs)

    async def _check_definitions(self) -> None:
        revision = self._found.server.protocol
        for tool in self._selection.tools:
            for symptom in await asyncio.to_thread(broken_schemas, tool, revision, self._run.redact):
                self._log.add(identity.of_definition(tool.name, symptom))

    async def _learn(self) -> Start | None:
        runner, catalog = self.runner, self._catalog
        line = RunnerLine(runner, catalog.capabilities, follows_code=self._options.guidance)
        secs = _LEARNING_SHARE * self._budget.secs_left
        finding = find_start(
            self._run,
            line,
            self._selection.tools,
            catalog.subjects,
            self._scenario,
            self._config.access.error_text,
            secs,
        )
        try:
            if start := await self._run.unless_interrupted(finding):
                plans = list(map(self._config.placeholders.hide, start.plans))
                secs = _READ_BACK_SHARE * self._budget.secs_left
                self._checks = await with_stores(self._checks, self._run, line, plans, secs)
                start = replace(start, reach=replace(start.reach, calls=line.calls))
        except ServerGone as gone:
            suspect = line.last_outage
            if suspect is None or suspect.outage is None or suspect.by_gateway:
                raise FarmError(f"The server stopped answering before it could be tested: {gone}") from None
            self._log.add(identity.fatal(suspect.case, suspect.outage))
            self._warn_gone(str(gone))
            return None
        if not runner.keeper.shared:
            await runner.keeper.close()
        return start

    async def _sweep(self, pool: Pool[FuzzWorker], sweeper: Sweeper) -> None:
        async def sweep_tools(secs: float) -> None:
            if self._search:
                await self._search.sweep(pool, sweeper, secs)
            else:
                await sweeper.sweep(self._work.tools, secs=secs)

        await run_phases(sweeper, self._work, self._budget, self._options.watch_secs, sweep_tools)

    def report(self, baseline: Sequence[Finding]) -> FuzzReport:
        run, options, queues = self._run, self._options, self._work.queues
        counts = CaseCounts()
        for queue in queues:
            counts.add(queue.counts)
        ordinary = dict.fromkeys(self._tools) | {
            plan.subject.name: plan.base for plan in self._plans if plan.works and plan.subject.is_tool
        }
        findings = []
        for finding in self._log.findings(counts, ordinary, baseline):
            if (rule := RULES[finding.rule]).is_warning:
                guidance = rule.guidance(self._found.server.protocol, self._found.server.transport)
                run.warn(rule.name, f"The server {rule.title}. {guidance.help}")
            else:
                findings.append(finding)
        evidence = weigh(
            self._tools if "arguments" in options.checks else (),
            self._work.tools,
            [queue for queue in queues if queue not in self._work.tools],
            reach=self._reach,
            timed=self._budget.is_limited,
            ended_early=self._ended_early,
            # The other checks have nothing to work with where every call is refused.
            has_usable_probes="protocol" in options.checks or any(plan.works for plan in self._plans),
        )
        for code, message in evidence.warnings:
            run.warn(code, message)
        return FuzzReport(
            server=self._found.server,
            run=FuzzRun(
                started_at=timestamp(run.started_at),
                seed=options.seed,
                actors=self._actors,
                nodes=self._nodes,
                cases=evidence.cases,
                duration_s=round(time.monotonic() - self._started, 1),
                checks=self._checks.names,
                fail_on=options.fail_on,
                complete=evidence.complete,
                interrupted=run.interrupted.is_set(),
                tested=evidence.tested,
                setup_calls=self._reach.calls,
                min_reach_pct=options.min_reach,
            ),
            tools=evidence.tools,
            probes=evidence.probes,
            findings=findings,
            skipped_tools=self._selection.skipped,
            warnings=run.warnings,
            coverage=self._search.coverage if self._search else None,
            instrumentable=self.instrumentable,
        )

    def _warn_gone(self, why: str) -> None:
        advice = ""
        if isinstance(self._run.target, Http):
            advice = (
                f" We waited {self._options.restart_wait_secs:g} s (--restart-wait-secs). To find more than "
                "the first crash, run it under something that restarts it, or use --stdio."
            )
        self._run.warn("server-gone", f"The server did not come back: {why}.{advice}")
