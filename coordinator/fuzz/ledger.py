"""Every fault that was found, merged by cause into findings."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from dataclasses import replace

from coordinator.reports.fuzz.report import Finding
from farm import jsontext
from farm.jsontext import Json
from farm.schema import ABSENT
from workers.fuzz.faults import Fault, Key
from workers.fuzz.oracles.runtimes import family_of
from workers.fuzz.rules import RULES, SEVERITIES
from workers.fuzz.steps import with_huge_numbers_quoted
from workers.fuzz.triggers import changes_between

_SHARED_WITHOUT_ARGUMENTS = 3
# The errors that the same open door gives for input that is not well formed.
_SIDE_EFFECTS_OF_INJECTION = {"sql": ("sql",), "expression": ("template", "format"), "command": ("template",)}


class Ledger:
    def __init__(self, order: Iterable[str | None] = ()) -> None:
        self._faults: dict[Key, Fault] = {}
        self._sightings: Counter[Key] = Counter()
        self._rank = {subject: rank for rank, subject in enumerate(order)}

    def __len__(self) -> int:
        return len(self._faults)

    @property
    def has_a_crash(self) -> bool:
        return any(key.rule == "crash" and fault.confirmed for key, fault in self._faults.items())

    def add(self, fault: Fault) -> None:
        key = fault.known.key
        self._sightings[key] += 1
        if key not in self._faults or self._precedence(fault) < self._precedence(self._faults[key]):
            self._faults[key] = fault

    def findings(self, sightings: Counter[Key], tools: Set[str], baseline: Set[str]) -> list[Finding]:
        """The worst first. The order in which faults were added makes no difference."""
        groups: dict[Key, list[Fault]] = defaultdict(list)
        for fault in sorted(self._faults.values(), key=lambda f: (self._precedence(f), f.known.key.cause)):
            groups[self._root(fault)].append(fault)
        for key in [key for key, faults in groups.items() if all(fault.symptom.unproven for fault in faults)]:
            groups[replace(key, rule="internal-error")] += groups.pop(key)  # No try found the server down.
        findings = []
        for key, faults in groups.items():
            fault = next((each for each in faults if each.known.key == key), faults[0])
            count = sum((sightings + self._sightings)[each.known.key] for each in faults)
            findings.append(_finding(key, fault, count, tools, baseline))
        return sorted(findings, key=lambda f: (-SEVERITIES.index(f.severity), f.kind, f.where, f.fingerprint))

    def _precedence(self, fault: Fault) -> tuple[bool, bool, bool, int]:
        return (
            not fault.confirmed,
            fault.symptom.unproven,
            fault.case.origin is None,
            self._rank.get(fault.case.subject, len(self._rank)),
        )

    def _root(self, fault: Fault) -> Key:
        """The key of the finding that a fault belongs to."""
        key = fault.known.key
        if culprit := self._culprit_of(fault):
            return self._root(culprit)
        alike = [f for k, f in self._faults.items() if (k.rule, k.cause) == (key.rule, key.cause)]
        in_subjects = sorted((f for f in alike if f.known.key.subject is not None), key=self._precedence)
        if _is_shared(fault, alike, in_subjects):
            return Key(key.rule, None, key.cause)
        if key.subject is None and fault.case.origin is None:
            # A probe met again the fault of a tool that it called.
            called = "".join(step.describe() for step in fault.case.steps)
            return next((f.known.key for f in in_subjects if f'"{f.known.key.subject}"' in called), key)
        injections = [f for k, f in self._faults.items() if (k.rule, k.subject) == ("injection", key.subject)]
        for injection in sorted(injections, key=lambda each: each.known.key.cause):
            door = injection.known.key
            if key.rule == "injection" and _same_place(fault, injection):
                return door
            thrown = {key.cause, family_of(fault.symptom.summary)}  # With a traceback, the cause is a line.
            if key.rule == "internal-error" and thrown & set(_SIDE_EFFECTS_OF_INJECTION.get(door.cause, ())):
                return door
        return key

    def _culprit_of(self, fault: Fault) -> Fault | None:
        """A crash that did not repeat, on a server with a delayed one, is that one catching a bystander."""
        if fault.confirmed or fault.known.key.rule != "crash":
            return None
        crashes = [f for k, f in self._faults.items() if k.rule == "crash" and f.confirmed]
        signature = fault.symptom.signature
        alike = [f for f in crashes if f.symptom.signature == signature and (signature or _is_delayed(f))]
        return min(alike, key=lambda each: (self._precedence(each), each.known.key.cause), default=None)


def fingerprint(key: Key) -> str:
    return hashlib.sha256(jsontext.dumps([key.rule, key.subject, key.cause])).hexdigest()[:16]


def _is_shared(fault: Fault, alike: list[Fault], in_subjects: list[Fault]) -> bool:
    without_arguments = [each for each in in_subjects if each.case.arguments is ABSENT]
    if fault.case.arguments is ABSENT and len(without_arguments) >= _SHARED_WITHOUT_ARGUMENTS:
        return True
    shared_from = RULES[fault.known.key.rule].shared_from
    proven = any(each.known.key.subject is None and each.case.origin is not None for each in alike)
    return shared_from is not None and (proven or len(in_subjects) >= shared_from)


def _is_delayed(crash: Fault) -> bool:
    return any(step.action == "wait" for step in crash.case.steps)


def _same_place(one: Fault, other: Fault) -> bool:
    """Shrunk alike, two inputs that differ in one string hold their canaries in that one."""
    changes = changes_between(one.case.arguments, other.case.arguments)
    return len(changes) <= 1 and all(isinstance(c.value, str) and isinstance(c.usual, str) for c in changes)


def _finding(key: Key, fault: Fault, occurrences: int, tools: Set[str], baseline: Set[str]) -> Finding:
    rule, case = RULES[key.rule], fault.case
    arguments: Json = None if case.arguments is ABSENT else with_huge_numbers_quoted(case.arguments)
    return Finding(
        fingerprint=fingerprint(key),
        severity=rule.severity,
        kind=rule.kind,
        rule=rule.name,
        tool=key.subject if key.subject in tools else None,
        subject=key.subject,
        category=case.category,
        description=fault.symptom.summary + (f" ({case.description})" if case.origin is None else ""),
        arguments=arguments,
        detail=fault.symptom.detail or fault.symptom.summary,
        occurrences=occurrences,
        confirmed=fault.confirmed,
        known=fingerprint(key) in baseline,
        steps=tuple(step.portable() for step in case.steps),
    )
