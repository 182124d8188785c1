"""Finds the cause of a symptom that its case does not show alone: a delayed crash, or state left behind."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from workers.fuzz.faults import Fault, Key, Known
from workers.fuzz.lab import Lab
from workers.fuzz.oracles import Symptom
from workers.fuzz.plan import Plan
from workers.fuzz.steps import CHECK, Case, Step
from workers.fuzz.triage import Narrowing

_FIRST_WATCH_SECS = 3.0
_MOMENT_SECS = 0.1


async def blame(
    lab: Lab, cases: Sequence[Case], symptom: Symptom, plans: Mapping[str, Plan], watch_secs: float
) -> Fault | None:
    """The shortest run of `cases` that shows it on a new server. Raises ServerGone."""
    if symptom.rule == "crash":
        watch_secs = max(watch_secs, _FIRST_WATCH_SECS)
    else:
        watch_secs = 3 * _MOMENT_SECS if symptom.may_follow_the_reply else 0
    # Most often it is the case just before, whose reply got out first.
    if watch_secs and await (search := _Search(lab, symptom, _MOMENT_SECS)).shows(cases[-2:-1]):
        cases = cases[-2:-1]
    elif await (search := _Search(lab, symptom, watch_secs)).shows(cases):
        cases = await search.fewest(cases)
    else:
        return None
    first, last, symptom, watch_secs = cases[0], cases[-1], search.symptom, search.watch_secs
    if len(cases) == 1 and last.origin is not None and last.subject:
        return await Narrowing(lab, plans[last.subject], last, symptom, (), _watch(watch_secs)).fault()
    case = replace(last, steps=_script(cases, watch_secs))
    if len(cases) == 1:
        key = Key(symptom.rule, None, symptom.signature or last.category)
        return Fault(Known(key, symptom.signature, symptom.costly, group=last.category), case, symptom, True)
    key = Key(symptom.rule, last.subject, symptom.signature or f"after {first.subject or first.category}")
    case = replace(case, category="sequence", description=f"{first.description}, then {last.description}")
    return Fault(Known(key, symptom.signature, symptom.costly), case, symptom, confirmed=True)


class _Search:
    def __init__(self, lab: Lab, symptom: Symptom, watch_secs: float) -> None:
        self._lab, self.symptom, self.watch_secs = lab, symptom, watch_secs
        self._first = True

    async def shows(self, cases: Sequence[Case]) -> bool:
        if not cases:
            return False
        result = await self._lab.run_alone(Case(_script(cases, self.watch_secs), "", ""))
        # The first sighting of a crash may have missed its last words.
        if self._first and self.symptom.costly and result.costly:
            self.symptom = result.symptoms[0]
        if shown := result.showing(self.symptom):
            self.symptom, self._first = shown, False
            # No delay is longer than it took to show from the very start, but for the machine's moods.
            self.watch_secs = min(self.watch_secs, round(1.25 * result.transcript.secs + 0.2, 1))
        return shown is not None

    async def fewest(self, cases: Sequence[Case]) -> Sequence[Case]:
        head = cases[: await _least(len(cases), lambda n: self.shows(cases[:n]))]
        if len(head) == 1 or await self.shows(head[-1:]):
            return head[-1:]
        tail = head[-await _least(len(head), lambda n: self.shows(head[-n:])) :]
        ends = [tail[0], tail[-1]]
        return ends if len(tail) > 2 and await self.shows(ends) else tail


async def _least(most: int, enough: Callable[[int], Awaitable[bool]]) -> int:
    too_few = 0
    while most - too_few > 1:
        middle = (most + too_few) // 2
        too_few, most = (too_few, middle) if await enough(middle) else (middle, most)
    return most


def _watch(secs: float) -> tuple[Step, ...]:
    return (Step("wait", secs=secs),) if secs else ()


def _script(cases: Sequence[Case], watch_secs: float) -> tuple[Step, ...]:
    return (*(step for case in cases for step in case.steps if step != CHECK), *_watch(watch_secs), CHECK)
