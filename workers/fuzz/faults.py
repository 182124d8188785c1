"""What workers and the coordinator tell each other about faults."""

from dataclasses import dataclass, replace

from workers.fuzz.oracles import Symptom
from workers.fuzz.steps import Case
from workers.fuzz.triggers import Trigger, changes_between, sets_off


@dataclass(frozen=True, slots=True)
class Key:
    """Equal for two sightings of one fault, in any run."""

    rule: str
    subject: str | None
    cause: str


@dataclass(frozen=True, slots=True)
class Known:
    """How to recognise a fault that has been examined."""

    key: Key
    signature: str
    costly: bool
    triggers: tuple[Trigger, ...] = ()
    group: str | None = None
    """For a probe's fault: its category."""
    widely: bool = False
    """It has come back so often that any like change at the same place counts as its trigger."""

    def is_set_off_by(self, case: Case) -> bool:
        if case.origin is None:
            return case.category == self.group
        if any(sets_off(trigger, case.arguments) for trigger in self.triggers):
            return True
        if not self.widely:
            return False
        made = {(change.path, change.family) for change in changes_between(case.origin, case.arguments)}
        return any(made >= {(change.path, change.family) for change in trigger} for trigger in self.triggers)

    def spares(self, case: Case) -> bool:
        """Probes go on after a crash that names its cause, since the next may name another."""
        return self.costly and not (self.group and self.signature) and self.is_set_off_by(case)

    def explains(self, symptom: Symptom, case: Case) -> bool:
        if (symptom.rule, symptom.signature) != (self.key.rule, self.signature):
            return False
        needs_a_trigger = case.origin is not None and symptom.costly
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

    @property
    def last_sent(self) -> Case:
        return self.trail[-1] if self.never_sent and self.trail else self.case

    @property
    def outage(self) -> Symptom | None:
        return next((symptom for symptom in self.symptoms if symptom.costly), None)


@dataclass(frozen=True, slots=True)
class Fault:
    known: Known
    case: Case
    """The smallest that shows it."""
    symptom: Symptom
    confirmed: bool


def unconfirmed(case: Case, symptom: Symptom, subject: str | None) -> Fault:
    key = Key(symptom.rule, subject, symptom.signature or "not repeated")
    return Fault(Known(key, symptom.signature, symptom.costly), case, symptom, confirmed=False)


def fatal(case: Case, symptom: Symptom) -> Fault:
    """The last thing seen of a server that never came back, which is proof enough that it went down."""
    subject = case.subject if case.origin is not None else None
    return unconfirmed(case, replace(symptom, unproven=False), subject)
