"""Notices when a call that used to work has stopped working, right after the case that did it.

A store on disk stays broken across restarts, so the case could not be searched for afterwards.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import msgspec

from farm.meaning import Effect
from workers.fuzz.cases.parts import Part
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import CHECK, Case, CaseKind, Step
from workers.fuzz.cases.stores import Store
from workers.fuzz.execute.transcript import Exchange
from workers.fuzz.oracles.state import is_broken, no_longer_works
from workers.fuzz.runner import CaseRunner, Observation
from workers.fuzz.shared_setup import never_ran

_MAX_SENTINELS = 2
# Sentinels that take longer are called only after every few cases.
_SECS_PER_CASE, _SHARE_OF_THE_TIME = 0.004, 0.3


def sentinels_among(plans: Sequence[SubjectPlan], stores: Sequence[Store]) -> tuple[Step, ...]:
    """Reads that name nothing, which no other call can have a good reason to break."""
    readers_of_stores = [read.calls for store in stores for read in store.reads]
    readers = [plan for plan in plans if plan.works and plan.effect is Effect.READS and plan.subject.is_tool]
    plain = [
        plan
        for plan in readers
        if not plan.links and (not plan.base or plan.subject.name in readers_of_stores)
    ]
    plain.sort(key=lambda plan: plan.subject.name not in readers_of_stores)
    return tuple(_with(plan.call) for plan in plain[:_MAX_SENTINELS])


class Sentinel:
    def __init__(
        self, runner: CaseRunner, steps: Sequence[Step], play: Callable[[Case], Awaitable[Observation]]
    ) -> None:
        self._runner, self._steps, self._play = runner, tuple(steps), play
        self._writer: SubjectPlan | None = None
        self._working: dict[str, Exchange] | None = None
        self._since: list[Case] = []
        self._secs = self._secs_due = 0.0

    def begin_batch(self, plan: SubjectPlan | None) -> None:
        """What works is found anew, since other cases may have been played in between."""
        self._writer = plan if plan and (plan.effect.makes or plan.effect is Effect.CHANGES) else None
        self._since, self._working = [], None

    async def play(self, case: Case) -> tuple[Case, Observation]:
        """The case and what it showed. If a read fails after it, a script of both stands in its place."""
        if not (self._steps and self._writer):
            return case, await self._play(case)
        if self._working is None:
            reading = Case(self._steps, "state", "an ordinary read")
            if (seen := await self._read(reading)).costly:
                return reading, seen
            self._working = {
                each.step.calls: each for each in seen.transcript.exchanges if self._runner.served(each)
            }
        played = await self._play(case)
        last = played.transcript.last
        if played.costly:
            self._since, self._working = [], None
        elif self._working and last and not never_ran(last):
            self._since.append(case)
            self._secs_due += max(_SECS_PER_CASE, _SHARE_OF_THE_TIME * played.transcript.secs)
            if self._secs_due >= self._secs:
                return await self.look() or (case, played)
        return case, played

    async def look(self) -> tuple[Case, Observation] | None:
        """After the cases since the last look, which is due at the end of each batch too."""
        writer, worked, cases, self._since, self._secs_due = self._writer, self._working, self._since, [], 0
        if not (writer and worked and cases):
            return None
        working = [each.step for each in worked.values()]
        # An ordinary call undoes a setting, but mends no store.
        for first in ((), (*writer.setup, _with(writer.call))):
            seen = await self._read(Case((*first, *working), "state", ""))
            failed = [
                each
                for each in seen.transcript.exchanges
                if each.step in working and is_broken(each, worked[each.step.calls], self._runner.served)
            ]
            if seen.costly or not failed:
                break
        else:
            seen = replace(seen, symptoms=(self._runner.fit_to_show(no_longer_works(failed[0])),))
            if not self._runner.keeper.shared:
                await self._runner.keeper.reset()  # Or every later case would meet it too.
        if not (seen.costly or failed):
            return None
        self._working = None
        return _script(cases, first, working), seen

    async def _read(self, case: Case) -> Observation:
        seen = await self._runner.run(case)
        asked = [each for each in seen.transcript.exchanges if each.step in self._steps]
        self._secs = sum(each.secs for each in asked)
        if seen.costly or any(each.reply is None for each in asked):
            self._steps = ()  # Or each later case would pay for it again.
        return seen


def _script(cases: Sequence[Case], then: Sequence[Step], working: Sequence[Step]) -> Case:
    steps = (
        *(_with(step, Part.WORKED_BEFORE) for step in working),
        *(_with(step) for case in cases for step in case.steps if step != CHECK),
        *then,
        *(_with(step, Part.SHOULD_STILL_WORK) for step in working),
    )
    last = cases[-1]
    description = (
        last.description if len(cases) == 1 else f"one of {len(cases)} cases, up to {last.description}"
    )
    return replace(last, steps=steps, category="state", description=description, kind=CaseKind.PROBE)


def _with(step: Step, role: str = "") -> Step:
    """Whatever else is wrong with its reply is for its own tool's cases to find."""
    return msgspec.structs.replace(step, role=role, expect="survival")
