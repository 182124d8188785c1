"""The fingerprints of the faults that a baseline accepts."""

from collections.abc import Sequence
from dataclasses import replace

from coordinator.fuzz.findings import FaultLog
from coordinator.fuzz.options import FuzzOptions
from coordinator.reports.fuzz.report import Finding, FuzzReport
from coordinator.run.context import Run
from farm.protocol.messages import as_object
from farm.schema import ABSENT
from workers.fuzz.contract import (
    SEVERITIES,
    CaseRunner,
    Cause,
    Fault,
    NotJudged,
    NotReplayed,
    Replay,
    ServerGone,
    Symptom,
    fingerprint,
)


async def accepted_by(
    baseline: FuzzReport, run: Run[FuzzOptions], log: FaultLog, runner: CaseRunner
) -> set[str]:
    """An agent gives faults other fingerprints, so a baseline of the other kind of run is migrated too."""
    accepted = {each for finding in baseline.findings for each in finding.faults}
    is_other_kind = (baseline.coverage is None) != (runner.observer is None)
    for stored in (each for each in baseline.findings if is_other_kind or not each.faults):
        causes = [cause for cause in log.causes() if not accepted.issuperset(log.members(cause))]
        try:
            accepted |= await run.unless_interrupted(_migrated(stored, causes, log, runner)) or set()
        except (NotReplayed, NotJudged, ServerGone, ValueError) as why:
            run.warn("baseline", f"The baseline's {stored.fingerprint} could not be replayed: {why}.")
    return accepted


async def _migrated(stored: Finding, causes: Sequence[Cause], log: FaultLog, runner: CaseRunner) -> set[str]:
    """Today's fingerprints of a finding that has none, which its steps show unless its own still holds."""
    unchanged = [cause for cause in log.causes() if fingerprint(cause.id) == stored.fingerprint]
    if not causes or (unchanged and stored.faults):
        return set()
    symptoms = [] if unchanged else await _replayed(stored, runner)
    accepted: set[str] = set()
    for cause in unchanged or causes:
        members = {
            name: faults
            for name, faults in log.members(cause).items()
            if not stored.subject or faults[0].id.subject in (None, stored.subject, *stored.subjects)
        }
        shown = {
            name
            for name, faults in members.items()
            for fault in faults
            if _is_set_off(fault, stored) and (unchanged or any(map(fault.symptom.is_like, symptoms)))
        }
        # It has steps for only one of its faults. Any other needs a sighting that this one does not account for.
        needed = sum(_sightings(faults) if name in shown else 1 for name, faults in members.items())
        accepted |= set(members) if (unchanged or shown) and needed <= stored.occurrences else shown
    return accepted


def _sightings(faults: Sequence[Fault]) -> int:
    """A silent crash or hang is counted once for each new trigger, and other faults for each case."""
    return len(faults) if faults[0].symptom.costly and not faults[0].symptom.signature else 1


async def _replayed(stored: Finding, runner: CaseRunner) -> list[Symptom]:
    def is_its_own(symptom: Symptom) -> bool:
        # The first release, which stored no owner, rated some faults higher under another rule.
        is_milder = SEVERITIES.index(symptom.rule.severity) < SEVERITIES.index(stored.severity)
        return symptom.rule.name == stored.rule or (stored.owner is None and is_milder)

    replay = Replay(runner, stored.steps)
    await runner.keeper.use_agent(stored.kind not in ("crash", "hang", "leak"))
    return await replay.symptoms(is_its_own, {}, None)


def _is_set_off(fault: Fault, stored: Finding) -> bool:
    """A fault that the server says nothing about is known only by its input."""
    if fault.symptom.signature:
        return True
    params = [as_object(step.restored().params) for step in stored.steps if step.calls]
    arguments = params[-1].get("arguments", ABSENT) if params else stored.arguments
    return fault.known.is_set_off_by(replace(fault.case, category=stored.category, arguments=arguments))
