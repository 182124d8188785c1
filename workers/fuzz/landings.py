"""Finds where each text argument goes in the requests that its tool makes."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import replace

from farm.client import Tool
from farm.jsontext import Json
from farm.schema.values import Path, at, replaced
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import Case
from workers.fuzz.cases.upstream import CANARY, Landing, parts_holding
from workers.fuzz.runner import Observation
from workers.learn.arguments import Signature

_MOST_PLACES = 20
_SHORTEST_SOUGHT = 3


async def find_landings(
    play: Callable[[Case], Awaitable[Observation]],
    plans: list[SubjectPlan],
    tools: Mapping[str, Tool],
) -> None:
    """It adds them to `plans` as it goes, required arguments first, so that it may be cancelled. Raises ServerGone."""
    places = [
        (is_optional, index, path, call)
        for index, plan in enumerate(plans)
        if plan.is_simulated and plan.subject.is_tool
        for is_optional, path, call in list(_places(plan, Signature(tools[plan.subject.name], 0)))[
            :_MOST_PLACES
        ]
    ]
    for _, index, path, call in sorted(places, key=lambda place: place[0]):
        plan = plans[index]
        # A value of the wrong form may be refused, so the usual one is tried next.
        for arguments in (replaced(call, path, CANARY), call):
            case = plan.case(arguments, "ordinary", "an ordinary call", plan.base)
            seen = await play(case) if case else None
            if not (seen and (last := seen.transcript.last)) or seen.costly:
                break
            if last.step.calls == plan.subject.name and last.upstream:
                if len(value := str(at(last.arguments, path))) >= _SHORTEST_SOUGHT:
                    parts = frozenset().union(*(parts_holding(each.request, value) for each in last.upstream))
                    if parts or (value == CANARY and CANARY not in last.words.lower()):
                        plans[index] = replace(
                            plan, landings=(*plan.landings, Landing(path, arguments, parts))
                        )
                break


def _places(plan: SubjectPlan, signature: Signature) -> Iterator[tuple[bool, Path, Json]]:
    for argument in signature.arguments:
        if argument.shape.kind == "string" and argument.shape.choices is None:
            call, member = plan.base, argument.optional
            with contextlib.suppress(LookupError, TypeError):
                if member and not _has(call, member):
                    call = replaced(call, member, signature.optional[member])
                if isinstance(at(call, argument.path), str):
                    yield member is not None, argument.path, call


def _has(value: Json, path: Path) -> bool:
    with contextlib.suppress(LookupError, TypeError):
        return at(value, path) is not None
    return False
