"""All that a fuzz run finds out before its sweep, and the probes that it plays meanwhile."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace

from coordinator.fuzz.access import access_is_unchecked
from coordinator.fuzz.checks import stores_for, trace_arguments
from coordinator.fuzz.clients import with_refusals
from coordinator.fuzz.crew import may_run_two
from coordinator.fuzz.early import EarlyProbes
from coordinator.fuzz.guided_search import GuidedSearch
from coordinator.fuzz.job_state import Job
from coordinator.fuzz.starting import find_start
from farm.client import FarmError
from workers.fuzz.contract import (
    Fault,
    RunnerLine,
    ServerGone,
    definition_faults,
)

_LEARNING_SHARE = 0.4
_READ_BACK_SHARE = 0.1
_NAMING_A_LAUNCHED_SECS = 1.0


@contextlib.asynccontextmanager
async def probing_early(job: Job) -> AsyncIterator[None]:
    run, outcome = job.run, job.outcome
    if job.runner.observer or not (may_run_two(run) and outcome.work.envelope):
        yield
        return
    job.early = EarlyProbes(run, outcome.work, job.runner, job.budget)
    async with contextlib.aclosing(job.early):
        yield
        if sweeper := await job.early.finish(outcome.log):
            outcome.ended_early |= job.ended_early(sweeper)


async def prepare(job: Job, search: GuidedSearch | None) -> bool:
    """Returns whether there is a server to go on with."""
    run, ground, runner, outcome = job.run, job.ground, job.runner, job.outcome
    bad_schemas: list[Fault] = []
    if not {"arguments", "protocol", "contract"}.isdisjoint(ground.checks):
        for tool in (tool for tool in ground.found.tools if tool.name in ground.tool_names):
            bad_schemas += await definition_faults(tool, ground.found.server.protocol, run.redact)
    for fault in with_refusals(run, ground.clients, bad_schemas):
        outcome.log.add(fault)
    line = RunnerLine(runner, ground.capabilities, follows_code=run.options.guidance)
    try:
        secs = _LEARNING_SHARE * job.budget.secs_left
        if (start := await run.unless_interrupted(find_start(run, line, ground, secs))) is None:
            return False
        if search and search.joins_late:
            await search.join(runner)
        secs = _READ_BACK_SHARE * job.budget.secs_left
        has_work = await trace_arguments(ground.checks, run, line, start[0], secs)
        outcome.stores = await stores_for(ground.checks, run, line, start[0], secs)
    except ServerGone as gone:
        if (fatal := line.fatal_fault()) is None:
            raise FarmError(f"The server stopped answering before it could be tested: {gone}") from None
        job.note_loss(str(gone), fatal)
        return False
    outcome.plans, outcome.reach = start[0], replace(start[1], calls=line.calls)
    outcome.largest_replies, outcome.revived_after = line.largest_replies, line.reviver.revived_after
    job.witnesses = tuple(line.reviver.witnesses.values())
    outcome.unchecked = access_is_unchecked(run, ground, outcome.plans, outcome.stores) or not has_work
    await runner.tear_down()
    if job.early:
        await job.early.runs_beside()  # Which shows only while this server is up.
    if not runner.keeper.shared:
        outcome.sdk = await job.ask_for_the_sdk(_NAMING_A_LAUNCHED_SECS)
        await runner.keeper.reset()
    return True
