"""Planning a comparison. Calls are learned on the baseline, since a broken target would teach only broken ones."""

import contextlib
import copy
from collections.abc import AsyncIterator
from dataclasses import replace

from coordinator.reports.common import SkippedTool
from coordinator.run.context import Run
from coordinator.scenario import Scenario
from coordinator.storm.gates import ERROR_RATE
from coordinator.storm.options import StormOptions
from coordinator.storm.planning import Planned, plan_storm, session_mode
from coordinator.storm.serving import serving
from coordinator.target.selection import why_skipped
from coordinator.target.survey import Survey, surveying
from farm.client import FarmError, Stdio, Target, Tool
from workers.storm.plan import Traffic

_GATES_ON_SLICES = (
    "The target rests while the baseline is loaded, so no queue has time to grow. "
    "Whether it carries this load for long is for a storm without --against to show."
)


@contextlib.asynccontextmanager
async def plan_against(
    run: Run[StormOptions], scenario: Scenario | None
) -> AsyncIterator[tuple[Planned, Survey | None]]:
    """The plan for the target, and what the baseline is, if there is one."""
    if run.options.against is None:
        async with plan_storm(run, run.options, scenario) as planned:
            yield planned, None
        return
    session_mode(run, run.options, scenario)
    async with surveying(run, scenario.answers if scenario else None) as (target, _):
        pass

    def of_both(baseline: list[Tool]) -> list[Tool]:
        """A tool that may not be called on the target is called on neither."""
        new = {tool.name: tool for tool in target.tools}
        barred = {name: tool for name, tool in new.items() if why_skipped(run, target, tool, False)}
        return list((new | {tool.name: tool for tool in baseline} | barred).values())

    async with contextlib.AsyncExitStack() as stack:
        try:
            baseline = await _run_on(run, run.options.against)
            learned = await stack.enter_async_context(plan_storm(baseline, run.options, scenario, of_both))
        except FarmError as error:
            raise FarmError(f"--against: {error}") from None
        if learned.launched:  # Both start afresh, so that neither is the warmer.
            await learned.launched.close()
        access, served = await stack.enter_async_context(serving(run, target.access))
        yield (
            replace(_for_target(run, learned, replace(target, access=access)), served=served),
            learned.survey,
        )


async def _run_on(run: Run[StormOptions], target: Target) -> Run[StormOptions]:
    """It gets the target's credentials and excluded tools, and a launched one the target's sandbox."""
    run.redact.add(*target.secrets())
    if isinstance(target, Stdio) and (ours := run.target.launch) and ours.sandbox:
        target = await run.installed(target.in_sandbox_of(ours))
    baseline = copy.copy(run)
    baseline.target = replace(target, tool_filter=run.target.tool_filter)
    return baseline


def _for_target(run: Run[StormOptions], learned: Planned, target: Survey) -> Planned:
    """Without what only the target can do."""
    plan, baseline = learned.plan, learned.survey
    traffic = _for_tools(plan.traffic, {tool.name for tool in baseline.tools})
    if not traffic.deck:
        raise FarmError("Nothing to compare: the baseline has none of the tools to be called.")
    new = [SkippedTool(row, "the baseline lacks it") for row in plan.traffic.rows if row not in traffic.rows]
    spoken = [f"{each.protocol} over {each.transport}" for each in (baseline.server, target.server)]
    if spoken[0] != spoken[1]:
        run.warn(
            "different-settings",
            f"The baseline speaks {spoken[0]} and the target {spoken[1]}, so a change may not be the server's doing.",
        )
    if any(learned.limits.of(row).keys() - {ERROR_RATE} for row in traffic.rows):
        run.warn("gates-on-slices", _GATES_ON_SLICES)
    access = replace(plan.access, target=target.access.target, task_tools=target.access.task_tools)
    return replace(
        learned,
        survey=target,
        plan=replace(plan, access=access, traffic=traffic),
        skipped=learned.skipped + new,
        launched=None,
        reach=replace(learned.reach, reached=frozenset()),  # The target has yet to show it.
    )


def _for_tools(traffic: Traffic, tools: set[str]) -> Traffic:
    """Without the flows that call any other."""
    kept = {
        place: flow
        for place, flow in enumerate(traffic.flows)
        if all(step.method != "tools/call" or step.variants[0].get("name") in tools for step in flow.steps)
    }
    places = {old: new for new, old in enumerate(kept)}
    rows = {old: new for new, old in enumerate(sorted({s.row for flow in kept.values() for s in flow.steps}))}
    return replace(
        traffic,
        rows=tuple(traffic.rows[row] for row in rows),
        flows=tuple(
            replace(flow, steps=tuple(replace(s, row=rows[s.row]) for s in flow.steps))
            for flow in kept.values()
        ),
        deck=tuple(places[flow] for flow in traffic.deck if flow in places),
    )
