"""Finds the call that each subject's cases start from: the user's, or a learned one."""

import asyncio
import contextlib
import math
import time
from dataclasses import replace

from coordinator.fuzz.crew import may_run_two
from coordinator.fuzz.groundwork import Groundwork
from coordinator.fuzz.options import FuzzOptions
from coordinator.reports.reach import Reach
from coordinator.run.context import Run
from coordinator.run.events import PhaseBegan
from coordinator.target.learning import learn
from farm.client import Tool
from workers.fuzz.contract import Planner, RunnerLine, Subject, SubjectPlan

_SEARCH_SHARE = 0.6
"""Of the time. The rest is for trying each call out as a case."""


async def find_start(
    run: Run[FuzzOptions], line: RunnerLine, ground: Groundwork, secs: float
) -> tuple[list[SubjectPlan], Reach]:
    """The plans hold no credential. The line's runner is told what was learned, too. Raises ServerGone."""
    options, deadline = run.options, time.monotonic() + secs
    tools, others, scenario = ground.selection.tools, ground.subjects, ground.scenario
    subjects = [*map(Subject.of_tool, tools), *others]
    callees = [*tools, *(Tool(s.label, s.schema, description=s.description, read_only=True) for s in others)]
    named, given = (scenario.tools.values(), scenario.by_tool(whole_setup=False)) if scenario else ((), {})
    learned = await learn(
        run,
        line,
        ground.found.access.error_text,
        [tool for tool in callees if tool.name not in given],
        options.args,
        requesters={subject.label: subject.request for subject in others},
        secs=_SEARCH_SHARE * secs,
    )
    teardowns = (*Planner.teardowns(learned.tools), *(scenario.teardowns if scenario else ()))
    line.runner.use(learned.error_text, () if run.contained else teardowns)
    if may_run_two(run) and not options.instrument:
        await line.runner.keeper.spare.prepare(now=True)  # For the sweep.
    planner = Planner(line, [*callees, *named], options.seed)
    plans: dict[str, SubjectPlan] = {}
    for subject in subjects:
        await asyncio.sleep(0)
        plans[subject.label] = planner.draft(subject, {**learned.tools, **given})
    known = Reach.of(learned).knowing(tools)
    reached, why_not = set(known.reached), dict(known.why_not)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(deadline - time.monotonic() if math.isfinite(secs) else None):
            for label in (label for label in list(plans) if label not in why_not):
                run.emit(PhaseBegan(f"Trying the call to {label}"))
                plans[label], refusal = await planner.try_out(plans[label])
                if refusal is not None and scenario and label in given:
                    fuller = planner.draft(plans[label].subject, scenario.by_tool(whole_setup=True))
                    plans[label], refusal = await planner.try_out(fuller)
                if refusal is None:
                    reached.add(label)
                elif label not in reached:
                    why_not[label] = refusal
            for label, plan in plans.items():
                plans[label] = await planner.with_traits(plan)
    await line.runner.keeper.ready()
    reach = replace(known, reached=frozenset(reached), why_not=why_not)
    marked = (
        replace(plan, costly=label in line.costly, wears_out=label in line.reviver.suspects)
        for label, plan in plans.items()
    )
    return list(map(ground.config.placeholders.hide, marked)), reach
