"""A fault's identity: its id, which ids are one cause, and its fingerprint. It is decided here alone."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from farm import jsontext
from farm.jsontext import Json
from farm.meaning.runtimes import family_of, without_preamble
from farm.schema import ABSENT
from workers.fuzz.cases.steps import Case, CaseKind
from workers.fuzz.oracles import Cost, Symptom
from workers.fuzz.oracles.symptom import UNVALIDATED
from workers.fuzz.oracles.wording import gist
from workers.fuzz.triage.faults import Fault, FaultId, KnownFault
from workers.fuzz.triage.triggers import Trigger, cause_of, changes_between, place_of

_SIGHTINGS_BEFORE_WIDENING = 3
_MANY_TOOLS = 3
_TOOLS_WITH_ONE_LIBRARY = 5
_WORDS_COMPARED = 8


@dataclass(frozen=True, slots=True)
class Cause:
    """The faults that make one finding. The first stands for them all."""

    id: FaultId
    faults: Sequence[Fault]

    @property
    def subjects(self) -> list[str]:
        """Empty where it belongs to the server as a whole."""
        if self.id.subject is not None:
            return [self.id.subject]
        if self.id.rule.shared_from == 1 or any(_is_proven_shared(fault) for fault in self.faults):
            return []
        return list(dict.fromkeys(fault.id.subject for fault in self.faults if fault.id.subject is not None))

    def fingerprint_of(self, fault: Fault) -> str | None:
        """Of one of its faults, as a baseline holds it. None for a bystander, which is no fault of its own."""
        if fault.id != self.faults[0].id and _culprit_of(fault, self.faults):
            return None
        own, known = fault.id, fault.known
        if own.rule.if_unproven == self.id.rule:
            own = replace(own, rule=self.id.rule)
        # Where the server gives no clue, the same kind of input may meet another fault in another argument.
        is_by_input = known.triggers and own.subject is not None and not known.signature
        return fingerprint(own, place_of(known.triggers[-1]) if is_by_input else "")


def fingerprint(fault_id: FaultId, place: str = "") -> str:
    named = [fault_id.rule.name, fault_id.subject, fault_id.cause, *filter(None, [place])]
    return hashlib.sha256(jsontext.dumps(named)).hexdigest()[:16]


def of_definition(tool: str | None, symptom: Symptom, category: str = "schema") -> Fault:
    return _fault(Case((), category, symptom.signature, tool), symptom, tool, symptom.signature)


def of_probe(case: Case, symptom: Symptom) -> Fault:
    """A probe calls a tool only as a means, so what goes wrong is mostly the server's."""
    if case.kind is CaseKind.RESOURCE:
        return _fault(case, symptom, case.subject, _shared_cause(symptom, case.category, False))
    cause = _shared_cause(symptom, case.category, case.kind is CaseKind.PARAMS)
    is_the_tools = case.kind is CaseKind.CONTRACT and not (
        symptom.server_wide or symptom.rule.kind == "protocol"
    )
    fault = _fault(
        case, symptom, case.subject if symptom.rule.names_probed_tool or is_the_tools else None, cause
    )
    return replace(fault, known=replace(fault.known, group=case.category))


def of_arguments(
    case: Case,
    symptom: Symptom,
    subject: str | None,
    triggers: Sequence[Trigger],
    known: Iterable[KnownFault],
) -> Fault:
    """With no subject, it is in the code that all tools share."""
    cause = _cause(symptom, triggers, case.arguments)
    if subject is None:
        mistyped = is_mistyped(case.arguments)
        cause = _shared_cause(symptom, "arguments" if mistyped else cause, mistyped)
    fault = _fault(case, symptom, subject, cause)
    widely = sum(each.id == fault.id for each in known) >= _SIGHTINGS_BEFORE_WIDENING
    # A family of exception alone, such as `index`, may well be another fault's in another tool.
    recognisable = all(triggers) if symptom.costly else symptom.server_wide or symptom.from_validator
    learned = replace(
        fault.known, triggers=tuple(triggers), widely=widely, in_every_tool=subject is None and recognisable
    )
    return replace(fault, known=learned)


def of_sequence(case: Case, symptom: Symptom, first: Case) -> Fault:
    """For a fault that needs an earlier case, `first`."""
    return _fault(
        case, symptom, case.subject, symptom.signature or f"after {first.subject or first.category}"
    )


def unconfirmed(case: Case, symptom: Symptom, subject: str | None) -> Fault:
    return replace(_fault(case, symptom, subject, symptom.signature or "not repeated"), confirmed=False)


def fatal(case: Case, symptom: Symptom) -> Fault:
    """The last thing seen of a server that never came back, which is proof enough that it went down."""
    return unconfirmed(
        case, replace(symptom, unproven=False), case.subject if case.varies_arguments else None
    )


def twin_among(
    known: Iterable[KnownFault], symptom: Symptom, triggers: Sequence[Trigger], arguments: Json
) -> KnownFault | None:
    """The fault that this one is, as far as its triggers tell."""
    wanted = (symptom.rule, _cause(symptom, triggers, arguments))
    return next((each for each in known if (each.id.rule, each.id.cause) == wanted), None)


def is_mistyped(arguments: Json) -> bool:
    """Refusing such arguments is for the code that all tools share."""
    return not isinstance(arguments, dict) and arguments is not ABSENT


def group_by_cause(faults: Sequence[Fault], tools: int) -> list[Cause]:
    """`faults` are distinct, and the one that best stands for a cause comes first. `tools` were fuzzed."""
    groups: dict[FaultId, list[Fault]] = defaultdict(list)
    unvalidated = _unvalidated(faults, tools)
    for fault in faults:
        shared = FaultId(fault.id.rule, None, UNVALIDATED)
        groups[shared if fault.id in unvalidated else _root(fault, faults)].append(fault)
    for root, members in list(groups.items()):
        if root.rule.if_unproven and all(fault.symptom.unproven for fault in members):
            groups[replace(root, rule=root.rule.if_unproven)] += groups.pop(root)
    return [
        Cause(root, sorted(members, key=lambda each: each.id != root)) for root, members in groups.items()
    ]


def _fault(case: Case, symptom: Symptom, subject: str | None, cause: str) -> Fault:
    known = KnownFault(FaultId(symptom.rule, subject, cause), symptom.signature)
    return Fault(known, case, symptom, confirmed=True)


def _cause(symptom: Symptom, triggers: Sequence[Trigger], arguments: Json) -> str:
    return symptom.signature or (cause_of(triggers[-1], arguments) if triggers else "not narrowed")


def _shared_cause(symptom: Symptom, otherwise: str, odd_params: bool) -> str:
    """One missing check of `params` throws something else for each wrong type."""
    if symptom.rule.is_exception and (odd_params or symptom.from_validator):
        return "params"
    return symptom.signature or otherwise


def _root(fault: Fault, faults: Sequence[Fault]) -> FaultId:
    """The id of the finding that a fault belongs to."""
    own = fault.id
    if culprit := _culprit_of(fault, faults) or _wider_than(fault, faults):
        return _root(culprit, faults)
    alike = [each for each in faults if (each.id.rule, each.id.cause) == (own.rule, own.cause)]
    in_subjects = [each for each in alike if each.id.subject is not None]
    if _is_shared(fault, alike, in_subjects):
        return replace(own, subject=None)
    merges_by_likeness = own.subject is not None and own.rule.shared_from is None
    if (
        merges_by_likeness
        and sum(_says_the_same(fault, each) for each in in_subjects) >= _TOOLS_WITH_ONE_LIBRARY
    ):
        return replace(own, subject=None)
    if merges_by_likeness and sum(_has_one_cause(fault, each) for each in in_subjects) > 1:
        return _across_tools(fault)
    if own.subject is None and not fault.case.varies_arguments:
        # A probe met again the fault of a tool that it called.
        called = [step.calls for step in fault.case.steps]
        return next((_root(each, faults) for each in in_subjects if each.id.subject in called), own)
    doors = [each for each in faults if each.id.subject == own.subject and each.symptom.evidence]
    thrown = {own.cause, family_of(fault.symptom.summary)}  # With a traceback, the cause is a line.
    for door in sorted(doors, key=lambda each: each.id.cause):
        if door.id.rule == own.rule and _same_place(fault, door):
            return door.id
        if own.rule.is_exception and not thrown.isdisjoint(door.symptom.side_effects):
            return door.id
    return own


def _across_tools(fault: Fault) -> FaultId:
    own, plainly = fault.id, fault.symptom.location or fault.symptom.systemic or fault.id.rule.shared_from
    return FaultId(own.rule, None, own.cause if plainly else f"{own.cause} from {','.join(fault.changed)}")


def _says_the_same(one: Fault, other: Fault) -> bool:
    """Word for word, whichever argument it is about, and at no known line."""
    mine, theirs = one.symptom, other.symptom
    return bool(mine.signature) and not (mine.location or theirs.location) and mine.summary == theirs.summary


def _has_one_cause(one: Fault, other: Fault) -> bool:
    """For like faults in two tools: one line of code, or else the same words about the same argument."""
    mine, theirs = one.symptom, other.symptom
    if mine.systemic or mine.location or theirs.location:
        return mine.location == theirs.location
    words = [gist(without_preamble(each.summary), _WORDS_COMPARED) for each in (mine, theirs)]
    return one.changed == other.changed and words[0] == words[1] and one.case.varies_arguments


def _unvalidated(faults: Sequence[Fault], tools: int) -> set[FaultId]:
    """Where most tools trip over arguments of the wrong shape, each in its own way, nothing checks them."""
    tripped = [
        each.id for each in faults if each.id.rule.is_exception and each.breaks_schema and each.id.subject
    ]
    return set(tripped) if len({each.subject for each in tripped}) >= max(_MANY_TOOLS, tools / 2) else set()


def _wider_than(fault: Fault, faults: Sequence[Fault]) -> Fault | None:
    """A tool that checks nothing is also lenient, and heeds no bound."""
    wider = replace(fault.id, cause=UNVALIDATED)
    return None if wider == fault.id else next((each for each in faults if each.id == wider), None)


def _is_proven_shared(fault: Fault) -> bool:
    return fault.id.subject is None and fault.case.varies_arguments


def _culprit_of(fault: Fault, faults: Sequence[Fault]) -> Fault | None:
    """A crash that did not repeat, on a server with a delayed one, is that one catching a bystander."""
    if fault.case.kind is CaseKind.CONTRACT and not fault.symptom.signature:
        # With no clue in it, what a probe meets is what that tool's own cases have narrowed down.
        own = (each for each in faults if each.case.varies_arguments and each.id.subject == fault.id.subject)
        if narrowed := next((each for each in own if each.symptom.is_like(fault.symptom)), None):
            return narrowed
    if fault.symptom.costly and not fault.symptom.signature:
        # A leak probe sends long texts too.
        padded = [FaultId(fault.id.rule, step.calls, "long") for step in fault.case.steps if step.pad]
        if narrowed := next((each for each in faults if each.id in padded), None):
            return narrowed
    if fault.confirmed or fault.id.rule.cost is not Cost.RESTART:
        return None
    alike = (each for each in faults if each.confirmed and each.symptom.is_like(fault.symptom))
    return next((each for each in alike if fault.symptom.signature or _is_delayed(each)), None)


def _is_shared(fault: Fault, alike: list[Fault], in_subjects: list[Fault]) -> bool:
    without_arguments = [each for each in in_subjects if each.case.arguments is ABSENT]
    if fault.case.arguments is ABSENT and len(without_arguments) >= _MANY_TOOLS:
        return True
    shared_from = fault.id.rule.shared_from
    proven = any(map(_is_proven_shared, alike))
    return shared_from is not None and (proven or len(in_subjects) >= shared_from)


def _is_delayed(crash: Fault) -> bool:
    return any(step.action == "wait" for step in crash.case.steps)


def _same_place(one: Fault, other: Fault) -> bool:
    """Shrunk alike, two inputs that differ in one string hold their canaries in that one."""
    changes = changes_between(one.case.arguments, other.case.arguments)
    return len(changes) <= 1 and all(isinstance(c.value, str) and isinstance(c.usual, str) for c in changes)
