"""Which of the checks that were asked for can run, and what they have to work with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from coordinator.fuzz.options import CHECKS, FuzzOptions
from coordinator.run.context import Run
from coordinator.run.events import PhaseBegan
from farm.client import FarmError
from workers.fuzz.contract import (
    RunnerLine,
    Step,
    Store,
    SubjectPlan,
    find_stores,
    has_credentials,
    has_second_user,
    sentinels_among,
)
from workers.worker import Access

_NEEDS_CREDENTIALS = (
    "The access check needs a server on HTTP, and credentials such as --identities or --bearer-env."
)


@dataclass(frozen=True, slots=True)
class Checks:
    names: tuple[str, ...]
    has_second_user: bool = False
    stores: Sequence[Store] = ()
    sentinels: tuple[Step, ...] = ()


def choose_checks(run: Run[FuzzOptions], access: Access) -> Checks:
    names = tuple(check for check in CHECKS if check in run.options.checks)
    if "access" in names and not (has_credentials(access, run.bearer) or has_second_user(access)):
        if names == ("access",):
            raise FarmError(_NEEDS_CREDENTIALS)
        if names != CHECKS:
            run.warn("not-checked", _NEEDS_CREDENTIALS)
        names = tuple(name for name in names if name != "access")
    return Checks(names, has_second_user(access))


async def with_stores(
    checks: Checks, run: Run[FuzzOptions], line: RunnerLine, plans: Sequence[SubjectPlan], secs: float
) -> Checks:
    """Raises ServerGone."""
    stores: list[Store] = []
    if "state" in checks.names or "access" in checks.names:
        run.emit(PhaseBegan("Finding writes that can be read back"))

        async def find() -> None:
            async for store in find_stores(line.play, plans):
                stores.append(store)

        await run.unless_interrupted(find(), secs)
    if "access" in checks.names and not (stores and checks.has_second_user):
        why = (
            "no write could be read back"
            if checks.has_second_user
            else "that takes --identities with two users"
        )
        run.warn("not-checked", f"Whether users are kept apart was not checked: {why}.")
    if "state" in checks.names and not stores and any(plan.works and plan.effect.makes for plan in plans):
        run.warn("not-checked", "Lost writes were not looked for: no write could be read back.")
    readers = [read.calls for store in stores for read in store.reads]
    return replace(
        checks, stores=stores, sentinels=sentinels_among(plans, readers) if "state" in checks.names else ()
    )
