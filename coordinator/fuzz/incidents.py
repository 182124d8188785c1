"""What went wrong with no case to show it alone, and how each such incident is settled. No I/O."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from workers.fuzz.contract import (
    Case,
    Cost,
    Fault,
    KnownFault,
    SeenOnce,
    Suspect,
    Symptom,
    TriageResult,
    fatal,
    unconfirmed,
)

_MAX_SEARCHES = 12

KnownFor = Callable[[Case], Iterable[KnownFault]]


@dataclass(eq=False)
class Incident:
    """Suspects of one crash or stall. On a shared server every worker has one, and most are bystanders."""

    symptom: Symptom
    suspects: list[Suspect]
    explained: bool = False
    tried_alone: bool = False

    @property
    def cases(self) -> list[Case]:
        return [case for suspect in self.suspects for case in (*suspect.trail, suspect.case)]

    @property
    def likeliest(self) -> Suspect:
        return min(self.suspects, key=lambda suspect: (suspect.by_gateway, suspect.doubt))

    def is_like(self, other: "Incident") -> bool:
        same_subject = self.suspects[0].case.subject == other.suspects[0].case.subject
        return same_subject and self.symptom.is_like(other.symptom) and not self.symptom.costly

    def is_explained_by(self, known_for: KnownFor) -> bool:
        """The culprit may have been in a batch that ran ahead, and have been found since in another case."""
        return self.symptom.costly and any(
            known.id.rule.costly and known.is_set_off_by(case)
            for case in self.cases
            for known in known_for(case)
        )


class IncidentTracker:
    def __init__(self, shared: bool) -> None:
        self.current: Incident | None = None
        """The incident that batches now in flight may have been caught in."""
        self.searches = 0
        self._shared = shared
        self._incidents: list[Incident] = []

    def note_outage(self, suspect: Suspect, outage: Symptom) -> None:
        if self.current is None or not self._shared:
            self.current = Incident(outage, [])
            self._incidents.append(self.current)
        self.current.suspects.append(suspect)
        if self.current.symptom.unproven and outage.rule == self.current.symptom.rule:
            self.current.symptom = outage

    def note_triage(self, suspect: Suspect, triaged: TriageResult) -> None:
        for symptom in triaged.unrepeated:
            if not (symptom.costly and self._shared):  # That one was noted when it happened.
                self._incidents.append(Incident(symptom, [suspect]))
        for incident in self._incidents:
            if any(suspect is other for other in incident.suspects):
                incident.tried_alone = True
                incident.explained |= triaged.slow or any(fault.symptom.costly for fault in triaged.faults)

    def next_delayed_crash(self, known_for: KnownFor) -> Incident | None:
        """One that the case in flight does not bring about."""
        crashes = [i for i in self._incidents if i.tried_alone and i.symptom.rule.cost is Cost.RESTART]
        return self.next_unexplained(known_for, crashes)

    def next_unexplained(
        self, known_for: KnownFor, among: Iterable[Incident] | None = None
    ) -> Incident | None:
        for incident in self._incidents if among is None else among:
            incident.explained = incident.explained or incident.is_explained_by(known_for)
            if not incident.explained:
                return incident
        return None

    def is_worth_a_search(self, incident: Incident) -> bool:
        """Of earlier cases. A shared server cannot be made to forget, so there only a crash can be traced."""
        symptom = incident.symptom
        if self.searches >= _MAX_SEARCHES or not symptom.rule.traceable:
            return False
        if self._shared:
            return symptom.rule.cost is Cost.RESTART
        # An earlier case can be behind a hang only if it has stalled the whole server.
        return symptom.stalls_all or symptom.rule.cost is not Cost.TIMEOUT

    def close(self, incident: Incident) -> None:
        for other in self._incidents:
            other.explained |= other is incident or other.is_like(incident)

    def untraced_fault(self, incident: Incident, crash_may_be_untold: bool) -> Fault | None:
        """What still stands of an incident whose cause was not found.

        `crash_may_be_untold` is for a lost worker, which may have met a known crash and never said so.
        """
        symptom, first = incident.symptom, incident.likeliest
        if symptom.rule.seen_once is SeenOnce.OF_THE_SERVER:
            # A gateway or the network may have failed instead.
            if not (first.by_gateway or symptom.unproven or (crash_may_be_untold and symptom.costly)):
                return unconfirmed(first.last_sent, symptom, None)
        elif symptom.rule.seen_once is SeenOnce.OF_ITS_CASE and symptom.signature:
            return unconfirmed(first.case, symptom, first.case.subject)
        return None

    def fatal_fault(self) -> Fault | None:
        """For a server that never came back: the last crash stands, although it could not be repeated."""
        last = next((incident for incident in reversed(self._incidents) if not incident.explained), None)
        if last is None or last.likeliest.by_gateway:
            return None
        return fatal(last.likeliest.last_sent, last.likeliest.outage or last.symptom)
