"""Turns a suspect into faults: plays it alone, and has each symptom that it shows there minimized."""

import asyncio
from dataclasses import dataclass

from farm.client import Tool
from farm.redaction import Redactor
from farm.schema.canaries import without_canaries
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import Case
from workers.fuzz.execute.keeper import ServerGone
from workers.fuzz.oracles import Cost, Rule, Symptom
from workers.fuzz.oracles.definitions import broken_schemas
from workers.fuzz.runner import CaseRunner, Observation
from workers.fuzz.triage import identity
from workers.fuzz.triage.faults import Fault, KnownFault, Suspect
from workers.fuzz.triage.minimize import Minimizer, brief_patience
from workers.fuzz.triage.triggers import changes_between


@dataclass(frozen=True, slots=True)
class TriageResult:
    faults: tuple[Fault, ...] = ()
    unrepeated: tuple[Symptom, ...] = ()
    """What it did not show alone."""
    slow: bool = False
    """It seemed to hang, and did answer when given more time."""
    succeeded: bool = False
    disturbed: bool = False
    """The server may have been replaced on the way."""
    out_of_time: bool = False
    gone: str | None = None
    """Why the server cannot be reached any more."""


async def definition_faults(tool: Tool, revision: str, redact: Redactor) -> list[Fault]:
    symptoms = await asyncio.to_thread(broken_schemas, tool, revision, redact)
    return [identity.of_definition(tool.name, symptom) for symptom in symptoms]


async def triage(
    runner: CaseRunner, plan: SubjectPlan | None, suspect: Suspect, known: tuple[KnownFault, ...]
) -> TriageResult:
    case, outage = suspect.case, suspect.outage
    if plan and outage and not runner.keeper.shared and (again := _met_again(case, outage, known)):
        return TriageResult((again,))
    hung = plan is not None and outage is not None and outage.rule.cost is Cost.TIMEOUT
    try:
        # A new server costs time, and is needed only for what earlier cases may have brought about.
        fresh = any(runner.needs_a_new_server(case, each) for each in suspect.symptoms)
        in_full = any(symptom.rule.levels_off for symptom in suspect.symptoms)
        result = (
            None if fresh else await runner.run_checked(case, runner.keeper.timeout_secs if in_full else None)
        )
        if result is None or not all(result.showing(s) or s.rule.levels_off for s in suspect.symptoms):
            result = await runner.run_alone(case, brief_patience(runner, plan) if plan and hung else None)
        innocent = await _said_anyway(runner, plan, result, case) if plan else set()
    except ServerGone as gone:
        return TriageResult(unrepeated=suspect.symptoms, gone=str(gone))
    faults = []
    for symptom in (each for each in result.symptoms if each.rule not in innocent):
        if earlier := next((each for each in known if each.explains(symptom, case)), None):
            faults.append(Fault(earlier, case, symptom, confirmed=True))
        elif plan is None:
            faults.append(identity.of_probe(case, symptom))
        elif fault := await Minimizer(runner, plan, case, symptom, known, shown_alone=fresh).fault():
            faults.append(fault)
            if fresh:
                runner.note_shown_alone(case, symptom)
        else:
            return TriageResult(slow=True)
    shown = innocent | {fault.symptom.rule for fault in faults}
    unrepeated = (
        ()
        if result.costly
        else tuple(s for s in suspect.symptoms if s.rule not in shown and not s.may_need_state)
    )
    return TriageResult(tuple(faults), unrepeated, succeeded=result.succeeded)


def _met_again(case: Case, outage: Symptom, known: tuple[KnownFault, ...]) -> Fault | None:
    """An outage that the server has traced to a known place is worth no more restarts. Only its input is new."""
    twin = (
        identity.twin_among(known, outage, (), case.arguments)
        if outage.location or outage.server_wide
        else None
    )
    if twin is None or not (trigger := tuple(changes_between(case.origin, case.arguments))):
        return None
    return identity.of_arguments(case, outage, twin.id.subject, [trigger], known)


async def _said_anyway(runner: CaseRunner, plan: SubjectPlan, seen: Observation, case: Case) -> set[Rule]:
    """The rules whose evidence comes without a canary too: a page of help may show a line of /etc/passwd."""
    symptom = next((each for each in seen.symptoms if each.evidence), None)
    if symptom is None or any(step.role for step in case.steps):  # Such a case has controls of its own.
        return set()
    if (control := plan.case(without_canaries(case.arguments), "", "")) is None:
        return set()
    last = (await runner.run(control)).transcript.last
    return {symptom.rule} if last and symptom.evidence in repr(last.reply) else set()
