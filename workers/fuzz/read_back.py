"""Finds, by trying, which tools give back what another has written."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import msgspec

from farm.meaning import Effect
from workers.fuzz.cases.parts import Part
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import Case
from workers.fuzz.cases.stores import Store, drafts
from workers.fuzz.oracles.state import markers_in
from workers.fuzz.runner import Observation

_MAX_WRITERS, _MAX_READERS, _MAX_STORES = 12, 16, 6
_SLOWEST_SECS = 1.0


async def find_stores(
    play: Callable[[Case], Awaitable[Observation]], plans: Sequence[SubjectPlan], stores: list[Store]
) -> None:
    """Adds to `stores` as it goes, each with only the reads that showed its marker, lists first. Raises ServerGone."""
    usable = [plan for plan in plans if plan.works and plan.subject.is_tool and plan.secs < _SLOWEST_SECS]
    writers = [plan for plan in usable if plan.effect.makes or plan.effect is Effect.CHANGES]
    for writer in sorted(writers, key=lambda plan: plan.effect)[:_MAX_WRITERS]:
        # Those that need what it makes, or what it needs, are the likeliest to show it.
        related = {writer.subject.name, *(step.calls for step in writer.setup)}
        others = sorted(usable, key=lambda plan: sum(step.calls not in related for step in plan.setup))
        for draft in drafts(writer, others):
            reads = draft.reads[:_MAX_READERS]
            if not reads:
                return
            writes = msgspec.structs.replace(draft.write, action="series", count=2, expect="survival")
            marked = (msgspec.structs.replace(step, role=Part.FIRST_READ) for step in reads)
            seen = await play(Case((*draft.setup, writes, *marked), "state", "a write that is read back"))
            if seen.costly:
                break
            markers = [each.wrote for each in seen.transcript.exchanges if each.wrote]
            replies = seen.transcript.in_role(Part.FIRST_READ)
            showing = {each.step.calls for each in replies if markers_in([each], markers)}
            if found := sorted(
                (step for step in reads if step.calls in showing), key=lambda s: s.action != "request"
            ):
                stores.append(replace(draft, reads=tuple(found)))
                break
        if len(stores) == _MAX_STORES:
            break
