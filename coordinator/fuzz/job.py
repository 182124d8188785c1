"""A fuzz run from start to end: survey, learn, sweep on the pool, report."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from coordinator.fuzz.access import access_is_unchecked
from coordinator.fuzz.baseline import accepted_by
from coordinator.fuzz.budget import TimeBudget
from coordinator.fuzz.checks import stores_for, trace_arguments
from coordinator.fuzz.clients import check_clients_alone, with_refusals
from coordinator.fuzz.crew import crew_for, may_run_two
from coordinator.fuzz.early import EarlyProbes
from coordinator.fuzz.findings import FaultLog
from coordinator.fuzz.groundwork import Groundwork, lay_groundwork
from coordinator.fuzz.guided_search import GuidedSearch, confirm_without_agent, own_code_of
from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.outcome import FuzzOutcome, report_of
from coordinator.fuzz.second_look import SecondLook
from coordinator.fuzz.sources import CaseSource, PlainCases
from coordinator.fuzz.stages import stages_of
from coordinator.fuzz.starting import find_start
from coordinator.fuzz.sweep import Sweeper
from coordinator.fuzz.workload import lay_out, lay_out_envelope
from coordinator.pool import open_pool
from coordinator.reports import files
from coordinator.reports.fuzz.report import FuzzReport
from coordinator.run.context import Run
from coordinator.scenario.identities import scenario_of
from coordinator.target.selection import has_leave
from coordinator.target.survey import surveying
from farm.client import FarmError, Stdio
from workers.fuzz.contract import (
    ANSWERS,
    WHICH_SDK,
    CaseCounts,
    CaseRunner,
    Fault,
    FuzzWorker,
    Removals,
    RunnerLine,
    Sdk,
    ServerGone,
    Spares,
    Step,
    Walls,
    definition_faults,
    sdk_behind,
    sentinels_among,
)

__all__ = ["FuzzOptions", "run_fuzz"]

_LEARNING_SHARE = 0.4
_READ_BACK_SHARE = 0.1
_NAMING_SECS, _NAMING_A_LAUNCHED_SECS = 10.0, 1.0
_WATCH_SECS = 1.0


async def run_fuzz(run: Run[FuzzOptions]) -> FuzzReport:
    options, budget = run.options, TimeBudget(run.options.duration_secs)
    baseline = files.read_report(Path(options.baseline), "fuzz", FuzzReport) if options.baseline else None
    if set(options.checks) == {"clients"}:
        return await check_clients_alone(run, baseline)
    scenario = scenario_of(run, options.scenario)
    search = GuidedSearch(run) if options.instrument else None
    async with run.active(), contextlib.AsyncExitStack() as stack:
        with budget.starting():
            # Some tools are listed only to a client that can answer them.
            found, client = await stack.enter_async_context(surveying(run, ANSWERS))
        ground = await lay_groundwork(run, found, client, scenario)
        # An HTTP session stays until the end, since deleting one is among the things that crash servers.
        learns_inside = search is not None and not search.joins_late
        surveyed = client.process if isinstance(run.target, Stdio) and not learns_inside else None
        if client.process and not surveyed:
            await client.close()
        with budget.starting():
            own_code = await run.unless_interrupted(own_code_of(run, found)) if learns_inside else None
        if search and search.joins_late:
            await stack.enter_async_context(search.finding_own_code(found))
        # It learns before there is a pool, since that shows how many actors are worth starting.
        walls = Walls() if run.target.launch and run.target.launch.sandbox else None
        runner = CaseRunner(replace(ground.config, own_code=own_code, walls=walls), run.bearer)
        job, run.underway = _Job(run, ground, runner, budget), True
        async with contextlib.aclosing(runner):
            if surveyed:
                await runner.keeper.adopt(surveyed)
            async with job.probing_early():
                if has_a_server := await job.learn(search):
                    await job.sweep(search if runner.observer else None)
            if has_a_server:
                await job.name_the_sdk()
            if baseline:
                job.outcome.accepted = await accepted_by(baseline, run, job.outcome.log, runner)
            for tool, why in Removals.problems([*job.removals, await runner.finish()]).items():
                run.warn("teardown-failed", f"The teardown failed, so test data may be left: {tool}: {why}")
        return report_of(run, ground, job.outcome)


class _Job:
    def __init__(
        self, run: Run[FuzzOptions], ground: Groundwork, runner: CaseRunner, budget: TimeBudget
    ) -> None:
        self._run, self._ground, self._runner, self._budget = run, ground, runner, budget
        self.outcome = FuzzOutcome(FaultLog(ground.tool_names), work=lay_out_envelope(ground))
        self.removals: list[Removals] = []
        self._witnesses: tuple[Step, ...] = ()
        self._early: EarlyProbes | None = None

    @contextlib.asynccontextmanager
    async def probing_early(self) -> AsyncIterator[None]:
        run, outcome = self._run, self.outcome
        if self._runner.observer or not (may_run_two(run) and outcome.work.envelope):
            yield
            return
        self._early = EarlyProbes(run, outcome.work, self._runner, self._budget)
        async with contextlib.aclosing(self._early):
            yield
            if sweeper := await self._early.finish(outcome.log):
                outcome.ended_early |= self._ended_early(sweeper)

    async def learn(self, search: GuidedSearch | None) -> bool:
        """Returns whether there is a server to go on with."""
        run, ground, runner, outcome = self._run, self._ground, self._runner, self.outcome
        bad_schemas: list[Fault] = []
        if not {"arguments", "protocol", "contract"}.isdisjoint(ground.checks):
            for tool in (tool for tool in ground.found.tools if tool.name in ground.tool_names):
                bad_schemas += await definition_faults(tool, ground.found.server.protocol, run.redact)
        for fault in with_refusals(run, ground.clients, bad_schemas):
            outcome.log.add(fault)
        line = RunnerLine(runner, ground.capabilities, follows_code=run.options.guidance)
        try:
            secs = _LEARNING_SHARE * self._budget.secs_left
            if (start := await run.unless_interrupted(find_start(run, line, ground, secs))) is None:
                return False
            if search and search.joins_late:
                await search.join(runner)
            secs = _READ_BACK_SHARE * self._budget.secs_left
            has_work = await trace_arguments(ground.checks, run, line, start[0], secs)
            outcome.stores = await stores_for(ground.checks, run, line, start[0], secs)
        except ServerGone as gone:
            if (fatal := line.fatal_fault()) is None:
                raise FarmError(f"The server stopped answering before it could be tested: {gone}") from None
            self._note_loss(str(gone), fatal)
            return False
        outcome.plans, outcome.reach = start[0], replace(start[1], calls=line.calls)
        outcome.largest_replies, outcome.revived_after = line.largest_replies, line.reviver.revived_after
        self._witnesses = tuple(line.reviver.witnesses.values())
        outcome.unchecked = access_is_unchecked(run, ground, outcome.plans, outcome.stores) or not has_work
        await runner.tear_down()
        if self._early:
            await self._early.runs_beside()  # Which shows only while this server is up.
        if not runner.keeper.shared:
            outcome.sdk = await self._ask_for_the_sdk(_NAMING_A_LAUNCHED_SECS)
            await runner.keeper.reset()
        return True

    async def sweep(self, search: GuidedSearch | None) -> None:
        run, runner, budget, outcome = self._run, self._runner, self._budget, self.outcome
        plans, stores, config = (
            outcome.plans,
            outcome.stores,
            replace(
                runner.config,
                sdk=outcome.sdk,
                witnesses=self._witnesses,
                reads_requests="upstream" in self._ground.checks,
            ),
        )
        work = outcome.work
        await asyncio.to_thread(lay_out, work, run.options, self._ground, plans, stores, has_leave(run))
        if "state" in self._ground.checks:
            config = replace(config, sentinels=sentinels_among(plans, stores))
        if search and runner.observer:
            config = replace(config, own_code=search.begin(work, runner.observer))
        source: CaseSource = search if search and run.options.guidance else PlainCases(work.tools)
        beside = run.contained and may_run_two(run) and (not self._early or await self._early.runs_beside())
        look = SecondLook(run, self._ground, config, outcome, budget, runs_beside=beside)
        async with look.during_the_sweep(), contextlib.AsyncExitStack() as stack:
            crew = crew_for(run, work, self._ground.found.connect_micros / 1e6)
            with budget.starting():
                pool = await stack.enter_async_context(
                    open_pool(run, FuzzWorker, crew.useful_actors, crew.most_actors, crew.in_one_actor)
                )
            outcome.actors, outcome.nodes = 1 if pool.in_process else len(pool.handles), pool.nodes
            config, secs_left = (
                replace(config, access=pool.adapt(config.access), spares=crew.spares),
                budget.secs_left,
            )
            await pool.each(lambda handle: handle.call(FuzzWorker.prepare, config, work.sources, secs_left))
            if pool.in_process and (not search or search.joins_late):
                await pool.handles[0].call(FuzzWorker.take_spare_of, runner)
            runner.keeper.spare.policy = Spares.NEVER
            await runner.keeper.spare.close()
            sweeper = Sweeper(run, pool, outcome.log, work.queues, budget, source)
            await self._play_stages(sweeper, overlapping=run.contained and len(pool.handles) > 1)
            if search:
                await search.collect(pool)
                outcome.coverage = search.coverage
            outcome.ended_early = self._ended_early(sweeper)
            if config.teardowns:
                self.removals = await pool.each(lambda handle: handle.call(FuzzWorker.finish))
        self.removals.append(look.removals)
        if search:
            secs = budget.secs_left + config.access.timeout_secs
            await run.unless_interrupted(confirm_without_agent(runner, outcome.log), secs)

    async def _play_stages(self, sweeper: Sweeper, overlapping: bool) -> None:
        work, budget, watch_secs = self.outcome.work, self._budget, self._run.options.watch_secs
        if self._early and await self._early.runs_beside():
            work = replace(work, envelope=[])
        after_tools = min(max(_WATCH_SECS, watch_secs) if work.tools else 0, budget.secs_left / 4)
        parts = stages_of(work, is_timed=budget.is_limited, overlapping=overlapping)
        for stages, secs in zip(parts, (after_tools, watch_secs), strict=False):
            await sweeper.sweep(stages, overlapping=overlapping, until_left=secs)
            await sweeper.watch(secs)

    def _ended_early(self, sweeper: Sweeper) -> bool:
        if sweeper.gone:
            self._note_loss(sweeper.gone, sweeper.incidents.fatal_fault())
        return sweeper.stopped or sweeper.unsettled

    async def name_the_sdk(self) -> None:
        """A short run may have sent no case that tells."""
        outcome = self.outcome
        outcome.sdk = outcome.sdk or CaseCounts.total(queue.counts for queue in outcome.work.queues).sdk
        if outcome.sdk is None and self._runner.keeper.shared and outcome.log.may_hold_a_fault_of_an_sdk():
            outcome.sdk = await self._ask_for_the_sdk(None)

    async def _ask_for_the_sdk(self, patience_secs: float | None) -> Sdk | None:
        """The question may crash a server, so each gets it once we are done with it."""
        with contextlib.suppress(ServerGone):
            seen = await self._run.unless_interrupted(
                self._runner.run(WHICH_SDK, patience_secs), _NAMING_SECS
            )
            return sdk_behind(seen.transcript) if seen else None
        return None

    def _note_loss(self, why: str, fatal: Fault | None) -> None:
        if fatal:
            self.outcome.log.add(fatal)
        advice = (
            f" We waited {self._run.options.restart_wait_secs:g} s (--restart-wait-secs). To find more than "
            "the first crash, run it under something that restarts it, or give its command after --."
        )
        self._run.warn(
            "server-gone", f"The server did not come back: {why}.{advice * self._runner.keeper.shared}"
        )
