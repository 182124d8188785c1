"""Finds the cause of a symptom that its case does not show alone: a delayed crash, or state left behind."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import CHECK, Case, Step
from workers.fuzz.oracles import Cost, Symptom
from workers.fuzz.runner import CaseRunner
from workers.fuzz.triage import identity
from workers.fuzz.triage.faults import Fault
from workers.fuzz.triage.minimize import Minimizer

_FIRST_WATCH_SECS = 3.0
_MOMENT_SECS = 0.1
_RECENT_CASES = 10


async def find_culprit(
    runner: CaseRunner,
    cases: Sequence[Case],
    symptom: Symptom,
    plans: Mapping[str, SubjectPlan],
    watch_secs: float,
) -> Fault | None:
    """The shortest run of `cases` that shows it on a new server. Raises ServerGone."""
    if symptom.rule.cost is Cost.RESTART:
        watch_secs = max(watch_secs, _FIRST_WATCH_SECS)
    else:
        watch_secs = 3 * _MOMENT_SECS if symptom.rule.may_follow_the_reply else 0
    recent = await _first_to_show(runner, cases, symptom) if watch_secs else []
    if await (search := _Bisection(runner, symptom, _MOMENT_SECS)).shows(recent):
        cases = recent
    elif await (search := _Bisection(runner, symptom, watch_secs)).shows(cases):
        cases = await search.fewest(cases)
    else:
        return None
    first, last, symptom, watch_secs = cases[0], cases[-1], search.symptom, search.watch_secs
    if len(cases) == 1 and last.varies_arguments and last.subject:
        return await Minimizer(runner, plans[last.subject], last, symptom, (), _watch(watch_secs)).fault()
    case = replace(last, steps=_script(cases, watch_secs))
    if len(cases) == 1:
        return identity.of_probe(case, symptom)
    case = replace(case, category="sequence", description=f"{first.description}, then {last.description}")
    return identity.of_sequence(case, symptom, first)


async def _first_to_show(runner: CaseRunner, cases: Sequence[Case], symptom: Symptom) -> list[Case]:
    """Most often it is a case shortly before, whose reply got out first. One server will do to try them all."""
    for case in reversed(cases[-_RECENT_CASES - 1 : -1]):
        seen = await runner.run(Case(_script([case], _MOMENT_SECS), "", ""))
        if seen.costly or seen.showing(symptom):
            return [case]
    return []


class _Bisection:
    def __init__(self, runner: CaseRunner, symptom: Symptom, watch_secs: float) -> None:
        self._runner, self.symptom, self.watch_secs = runner, symptom, watch_secs
        self._first = True

    async def shows(self, cases: Sequence[Case]) -> bool:
        if not cases:
            return False
        result = await self._runner.run_alone(Case(_script(cases, self.watch_secs), "", ""))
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
