"""What went wrong with no case to show it alone, and is still to be explained."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from workers.fuzz.faults import Known, Suspect
from workers.fuzz.oracles import Symptom
from workers.fuzz.steps import Case


@dataclass(eq=False)
class Incident:
    """Suspects of one crash or stall. On a shared server every worker has one, and most are bystanders."""

    symptom: Symptom
    suspects: list[Suspect]
    explained: bool = False

    @property
    def cases(self) -> list[Case]:
        return [case for suspect in self.suspects for case in (*suspect.trail, suspect.case)]

    @property
    def likeliest(self) -> Suspect:
        return min(self.suspects, key=lambda suspect: (suspect.by_gateway, suspect.doubt))

    def can_be_traced(self, *, shared: bool) -> bool:
        """To earlier cases. A shared server cannot be made to forget, so there only a crash can."""
        rule = self.symptom.rule
        if shared:
            return rule == "crash"
        # An earlier case can be behind a hang only if it has stalled the whole server.
        return self.symptom.stalls_all if rule == "hang" else rule not in ("leak", "cross-talk")

    def add(self, suspect: Suspect, outage: Symptom) -> None:
        self.suspects.append(suspect)
        if self.symptom.unproven and outage.rule == "crash":
            self.symptom = outage

    def is_like(self, other: "Incident") -> bool:
        mine, theirs = (
            (i.symptom.rule, i.symptom.signature, i.suspects[0].case.subject) for i in (self, other)
        )
        return mine == theirs and not self.symptom.costly

    def is_explained_by(self, known_for: Callable[[Case], Iterable[Known]]) -> bool:
        """The culprit may have been in a batch that ran ahead, and have been found since in another case."""
        return self.explained or (
            self.symptom.costly
            and any(known.costly and known.is_set_off_by(c) for c in self.cases for known in known_for(c))
        )
