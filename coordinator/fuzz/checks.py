"""Which of the checks that were asked for can run, and what they have to work with."""

from collections.abc import Sequence, Set

from coordinator.fuzz.options import CHECKS, FuzzOptions
from coordinator.run.context import Run
from coordinator.run.events import PhaseBegan
from coordinator.target.selection import has_leave
from farm.client import FarmError
from workers.fuzz.contract import (
    CaseCounts,
    Promise,
    RunnerLine,
    Store,
    SubjectPlan,
    find_landings,
    find_stores,
    has_credentials,
    has_second_user,
)
from workers.worker import Access

_NEEDS_CREDENTIALS = (
    "The access check needs a server on HTTP, and credentials such as --identities or --bearer-env."
)


def choose_checks(run: Run[FuzzOptions], access: Access) -> tuple[str, ...]:
    names = tuple(check for check in CHECKS if check in run.options.checks)
    if "access" in names and not (has_credentials(access, run.bearer) or has_second_user(access)):
        if names == ("access",):
            raise FarmError(_NEEDS_CREDENTIALS)
        if names != CHECKS:
            run.warn("not-checked", _NEEDS_CREDENTIALS)
        names = tuple(name for name in names if name != "access")
    return names


async def stores_for(
    checks: Sequence[str], run: Run[FuzzOptions], line: RunnerLine, plans: Sequence[SubjectPlan], secs: float
) -> list[Store]:
    """Raises ServerGone."""
    stores: list[Store] = []
    if not {"state", "access", "contract"}.isdisjoint(checks):
        run.emit(PhaseBegan("Finding writes that can be read back"))
        await run.unless_interrupted(find_stores(line.play, plans, stores), secs)
    if (
        "state" in checks
        and not stores
        and any(plan.works and plan.effect.makes and not plan.is_simulated for plan in plans)
    ):
        run.warn("not-checked", "Lost writes were not looked for: no write could be read back.")
    return stores


async def trace_arguments(
    checks: Sequence[str], run: Run[FuzzOptions], line: RunnerLine, plans: list[SubjectPlan], secs: float
) -> bool:
    """Adds its landings to each plan. Returns False if the check, asked for alone, has nothing to work with."""
    if "upstream" not in checks:
        return True
    if not any(plan.is_simulated and plan.subject.is_tool for plan in plans):
        if set(run.options.checks) != set(CHECKS):
            run.warn(
                "not-checked", "The upstream check had nothing to work with: no tool's call was simulated."
            )
        return tuple(checks) != ("upstream",)
    run.emit(PhaseBegan("Finding where each argument goes"))
    tools = {tool.name: tool for tool in line.runner.config.tools}
    await run.unless_interrupted(find_landings(line.play, plans, tools), secs)
    return True


def warn_of_untested_promises(run: Run[FuzzOptions], promised: Set[str], counts: CaseCounts) -> None:
    """Asked for by name, the check also tells of the kinds of promise that the server does not make."""
    asked_for = set(run.options.checks) != set(CHECKS)
    untested = [each for each in Promise if each not in counts.tested and (asked_for or each in promised)]
    if untested:
        advice = (
            ""
            if has_leave(run)
            else " With --allow-writes it makes items of its own, and tries SQL that writes."
        )
        run.warn(
            "not-checked", f"The contract check had nothing to work with for: {', '.join(untested)}.{advice}"
        )
