"""Lays the work out, starts the workers, and takes them through the stages."""

import asyncio
import contextlib
from dataclasses import replace

from coordinator.fuzz.crew import crew_for, may_run_two
from coordinator.fuzz.guided_search import GuidedSearch, confirm_without_agent
from coordinator.fuzz.job_state import Job
from coordinator.fuzz.second_look import SecondLook
from coordinator.fuzz.sources import CaseSource, PlainCases
from coordinator.fuzz.stages import stages_of
from coordinator.fuzz.sweeper import Sweeper
from coordinator.fuzz.workload import lay_out
from coordinator.pool import open_pool
from coordinator.target.selection import has_leave
from workers.fuzz.contract import (
    FuzzWorker,
    Spares,
    sentinels_among,
)

_WATCH_SECS = 1.0


async def sweep(job: Job, search: GuidedSearch | None) -> None:
    run, runner, budget, outcome = job.run, job.runner, job.budget, job.outcome
    work, plans, stores = outcome.work, outcome.plans, outcome.stores
    config = replace(
        runner.config,
        sdk=outcome.sdk,
        witnesses=job.witnesses,
        reads_requests="upstream" in job.ground.checks,
        outruns_limits=True,
    )
    await asyncio.to_thread(lay_out, work, run.options, job.ground, plans, stores, has_leave(run))
    if "state" in job.ground.checks:
        config = replace(config, sentinels=sentinels_among(plans, stores))
    if search and runner.observer:
        config = replace(config, own_code=search.begin(work, runner.observer))
    source: CaseSource = search if search and run.options.guidance else PlainCases(work.tools)
    beside = run.contained and may_run_two(run) and (not job.early or await job.early.runs_beside())
    look = SecondLook(run, job.ground, config, outcome, budget, runs_beside=beside)
    async with look.during_the_sweep(), contextlib.AsyncExitStack() as stack:
        crew = crew_for(run, work, job.ground.found.connect_micros / 1e6)
        with budget.starting():
            pool = await stack.enter_async_context(
                open_pool(run, FuzzWorker, crew.useful_actors, crew.most_actors, crew.in_one_actor)
            )
        outcome.actors, outcome.nodes = 1 if pool.in_process else len(pool.handles), pool.nodes
        config = replace(config, access=pool.adapt(config.access), spares=crew.spares)
        secs_left = budget.secs_left
        await pool.each(lambda handle: handle.call(FuzzWorker.prepare, config, work.sources, secs_left))
        if pool.in_process and (not search or search.joins_late):
            await pool.handles[0].call(FuzzWorker.take_spare_of, runner)
        runner.keeper.spare.policy = Spares.NEVER
        await runner.keeper.spare.close()
        sweeper = Sweeper(run, pool, outcome.log, work.queues, budget, source)
        await _play_stages(job, sweeper, overlapping=run.contained and len(pool.handles) > 1)
        if search:
            await search.collect(pool)
            outcome.coverage = search.coverage
        outcome.ended_early = job.ended_early(sweeper)
        if config.teardowns:
            job.removals = await pool.each(lambda handle: handle.call(FuzzWorker.finish))
    job.removals.append(look.removals)
    if search:
        secs = budget.secs_left + config.access.timeout_secs
        await run.unless_interrupted(confirm_without_agent(runner, outcome.log), secs)


async def _play_stages(job: Job, sweeper: Sweeper, overlapping: bool) -> None:
    work, budget, watch_secs = job.outcome.work, job.budget, job.run.options.watch_secs
    if job.early and await job.early.runs_beside():
        work = replace(work, envelope=[])
    after_tools = min(max(_WATCH_SECS if work.tools else 0, watch_secs), budget.secs_left / 4)
    parts = stages_of(work, is_timed=budget.is_limited, overlapping=overlapping)
    for stages, secs in zip(parts, (after_tools, watch_secs), strict=False):
        await sweeper.sweep(stages, overlapping=overlapping, until_left=secs)
        await sweeper.watch(secs)
