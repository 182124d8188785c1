"""What the access check has nothing to work with."""

from collections.abc import Sequence

from coordinator.fuzz.groundwork import Groundwork
from coordinator.fuzz.options import CHECKS, FuzzOptions
from coordinator.reports.reach import left_out
from coordinator.reports.text import shorten
from coordinator.run.context import Run
from farm.meaning import Effect
from workers.fuzz.contract import Store, SubjectPlan, has_second_user


def access_is_unchecked(
    run: Run[FuzzOptions], ground: Groundwork, plans: Sequence[SubjectPlan], stores: Sequence[Store]
) -> bool:
    """Warns of each gap. True where one leaves the run incomplete."""

    def warn(why: str) -> None:
        run.warn("not-checked", f"Whether users are kept apart was not checked{why}.")

    if "access" not in ground.checks:
        return False
    if not has_second_user(ground.found.access):
        warn(": that takes --identities with two users")
        return False
    asked_for = set(run.options.checks) != set(CHECKS)
    refused = [plan.subject.name for plan in plans if plan.effect.makes and not plan.works]
    if refused:
        warn(f" for {shorten(', '.join(refused), 200)}: the first user's write was refused. Try --args")
    if stores:
        return asked_for and bool(refused)
    needs_leave = left_out(ground.selection.skipped) > 0
    if not refused:
        warn(": no write could be read back" + ". It may need --allow-writes" * needs_leave)
    return asked_for or needs_leave or any(plan.effect is not Effect.READS for plan in plans)
