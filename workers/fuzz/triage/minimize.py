"""The search for the smallest arguments that show one symptom, and for what it is in them that does."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from farm.jsontext import Json
from farm.schema import ABSENT, shrink
from farm.schema.sites import property_names
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import CHECK, Case, Step
from workers.fuzz.execute.keeper import OutOfTime, ServerGone
from workers.fuzz.oracles import Cost, Symptom
from workers.fuzz.runner import CaseRunner
from workers.fuzz.triage import identity
from workers.fuzz.triage.faults import Fault, KnownFault
from workers.fuzz.triage.triggers import Difference, Trigger, changes_between, names_changed, with_changes

# How many inputs shrinking may try.
_BUDGETS = {Cost.NOTHING: 250, Cost.RESTART: 70, Cost.TIMEOUT: 22}
_TIMEOUTS_ON_A_SHARED_SERVER = 10  # Each call that hangs stays behind there.
_SMALL_BUDGET = 16  # Where each try waits, or the server has already said where the fault is.
_BULK_ITEMS, _BULK_PATIENCE = 5000, 4
_SHRINKING_SHARE, _LEAST_SHRINKING_SECS = 0.03, 2.0  # Of the time that is left, with --duration-secs.
_MAX_REVERTS = 12
_SHAPE_KEYWORDS = ("type", "required")
_SHORTEST_PATIENCE_SECS = 0.25


def brief_patience(runner: CaseRunner, plan: SubjectPlan) -> float:
    """While a hang is narrowed down, a call gets only a few times as long as it usually takes."""
    return min(runner.keeper.timeout_secs, max(_SHORTEST_PATIENCE_SECS, 5 * plan.secs))


class Minimizer:
    def __init__(
        self,
        runner: CaseRunner,
        plan: SubjectPlan,
        case: Case,
        symptom: Symptom,
        known: tuple[KnownFault, ...],
        after: tuple[Step, ...] = (),
        *,
        shown_alone: bool = False,
    ) -> None:
        """With `shown_alone`, the case as it is needs no further launch to confirm it."""
        self._is_the_sdks = is_the_sdks = runner.has_from_its_sdk(symptom)
        """It is known to be real, so it gets no launch, no whole timeout and little shrinking."""
        self._shown_alone = (
            (shown_alone or is_the_sdks) and not (symptom.costly or after) and bool(symptom.signature)
        )
        self._runner, self._plan, self._case, self._symptom, self._known = runner, plan, case, symptom, known
        self._after = after
        self._hangs = symptom.rule.cost is Cost.TIMEOUT
        self._budget = _BUDGETS[symptom.rule.cost]
        if self._hangs and runner.keeper.shared:
            self._budget = _TIMEOUTS_ON_A_SHARED_SERVER
        if after or (symptom.costly and (symptom.location or symptom.server_wide)):
            self._budget = _SMALL_BUDGET
        self._patience = brief_patience(runner, plan) if self._hangs else None
        self._schema = plan.schema
        self._stay_valid = self._schema.is_valid(case.arguments) is True
        self._best = case.arguments
        self._origin = case.origin
        self._triggers: list[Trigger] = []

    async def fault(self) -> Fault | None:
        """None for a hang that proves to be only slowness."""
        try:
            return await self._narrow()
        except ServerGone:
            self._symptom = replace(self._symptom, unproven=False)
            return self._fault(self._case_for(self._best), self._symptom, self._plan.subject.label)
        except OutOfTime:
            if self._hangs:  # It has yet to be given its full time.
                raise
            return self._fault(self._case_for(self._best), self._symptom, self._plan.subject.label)

    async def _narrow(self) -> Fault | None:
        symptom, label = self._symptom, self._plan.subject.label
        if symptom.stalls_all and self._runner.keeper.shared:
            self._budget = 0  # Each try would stall a server that we cannot restart.
        if symptom.costly or not symptom.signature:
            await self._find_trigger()
            if (twin := self._seen_before()) is None:
                await self._shrink_trigger()
                twin = self._seen_before()
            if twin is not None:
                return self._fault(self._case_for(self._best), symptom, twin.id.subject)
        elif not (self._is_the_sdks and len(list(changes_between(self._origin, self._best))) == 1):
            self._best = await shrink(self._best, self._while_time_allows(), self._budget)
        subject = None if await self._is_server_wide() else label
        if identity.is_mistyped(self._best):
            self._plan = replace(self._plan, setup=(), links=())
        for arguments in [self._best] + [self._case.arguments] * (self._best is not self._case.arguments):
            case = self._case_for(arguments)
            if self._shown_alone and case.steps == self._case.steps:
                return self._fault(case, symptom, subject)
            # Shrinking may have leant on state that a replay will not have.
            is_alone = symptom.costly or self._runner.needs_a_new_server(self._case, symptom)
            run = self._runner.run_alone if is_alone and not self._is_the_sdks else self._runner.run_checked
            result = await run(case, None if self._is_the_sdks else self._final_patience())
            if shown := result.showing(symptom):
                if arguments is not self._best:
                    del self._triggers[1:]
                    self._best = arguments
                return self._fault(case, shown, subject)
        if self._hangs:
            return None
        # It has shown twice, but shows only once on each server, as a warning at first use does.
        fault = self._fault(self._case_for(self._case.arguments), symptom, label)
        return fault if symptom.signature else identity.unconfirmed(self._case, symptom, label)

    def _final_patience(self) -> float:
        """Honest work on ten thousand items may outlast a timeout that was set for ordinary calls."""
        values = [change.value for trigger in self._triggers[:1] for change in trigger]
        bulky = any(isinstance(value, list) and len(value) >= _BULK_ITEMS for value in values)
        return self._runner.keeper.timeout_secs * (_BULK_PATIENCE if bulky else 1)

    async def _find_trigger(self) -> None:
        """Takes back every change that the symptom does not need."""
        trigger = await self._needed(tuple(changes_between(self._origin, self._best)))
        if not trigger and self._origin != self._plan.base:
            self._origin, self._best = self._plan.base, self._origin
            trigger = await self._needed(tuple(changes_between(self._origin, self._best)))
        self._best = with_changes(self._origin, trigger)
        self._triggers.append(trigger)
        if len(trigger) == 1 and self._is_undeclared(trigger[0]):
            plain = (Difference((*trigger[0].path[:-1], "extra"), "a", ABSENT),)
            if await self._shows(with_changes(self._origin, plain)):  # Then neither name nor value matters.
                self._best = with_changes(self._origin, plain)
                self._triggers.append(plain)

    def _is_undeclared(self, change: Difference) -> bool:
        added = change.usual is ABSENT and change.path[-1]
        return isinstance(added, str) and added not in property_names(self._schema.raw)

    async def _needed(self, trigger: Trigger) -> Trigger:
        if len(trigger) > _MAX_REVERTS or not self._budget:
            return trigger
        for change in trigger:
            rest = tuple(other for other in trigger if other is not change)
            known_to_pass = not rest and self._plan.works and self._origin == self._plan.base
            if not known_to_pass and await self._shows(with_changes(self._origin, rest)):
                trigger = rest
        return trigger

    async def _shrink_trigger(self) -> None:
        changes, until = list(self._triggers[-1]), self._shrinking_deadline()

        async def shows_with(index: int, value: Json) -> bool:
            smaller = replace(changes[index], value=value)
            if not self._symptom.signature and _may_be_another_fault(changes[index], smaller):
                return False
            is_only_shorter = smaller.family == changes[index].family and smaller.family in ("long", "items")
            if self._hangs and is_only_shorter and time.monotonic() > until:
                return False  # It would be the same fault, and other workers are waiting.
            return await self._still_shows(
                with_changes(self._origin, (*changes[:index], smaller, *changes[index + 1 :]))
            )

        for index, change in enumerate(changes):
            value = await shrink(
                change.value,
                partial(shows_with, index),
                self._budget // len(changes),
                failing_is_dear=self._symptom.rule.cost is Cost.RESTART and not self._after,
            )
            # An empty text may stand for every text that is not what the tool wants.
            if value == "" and not self._symptom.signature and self._budget and await shows_with(index, "a"):
                value = "a"
            changes[index] = replace(change, value=value)
        self._best = with_changes(self._origin, tuple(changes))
        self._triggers.append(tuple(changes_between(self._origin, self._best)))

    async def _is_server_wide(self) -> bool:
        if self._symptom.server_wide:
            return True
        if self._symptom.rule.needs_the_tool:
            return False
        if identity.is_mistyped(self._best):
            return True
        twin = self._plan.subject.unknown_twin()
        if twin is None or (self._hangs and not self._budget):
            return False
        nobody = replace(self._plan, subject=twin, setup=(), links=())
        return await self._shows(self._best, nobody) and (
            self._triggers[:1] == [()]
            or bool(self._symptom.signature)
            or not await self._shows(self._origin, nobody)
        )

    def _shrinking_deadline(self) -> float:
        now = time.monotonic()
        return now + max(_LEAST_SHRINKING_SECS, _SHRINKING_SHARE * (self._runner.keeper.deadline - now))

    def _while_time_allows(self) -> Callable[[Json], Awaitable[bool]]:
        """For a fault whose cause is known, so that only its looks depend on how far it is shrunk."""
        until = self._shrinking_deadline()

        async def shows(arguments: Json) -> bool:
            return time.monotonic() < until and await self._still_shows(arguments)

        return shows

    async def _still_shows(self, arguments: Json) -> bool:
        if self._stay_valid and self._schema.is_valid(arguments) is False:
            return False
        case = self._plan.case(arguments, "", "", self._origin)
        if case is None or any(
            known.spares(case) and known.id.rule != self._symptom.rule for known in self._known
        ):
            return False
        return await self._shows(arguments)

    async def _shows(self, arguments: Json, plan: SubjectPlan | None = None) -> bool:
        case = (plan or self._plan).case(arguments, "", "")
        if case is None or self._runner.keeper.time_is_up:
            return False
        case = replace(case, steps=case.steps + self._after)
        run = self._runner.run_checked if self._symptom.rule.may_follow_the_reply else self._runner.run
        shown = (await run(case, self._patience)).showing(self._symptom)
        if shown and self._symptom.unproven:
            self._symptom = shown
        return shown is not None

    def _seen_before(self) -> KnownFault | None:
        return identity.twin_among(self._known, self._symptom, self._triggers, self._best)

    def _case_for(self, arguments: Json) -> Case:
        case = self._case
        case = self._plan.case(arguments, case.category, case.description, case.origin) or case
        if self._after or self._symptom.costly:
            case = replace(case, steps=(*(step for step in case.steps if step != CHECK), *self._after, CHECK))
        return case

    def _fault(self, case: Case, symptom: Symptom, subject: str | None) -> Fault:
        if symptom.unproven:  # One try that found the server down speaks for them all.
            symptom = self._symptom
        fault = identity.of_arguments(case, symptom, subject, self._triggers, self._known)
        found_with = self._best if self._triggers else self._case.arguments
        broken = {
            violation.keyword
            for violation in self._schema.violations({} if found_with is ABSENT else found_with)
        }
        return replace(
            fault,
            changed=names_changed(self._origin, found_with),
            breaks_schema=not broken.isdisjoint(_SHAPE_KEYWORDS),
        )


def _may_be_another_fault(change: Difference, smaller: Difference) -> bool:
    """Shrinking heads for zero and empty, which have faults of their own that would look just the same."""
    return smaller.family in ("low", "empty") and smaller.family != change.family
