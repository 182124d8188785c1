"""A fuzz run from start to end: survey, learn, sweep on the pool, report."""

import asyncio
import contextlib
from dataclasses import replace
from pathlib import Path

from coordinator.fuzz.baseline import accepted_by
from coordinator.fuzz.budget import TimeBudget
from coordinator.fuzz.checks import choose_checks, with_stores
from coordinator.fuzz.findings import FaultLog
from coordinator.fuzz.groundwork import Groundwork, lay_groundwork
from coordinator.fuzz.guided_search import GuidedSearch, confirm_without_agent, own_code_of
from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.outcome import FuzzOutcome, report_of
from coordinator.fuzz.phases import run_phases
from coordinator.fuzz.sources import CaseSource, PlainCases
from coordinator.fuzz.starting import find_start
from coordinator.fuzz.sweep import Sweeper
from coordinator.fuzz.workload import lay_out
from coordinator.pool import open_pool
from coordinator.reports import files
from coordinator.reports.fuzz.report import FuzzReport
from coordinator.run.context import Run
from coordinator.scenario.identities import scenario_of
from coordinator.target.survey import surveying
from farm.client import FarmError, Http
from workers.fuzz.contract import (
    ANSWERS,
    CaseRunner,
    FuzzWorker,
    RunnerLine,
    ServerGone,
    Walls,
    definition_faults,
)

__all__ = ["FuzzOptions", "run_fuzz"]

_LEARNING_SHARE = 0.4
_READ_BACK_SHARE = 0.1


async def run_fuzz(run: Run[FuzzOptions]) -> FuzzReport:
    options, budget = run.options, TimeBudget(run.options.duration_secs)
    baseline = files.read_report(Path(options.baseline), "fuzz", FuzzReport) if options.baseline else None
    scenario = scenario_of(run, options.scenario)
    search = GuidedSearch(run) if options.instrument else None
    async with run.active(), contextlib.AsyncExitStack() as stack:
        with budget.starting():
            # Some tools are listed only to a client that can answer them.
            found, client = await stack.enter_async_context(surveying(run, ANSWERS))
        ground = await lay_groundwork(run, found, client, scenario)
        outcome = FuzzOutcome(FaultLog(ground.tool_names), choose_checks(run, found.access))
        # An HTTP session stays until the end, since deleting one is among the things that crash servers.
        if client.process:
            await client.close()
        with budget.starting():
            own_code = await run.unless_interrupted(own_code_of(run, found)) if search else None
        # It learns before there is a pool, since that shows how many actors are worth starting.
        walls = Walls() if run.target.launch and run.target.launch.sandbox else None
        runner = CaseRunner(replace(ground.config, own_code=own_code, walls=walls), run.bearer)
        run.underway = True
        async with contextlib.aclosing(runner):
            if not {"arguments", "protocol"}.isdisjoint(options.checks):
                for tool in (tool for tool in found.tools if tool.name in ground.tool_names):
                    for fault in await definition_faults(tool, found.server.protocol, run.redact):
                        outcome.log.add(fault)
            if await _learn(run, ground, runner, budget, outcome):
                await _sweep(run, ground, runner, budget, outcome, search if own_code else None)
            if baseline:
                outcome.accepted = await accepted_by(baseline, run, outcome.log, runner)
        return report_of(run, ground, outcome)


async def _learn(
    run: Run[FuzzOptions], ground: Groundwork, runner: CaseRunner, budget: TimeBudget, outcome: FuzzOutcome
) -> bool:
    """Returns whether there is a server to go on with."""
    line = RunnerLine(runner, ground.catalog.capabilities, follows_code=run.options.guidance)
    try:
        start = await run.unless_interrupted(
            find_start(run, line, ground, _LEARNING_SHARE * budget.secs_left)
        )
        if start is None:
            return False
        secs = _READ_BACK_SHARE * budget.secs_left
        outcome.checks = await with_stores(outcome.checks, run, line, start.plans, secs)
    except ServerGone as gone:
        if (fault := line.fatal_fault()) is None:
            raise FarmError(f"The server stopped answering before it could be tested: {gone}") from None
        outcome.log.add(fault)
        _warn_gone(run, str(gone))
        return False
    outcome.plans, outcome.reach = start.plans, replace(start.reach, calls=line.calls)
    await runner.tear_down()
    if not runner.keeper.shared:
        await runner.keeper.close()
    return True


async def _sweep(
    run: Run[FuzzOptions],
    ground: Groundwork,
    runner: CaseRunner,
    budget: TimeBudget,
    outcome: FuzzOutcome,
    search: GuidedSearch | None,
) -> None:
    outcome.work = work = await asyncio.to_thread(
        lay_out, run.options, ground.found.server, outcome.plans, ground.catalog, outcome.checks
    )
    config = replace(runner.config, sentinels=outcome.checks.sentinels)
    if search and runner.observer:
        config = replace(config, own_code=search.begin(work, runner.observer))
    source: CaseSource = search if search and run.options.guidance else PlainCases(work.tools)
    async with contextlib.AsyncExitStack() as stack:
        # A launched HTTP server has just the one port.
        most = 1 if isinstance(run.target, Http) and run.target.launch else None
        with budget.starting():
            pool = await stack.enter_async_context(open_pool(run, FuzzWorker, work.useful_actors, most))
        outcome.actors, outcome.nodes = len(pool.handles), pool.nodes
        config, secs_left = replace(config, access=pool.adapt(config.access)), budget.secs_left
        await pool.each(lambda handle: handle.call(FuzzWorker.prepare, config, work.sources, secs_left))
        sweeper = Sweeper(run, pool, outcome.log, work.queues, budget)
        await run_phases(sweeper, work, source, budget, run.options.watch_secs)
        if search:
            await search.collect(pool)
            outcome.coverage = search.coverage
        if sweeper.gone:
            sweeper.record_loss()
            _warn_gone(run, sweeper.gone)
        outcome.ended_early = sweeper.stopped or sweeper.unsettled
    if search:
        secs = budget.secs_left + config.access.timeout_secs
        await run.unless_interrupted(confirm_without_agent(runner, outcome.log), secs)


def _warn_gone(run: Run[FuzzOptions], why: str) -> None:
    advice = ""
    if not run.target.launch:
        advice = (
            f" We waited {run.options.restart_wait_secs:g} s (--restart-wait-secs). To find more than "
            "the first crash, run it under something that restarts it, or give its command after --."
        )
    run.warn("server-gone", f"The server did not come back: {why}.{advice}")
