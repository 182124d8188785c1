"""Turns a suspect into faults: plays it alone, finds what sets it off, shrinks it and confirms it."""

from dataclasses import dataclass, replace
from functools import partial

from farm.jsontext import Json
from farm.schema import ABSENT, Schema, shrink
from farm.schema.canaries import without_canaries
from farm.schema.schema import best_effort_schema
from workers.fuzz.bench import ServerGone
from workers.fuzz.faults import Fault, Key, Known, Suspect, unconfirmed
from workers.fuzz.lab import Lab, Result
from workers.fuzz.oracles import Symptom
from workers.fuzz.plan import Plan
from workers.fuzz.steps import CHECK, Case, Step
from workers.fuzz.triggers import Change, Trigger, cause_of, changes_between, with_changes

# How many inputs shrinking may try. A crash or hang may cost a restart each time, and others share in that
# on HTTP, where a call that hangs also stays behind.
_BUDGET = 250
_COSTLY_BUDGET = {("crash", False): 70, ("crash", True): 70, ("hang", False): 22, ("hang", True): 10}
_BUDGET_WITH_A_WAIT = 16
_BULK_ITEMS, _BULK_PATIENCE = 5000, 4
_MAX_REVERTS = 12
_SHORTEST_PATIENCE_SECS = 0.25
_SIGHTINGS_BEFORE_WIDENING = 3


@dataclass(frozen=True, slots=True)
class Examination:
    faults: tuple[Fault, ...] = ()
    unrepeated: tuple[Symptom, ...] = ()
    """What it did not show alone."""
    slow: bool = False
    """It seemed to hang, and did answer when given more time."""
    succeeded: bool = False
    disturbed: bool = False
    """The server may have been replaced on the way."""
    gone: str | None = None
    """Why the server cannot be reached any more."""


async def examine(lab: Lab, plan: Plan | None, suspect: Suspect, known: tuple[Known, ...]) -> Examination:
    case, outage = suspect.case, suspect.outage
    hung = plan is not None and outage is not None and outage.rule == "hang"
    try:
        # A new server costs time, and is needed only for what earlier cases may have brought about.
        fresh = any(symptom.costly or symptom.rule == "internal-error" for symptom in suspect.symptoms)
        result = None if fresh else await lab.run_checked(case)
        # Growth that has levelled off is no leak, although a new server would show it again.
        if result is None or not all(result.showing(s) or s.rule == "leak" for s in suspect.symptoms):
            result = await lab.run_alone(case, _patience(lab, plan) if plan and hung else None)
        innocent = {"injection"} if plan and await _says_it_anyway(lab, plan, result, case) else set()
    except ServerGone as gone:
        return Examination(unrepeated=suspect.symptoms, gone=str(gone))
    faults = []
    for symptom in (each for each in result.symptoms if each.rule not in innocent):
        if earlier := next((each for each in known if each.explains(symptom, case)), None):
            faults.append(Fault(earlier, case, symptom, confirmed=True))
        elif plan is None:
            faults.append(_of_probe(case, symptom))
        elif fault := await Narrowing(lab, plan, case, symptom, known).fault():
            faults.append(fault)
        else:
            return Examination(slow=True)
    shown = innocent | {fault.symptom.rule for fault in faults}
    unrepeated = () if result.costly else tuple(s for s in suspect.symptoms if s.rule not in shown)
    return Examination(tuple(faults), unrepeated, succeeded=result.succeeded)


async def _says_it_anyway(lab: Lab, plan: Plan, result: Result, case: Case) -> bool:
    """A page of help may show a line of /etc/passwd, whatever it is asked."""
    injection = next((symptom for symptom in result.symptoms if symptom.rule == "injection"), None)
    if injection is None or (control := plan.case(without_canaries(case.arguments), "", "")) is None:
        return False
    last = (await lab.run(control)).transcript.last
    return last is not None and injection.evidence in repr(last.reply)


def _of_probe(case: Case, symptom: Symptom) -> Fault:
    # A probe calls a tool only as a means, so what goes wrong is the server's, unless it mixes up results.
    subject = case.subject if symptom.rule == "cross-talk" or case.category == "resource" else None
    key = Key(symptom.rule, subject, _shared_cause(symptom, case.category))
    group = None if case.category == "resource" else case.category
    return Fault(Known(key, symptom.signature, symptom.costly, group=group), case, symptom, confirmed=True)


def _shared_cause(symptom: Symptom, group: str) -> str:
    """One missing check of `params` throws something else for each wrong type."""
    if symptom.rule == "internal-error" and (
        group in ("params", "arguments") or symptom.signature == "validation"
    ):
        return "params"
    return symptom.signature or group


def _is_mistyped(arguments: Json) -> bool:
    """Refusing such arguments is for the code that all tools share."""
    return not isinstance(arguments, dict) and arguments is not ABSENT


def _patience(lab: Lab, plan: Plan) -> float:
    """While a hang is narrowed down, a call gets only a few times as long as it usually takes."""
    return min(lab.bench.timeout_secs, max(_SHORTEST_PATIENCE_SECS, 5 * plan.secs))


class Narrowing:
    """The search for the smallest arguments that show one symptom."""

    def __init__(
        self,
        lab: Lab,
        plan: Plan,
        case: Case,
        symptom: Symptom,
        known: tuple[Known, ...],
        after: tuple[Step, ...] = (),
    ) -> None:
        self._lab, self._plan, self._case, self._symptom, self._known = lab, plan, case, symptom, known
        self._after = after
        self._budget = _COSTLY_BUDGET.get((symptom.rule, lab.bench.shared), _BUDGET)
        if after:
            self._budget = _BUDGET_WITH_A_WAIT
        self._patience = _patience(lab, plan) if symptom.rule == "hang" else None
        self._schema: Schema = best_effort_schema(plan.subject.schema, 0)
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

    async def _narrow(self) -> Fault | None:
        symptom, label = self._symptom, self._plan.subject.label
        if symptom.stalls_all and self._lab.bench.shared:
            self._budget = 0  # Each try would stall a server that we cannot restart.
        if symptom.costly or not symptom.signature:
            await self._find_trigger()
            if (twin := self._seen_before()) is None:
                await self._shrink_trigger()
                twin = self._seen_before()
            if twin is not None:
                return self._fault(self._case_for(self._best), symptom, twin.key.subject)
        else:
            self._best = await shrink(self._best, self._still_shows, self._budget)
        subject = None if await self._is_server_wide() else label
        if _is_mistyped(self._best):
            self._plan = replace(self._plan, setup=(), links=())
        for arguments in [self._best] + [self._case.arguments] * (self._best is not self._case.arguments):
            case = self._case_for(arguments)
            result = await (self._lab.run_alone if symptom.costly else self._lab.run_checked)(
                case, self._final_patience()
            )
            if shown := result.showing(symptom):
                if arguments is not self._best:
                    del self._triggers[1:]
                    self._best = arguments
                return self._fault(case, shown, subject)
        if symptom.rule == "hang":
            return None
        # It has shown twice, but shows only once on each server, as a warning at first use does.
        fault = self._fault(self._case_for(self._case.arguments), symptom, label)
        return fault if symptom.signature else unconfirmed(self._case, symptom, label)

    def _final_patience(self) -> float:
        """Honest work on ten thousand items may outlast a timeout that was set for ordinary calls."""
        values = [change.value for trigger in self._triggers[:1] for change in trigger]
        bulky = any(isinstance(value, list) and len(value) >= _BULK_ITEMS for value in values)
        return self._lab.bench.timeout_secs * (_BULK_PATIENCE if bulky else 1)

    async def _find_trigger(self) -> None:
        """Takes back every change that the symptom does not need."""
        trigger = await self._needed(tuple(changes_between(self._origin, self._best)))
        if not trigger and self._origin != self._plan.base:
            self._origin, self._best = self._plan.base, self._origin
            trigger = await self._needed(tuple(changes_between(self._origin, self._best)))
        self._best = with_changes(self._origin, trigger)
        self._triggers.append(trigger)
        if len(trigger) == 1 and self._is_undeclared(trigger[0]):
            plain = (Change((*trigger[0].path[:-1], "extra"), "a", ABSENT),)
            if await self._shows(with_changes(self._origin, plain)):  # Then neither name nor value matters.
                self._best = with_changes(self._origin, plain)
                self._triggers.append(plain)

    def _is_undeclared(self, change: Change) -> bool:
        added = change.usual is ABSENT and change.path[-1]
        return isinstance(added, str) and f"{added!r}: {{" not in repr(self._schema.raw)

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
        changes = list(self._triggers[-1])

        async def shows_with(index: int, value: Json) -> bool:
            smaller = replace(changes[index], value=value)
            if not self._symptom.signature and _may_be_another_fault(changes[index], smaller):
                return False
            return await self._still_shows(
                with_changes(self._origin, (*changes[:index], smaller, *changes[index + 1 :]))
            )

        for index, change in enumerate(changes):
            value = await shrink(
                change.value,
                partial(shows_with, index),
                self._budget // len(changes),
                failing_is_dear=self._symptom.rule == "crash" and not self._after,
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
        if self._symptom.rule in ("injection", "output-schema", "accepted-invalid", "malformed-result"):
            return False
        if _is_mistyped(self._best):
            return True
        twin = self._plan.subject.unknown_twin()
        if twin is None or (self._symptom.rule == "hang" and not self._budget):
            return False
        nobody = replace(self._plan, subject=twin, setup=(), links=())
        return await self._shows(self._best, nobody) and (
            self._triggers[:1] == [()]
            or bool(self._symptom.signature)
            or not await self._shows(self._origin, nobody)
        )

    async def _still_shows(self, arguments: Json) -> bool:
        if self._stay_valid and self._schema.is_valid(arguments) is False:
            return False
        case = self._plan.case(arguments, "", "", self._origin)
        if case is None or any(
            known.spares(case) and known.key.rule != self._symptom.rule for known in self._known
        ):
            return False
        return await self._shows(arguments)

    async def _shows(self, arguments: Json, plan: Plan | None = None) -> bool:
        case = (plan or self._plan).case(arguments, "", "")
        if case is None:
            return False
        case = replace(case, steps=case.steps + self._after)
        run = self._lab.run_checked if self._symptom.may_follow_the_reply else self._lab.run
        shown = (await run(case, self._patience)).showing(self._symptom)
        if shown and self._symptom.unproven:
            self._symptom = shown
        return shown is not None

    def _cause(self) -> str:
        if self._symptom.signature:
            return self._symptom.signature
        return cause_of(self._triggers[-1], self._best) if self._triggers else "not narrowed"

    def _seen_before(self) -> Known | None:
        wanted = (self._symptom.rule, self._cause())
        return next((known for known in self._known if (known.key.rule, known.key.cause) == wanted), None)

    def _case_for(self, arguments: Json) -> Case:
        case = self._case
        case = self._plan.case(arguments, case.category, case.description, case.origin) or case
        if self._after or self._symptom.costly:
            case = replace(case, steps=(*(step for step in case.steps if step != CHECK), *self._after, CHECK))
        return case

    def _fault(self, case: Case, symptom: Symptom, subject: str | None) -> Fault:
        cause = self._cause()
        if symptom.unproven:  # One try that found the server down speaks for them all.
            symptom = self._symptom
        if subject is None:
            cause = _shared_cause(symptom, "arguments" if _is_mistyped(self._best) else cause)
        key = Key(symptom.rule, subject, cause)
        widely = sum(known.key == key for known in self._known) >= _SIGHTINGS_BEFORE_WIDENING
        known = Known(key, symptom.signature, symptom.costly, tuple(self._triggers), widely=widely)
        return Fault(known, case, symptom, confirmed=True)


def _may_be_another_fault(change: Change, smaller: Change) -> bool:
    """Shrinking heads for zero and empty, which have faults of their own that would look just the same."""
    return smaller.family in ("low", "empty") and smaller.family != change.family
