"""What workers and the coordinator tell each other about faults."""

from dataclasses import dataclass

from farm.client import Kind
from workers.fuzz.cases.steps import Case, CaseKind
from workers.fuzz.execute.transcript import GATEWAY_STATUSES
from workers.fuzz.oracles import Rule, Symptom
from workers.fuzz.oracles.promises import READ_ONLY_WROTE
from workers.fuzz.oracles.survival import HANG
from workers.fuzz.runner import Observation
from workers.fuzz.triage.triggers import Trigger, changes_between, sets_off

_UNLIKELY = 1e6


@dataclass(frozen=True, slots=True)
class FaultId:
    """Equal for two sightings of one fault, in any run. Only `identity.py` makes one."""

    rule: Rule
    subject: str | None
    cause: str


@dataclass(frozen=True, slots=True)
class KnownFault:
    """How to recognise a fault that has been examined."""

    id: FaultId
    signature: str
    triggers: tuple[Trigger, ...] = ()
    group: str | None = None
    """For a probe's fault: its category."""
    widely: bool = False
    """It has come back so often that any like change at the same place counts as its trigger."""
    in_every_tool: bool = False
    """It surely lies in the code that all tools share, so what is learned from one holds for the rest."""

    def is_set_off_by(self, case: Case) -> bool:
        if not case.varies_arguments:
            is_anothers = case.kind is CaseKind.CONTRACT and case.subject != self.id.subject
            return case.category == self.group and not is_anothers
        if any(sets_off(trigger, case.arguments) for trigger in self.triggers):
            return True
        if self.in_every_tool and any(
            trigger and all(change.shows_anywhere_in(case.arguments) for change in trigger)
            for trigger in self.triggers
        ):
            return True
        if not self.widely:
            return False
        made = {(change.path, change.family) for change in changes_between(case.origin, case.arguments)}
        return any(made >= {(change.path, change.family) for change in trigger} for trigger in self.triggers)

    def spares(self, case: Case) -> bool:
        """Probes go on after a crash that names its cause, since the next may name another."""
        if case.kind is CaseKind.CONTRACT and self.id.rule == READ_ONLY_WROTE:
            return self.is_set_off_by(case)  # One way to write is proof enough.
        return self.id.rule.costly and not (self.group and self.signature) and self.is_set_off_by(case)

    def explains(self, symptom: Symptom, case: Case) -> bool:
        if (symptom.rule, symptom.signature) != (self.id.rule, self.signature):
            return False
        is_the_tools = self.id.rule.needs_the_tool or case.kind is CaseKind.CONTRACT
        if is_the_tools and self.group and self.id.subject not in (None, case.subject):
            return False  # One check's probes share a queue, whichever tool they are about.
        needs_a_trigger = case.varies_arguments and symptom.costly
        return (bool(self.signature) and not needs_a_trigger) or self.is_set_off_by(case)


@dataclass(frozen=True, slots=True)
class Suspect:
    """A case that showed something new, and has yet to be played alone."""

    case: Case
    symptoms: tuple[Symptom, ...]
    trail: tuple[Case, ...] = ()
    """What the same server was sent before it, the latest last."""
    doubt: float = 0
    """Of several in flight when a shared server died, the one with the least is the likeliest cause."""
    by_gateway: bool = False
    """All that we saw was a gateway's error."""
    never_sent: bool = False
    """The server was down already."""

    @classmethod
    def of(cls, case: Case, seen: Observation, trail: tuple[Case, ...] = ()) -> "Suspect":
        last, check = seen.transcript.last, seen.transcript.check
        failure = last and last.failure
        # A dying process resets the connections that it had not read, and closes the one that it had.
        was_read = failure and failure.kind == Kind.CONNECTION_LOST and not failure.reset
        return cls(
            case,
            seen.symptoms,
            trail,
            doubt=(last.secs if last else 0) + (0 if was_read else _UNLIKELY),
            by_gateway=bool(check and check.status in GATEWAY_STATUSES),
            never_sent=bool(last and last.failed_by(Kind.CONNECT)),
        )

    @property
    def last_sent(self) -> Case:
        return self.trail[-1] if self.never_sent and self.trail else self.case

    @property
    def may_be_slowness(self) -> bool:
        return any(symptom.rule == HANG for symptom in self.symptoms)

    @property
    def outage(self) -> Symptom | None:
        return next((symptom for symptom in self.symptoms if symptom.costly), None)


@dataclass(frozen=True, slots=True)
class Fault:
    known: KnownFault
    case: Case
    """The smallest that shows it."""
    symptom: Symptom
    confirmed: bool
    changed: tuple[str, ...] = ()
    """The names of the arguments that were changed to find it."""
    breaks_schema: bool = False
    """It was found with an argument that is missing, or of the wrong type."""

    @property
    def id(self) -> FaultId:
        return self.known.id
