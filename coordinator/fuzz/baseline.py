"""Which of a run's causes an earlier report accepts, however it grouped and named them."""

from collections.abc import Mapping, Sequence

from coordinator.reports.fuzz.report import Finding
from workers.fuzz.cases.steps import Case, CaseKind
from workers.fuzz.oracles.wording import gist
from workers.fuzz.triage.faults import Fault, FaultId
from workers.fuzz.triage.identity import alias_if_shared, aliases, fingerprint

_WORDS_COMPARED = 12


def accepted(causes: Mapping[FaultId, Sequence[Fault]], baseline: Sequence[Finding]) -> set[FaultId]:
    """`causes` has every sighting of each that was triaged."""
    found, unmatched = set(), []
    of_today, of_any_release = (
        {
            root: {fingerprint(root)}.union(*(aliases(fault, formerly=formerly) for fault in faults))
            for root, faults in causes.items()
        }
        for formerly in (False, True)
    )
    for stored in baseline:
        names = of_any_release if stored.owner is None else of_today
        matches = {
            root
            for root, faults in causes.items()
            if stored.fingerprint in names[root] or any(_was_shared(stored, fault) for fault in faults)
        }
        found |= matches
        if not matches and stored.owner is None:
            unmatched.append(stored)
    # 0.1.0, which stored no owner, read some tracebacks wrongly, so its causes cannot all be worked out again.
    # Each of its findings then accepts one cause that it describes.
    for stored in unmatched:
        left = (root for root, faults in causes.items() if any(_describes(stored, fault) for fault in faults))
        found.update([root for root in left if root not in found][:1])
    return found


def _was_shared(stored: Finding, fault: Fault) -> bool:
    return fault.id.subject in stored.subjects and stored.fingerprint == alias_if_shared(fault)


def _describes(stored: Finding, fault: Fault) -> bool:
    symptom, case = fault.symptom, fault.case
    if not symptom.goes_by(stored.rule):
        return False
    if stored.subject is not None and stored.subject != case.subject and fault.id.subject is not None:
        return False
    if not case.varies_arguments:
        return stored.category == case.category
    again = Case((), stored.category, "", stored.subject, stored.arguments, case.origin, CaseKind.ARGUMENTS)
    if stored.arguments is not None and (
        stored.arguments == case.arguments or fault.known.is_set_off_by(again)
    ):
        return True
    words = gist(stored.description, _WORDS_COMPARED)
    return bool(symptom.signature and words) and words in gist(symptom.summary, 3 * _WORDS_COMPARED)
