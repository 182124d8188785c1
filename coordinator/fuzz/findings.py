"""Every fault that was found, and the findings that they make."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

import msgspec

from coordinator.reports.fuzz.coverage import shown_path
from coordinator.reports.fuzz.report import Finding
from farm.jsontext import Json
from farm.schema import ABSENT
from workers.fuzz.contract import (
    SEVERITIES,
    UNVALIDATED,
    CaseCounts,
    Cause,
    Cost,
    Fault,
    FaultId,
    Sdk,
    SourceLine,
    Symptom,
    fingerprint,
    group_by_cause,
    known_sdk_fault,
    with_huge_numbers_quoted,
)


class FaultLog:
    def __init__(self, order: Iterable[str | None] = ()) -> None:
        self._faults: dict[FaultId, list[Fault]] = defaultdict(list)
        """Each time that it was triaged."""
        self._rank = {subject: rank for rank, subject in enumerate(order)}
        self._placed: Mapping[FaultId, Symptom] = {}
        self._grouped: list[Cause] | None = None

    def __len__(self) -> int:
        return len(self.causes())

    def faults(self) -> list[Fault]:
        return [fault for faults in self._faults.values() for fault in faults]

    def to_confirm(self) -> list[Fault]:
        """Of each finding that an agent sharpened, the fault that stands for it."""
        return [cause.faults[0] for cause in self.causes() if cause.faults[0].symptom.outside]

    def revise(self, fault: Fault) -> None:
        self._faults[fault.id], self._grouped = [fault] * len(self._faults[fault.id]), None

    def reconsider(
        self, wrong: Sequence[Fault], placed: Mapping[FaultId, Symptom], new: Iterable[Fault]
    ) -> None:
        """After a second look. A line that it has `placed` is only shown, so that no fingerprint changes."""
        kept = [fault for fault in self.faults() if not any(fault is each for each in wrong)]
        self._faults, self._placed, self._grouped = defaultdict(list), placed, None
        for fault in (*kept, *new):
            self.add(fault)

    @property
    def has_a_crash(self) -> bool:
        crashes = (faults for each, faults in self._faults.items() if each.rule.cost is Cost.RESTART)
        return any(fault.confirmed for faults in crashes for fault in faults)

    def add(self, fault: Fault) -> None:
        self._faults[fault.id].append(fault)
        self._grouped = None

    def members(self, cause: Cause) -> dict[str, list[Fault]]:
        """Each time that one of its faults was triaged, by that fault's fingerprint. The best comes first."""
        members = defaultdict(list)
        for fault in cause.faults:
            for seen in sorted(self._faults[fault.id], key=self._precedence):
                if name := cause.fingerprint_of(seen):
                    members[name].append(seen)
        return members

    def findings(self, counts: CaseCounts, tools: Mapping[str, Json], accepted: Set[str]) -> list[Finding]:
        """The server's own first, and of those the worst. The order in which faults were added makes no difference.

        `tools` has, for each tool, arguments that it accepted, or None.
        """
        findings = []
        for cause in self._with_the_sdks_merged(counts.sdk):
            members = self.members(cause)
            if known_sdk_fault(counts.sdk, cause.id.rule, cause.id.cause):
                # It is one fault, however many tools a run had the time to show it in.
                name = fingerprint(cause.id)
                accepted = accepted if accepted.isdisjoint(members) else {*accepted, name}
                members = {name: list(cause.faults)}
            new = {name: faults for name, faults in members.items() if name not in accepted}
            occurrences = sum(len(self._faults[each.id]) + counts.sightings[each.id] for each in cause.faults)
            if len(new) in (0, len(members)):
                findings.append(
                    _finding(self._as_shown(cause), members, occurrences, not new, tools, counts.sdk)
                )
                continue
            # Known faults must not hide new ones, so these are shown apart. Each part goes by its first fault.
            old, fresh = (
                {name: members[name] for name in members if name not in new},
                sum(map(len, new.values())),
            )
            for part, times in ((old, occurrences - fresh), (new, fresh)):
                shown = Cause(cause.id, [faults[0] for faults in part.values()])
                finding = _finding(self._as_shown(shown), part, times, part is old, tools, counts.sdk)
                findings.append(msgspec.structs.replace(finding, fingerprint=next(iter(part))))
        return sorted(
            findings,
            key=lambda f: (f.owner == "sdk", -SEVERITIES.index(f.severity), f.kind, f.where, f.fingerprint),
        )

    def _as_shown(self, cause: Cause) -> Cause:
        first, *others = cause.faults
        if (inside := self._placed.get(first.id)) is None:
            return cause
        guess = first.symptom
        summary, detail = (
            guess.summary if guess.signature else inside.summary,
            f"{guess.detail}\n{inside.detail}",
        )
        symptom = replace(guess, summary=summary, detail=detail, location=inside.location)
        return Cause(cause.id, [replace(first, symptom=symptom), *others])

    def may_hold_a_fault_of_an_sdk(self) -> bool:
        return any(known_sdk_fault(sdk, each.id.rule, each.id.cause) for each in self.causes() for sdk in Sdk)

    def _with_the_sdks_merged(self, sdk: Sdk | None) -> list[Cause]:
        merged: dict[FaultId, list[Fault]] = defaultdict(list)
        for cause in self.causes():
            is_sdks = known_sdk_fault(sdk, cause.id.rule, cause.id.cause)
            merged[replace(cause.id, subject=None) if is_sdks else cause.id] += cause.faults
        return [Cause(*each) for each in merged.items()]

    def causes(self) -> list[Cause]:
        if self._grouped is None:
            best = (min(faults, key=self._precedence) for faults in self._faults.values())
            in_order = sorted(best, key=lambda fault: (self._precedence(fault), fault.id.cause))
            self._grouped = group_by_cause(in_order, len(self._rank))
        return self._grouped

    def _precedence(self, fault: Fault) -> tuple[bool, bool, bool, int]:
        return (
            not fault.confirmed,
            fault.symptom.unproven,
            # A bare message shows a crash of the shared code more plainly than a call does.
            fault.case.varies_arguments == (fault.symptom.server_wide and fault.id.rule.cost is Cost.RESTART),
            self._rank.get(fault.case.subject, len(self._rank)),
        )


def _finding(
    cause: Cause,
    members: Iterable[str],
    occurrences: int,
    known: bool,
    tools: Mapping[str, Json],
    sdk: Sdk | None,
) -> Finding:
    rule, fault, subjects = cause.id.rule, cause.faults[0], cause.subjects
    case, symptom = fault.case, fault.symptom
    in_tools = tuple(subject for subject in subjects if subject in tools)
    sdk_fault = known_sdk_fault(sdk, rule, cause.id.cause)
    description = symptom.summary + (
        "" if case.varies_arguments or rule.kind == "client" else f" ({case.description})"
    )
    if cause.id.cause == UNVALIDATED and len(subjects) > 1:
        description = f"Arguments are not checked against the schema. {description}"
    return Finding(
        fingerprint=fingerprint(cause.id),
        faults=tuple(sorted(members)),
        severity=rule.severity,
        kind=rule.kind,
        rule=rule.name,
        tool=next(iter(in_tools), None),
        tools=in_tools,
        subject=next(iter(subjects), None),
        subjects=tuple(subjects),
        owner="sdk" if sdk_fault or symptom.in_sdk else "server",
        fixed_in=sdk_fault.fixed_in if sdk_fault else None,
        location=SourceLine(shown_path(at.file), at.line) if (at := symptom.location) else None,
        needs_instrument=symptom.inside_only,
        category=case.category,
        description=description,
        arguments=None if case.arguments is ABSENT else with_huge_numbers_quoted(case.arguments),
        detail=symptom.detail or symptom.summary,
        occurrences=occurrences,
        confirmed=fault.confirmed,
        known=known,
        steps=tuple(step.portable() for step in case.steps),
        ordinary_arguments=tools.get(case.subject or "") if case.varies_arguments else None,
    )
