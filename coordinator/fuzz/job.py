"""A fuzz run from start to end: survey, learn, sweep on the pool, report."""

import contextlib
from dataclasses import replace
from pathlib import Path

from coordinator.fuzz.baseline import accepted_by
from coordinator.fuzz.budget import TimeBudget
from coordinator.fuzz.clients import check_clients_alone
from coordinator.fuzz.findings import FaultLog
from coordinator.fuzz.groundwork import lay_groundwork
from coordinator.fuzz.guided_search import GuidedSearch, own_code_of
from coordinator.fuzz.job_state import Job
from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.outcome import FuzzOutcome, report_of
from coordinator.fuzz.preparing import prepare, probing_early
from coordinator.fuzz.sweeping import sweep
from coordinator.fuzz.workload import lay_out_envelope
from coordinator.reports import files
from coordinator.reports.fuzz.report import FuzzReport
from coordinator.run.context import Run
from coordinator.scenario.identities import scenario_of
from coordinator.target.survey import surveying
from farm.client import Stdio
from workers.fuzz.contract import (
    ANSWERS,
    CaseRunner,
    Removals,
    Walls,
)

__all__ = ["FuzzOptions", "run_fuzz"]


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
        outcome = FuzzOutcome(FaultLog(ground.tool_names), work=lay_out_envelope(ground))
        job, run.underway = Job(run, ground, runner, budget, outcome), True
        async with contextlib.aclosing(runner):
            if surveyed:
                await runner.keeper.adopt(surveyed)
            async with probing_early(job):
                if has_a_server := await prepare(job, search):
                    await sweep(job, search if runner.observer else None)
            if has_a_server:
                await job.name_the_sdk()
            if baseline:
                outcome.accepted = await accepted_by(baseline, run, outcome.log, runner)
            for tool, why in Removals.problems([*job.removals, await runner.finish()]).items():
                run.warn("teardown-failed", f"The teardown failed, so test data may be left: {tool}: {why}")
        return report_of(run, ground, outcome)
