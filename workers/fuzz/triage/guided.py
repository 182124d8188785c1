"""What triage does first in an instrumented run: it takes the agent out, and cuts a sequence down."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from workers.fuzz.cases.entries import MAX_CALLS
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.sequences import joined
from workers.fuzz.cases.steps import Case
from workers.fuzz.execute.keeper import ServerGone
from workers.fuzz.oracles import Cost
from workers.fuzz.runner import CaseRunner
from workers.fuzz.triage.faults import KnownFault, Suspect
from workers.fuzz.triage.reproduce import TriageResult, triage

_WORST_SLOWDOWN = 30


async def triage_guided(
    runner: CaseRunner,
    plans: Mapping[str, SubjectPlan],
    queue: str,
    suspect: Suspect,
    known: tuple[KnownFault, ...],
) -> TriageResult:
    # The agent costs time and memory, so it must have no part in a hang, a crash or a leak.
    await runner.keeper.use_agent(not any(s.costly or s.rule.levels_off for s in suspect.symptoms))
    plan = plans.get(queue)
    try:
        if plan and await _is_only_slow(runner, suspect):
            return TriageResult(slow=True)
        case = await _shortest_sequence(runner, plans, suspect) if suspect.case.earlier else None
    except ServerGone as gone:
        return TriageResult(unrepeated=suspect.symptoms, gone=str(gone))
    if case:
        suspect, plan = replace(suspect, case=case), _plan_of(case, plans)
        before = joined(case.earlier).steps if case.earlier else ()
        plan = replace(plan, setup=(*before, *(step for step in plan.setup if step not in before)))
    result = await triage(runner, plan, suspect, known)
    if (
        result.unrepeated
        and not (case or result.faults)
        and (longer := await _after_its_trail(runner, suspect))
    ):
        return await triage_guided(runner, plans, queue, longer, known)
    location = suspect.outage.location if suspect.outage else None
    faults = [
        replace(fault, symptom=replace(fault.symptom, location=location))
        if location and fault.symptom.costly
        else fault
        for fault in result.faults
    ]
    return replace(result, faults=tuple(faults))


def _plan_of(case: Case, plans: Mapping[str, SubjectPlan]) -> SubjectPlan:
    """A call from the corpus may have links of its own."""
    return replace(plans[str(case.subject)], links=case.call_step.links)


async def _shows_alone(runner: CaseRunner, case: Case, suspect: Suspect) -> bool:
    return all(map((await runner.run_alone(case)).showing, suspect.symptoms))


async def _after_its_trail(runner: CaseRunner, suspect: Suspect) -> Suspect | None:
    """As a sequence, if the last few calls before it made the state that it needs."""
    recent = [case for case in suspect.trail[1 - MAX_CALLS :] if case.varies_arguments]
    if not recent:
        return None
    case = joined([*recent, suspect.case])
    with contextlib.suppress(ServerGone):
        if await _shows_alone(runner, case, suspect):
            return replace(suspect, case=case)
    return None


async def _is_only_slow(runner: CaseRunner, suspect: Suspect) -> bool:
    """A hang is shrunk with little patience, so a slow call that the agent made late would cost many restarts."""
    if not (suspect.outage and suspect.outage.rule.cost is Cost.TIMEOUT):
        return False
    seen = await runner.run_alone(suspect.case)
    return not seen.costly and seen.transcript.secs * _WORST_SLOWDOWN > runner.keeper.timeout_secs


async def _shortest_sequence(runner: CaseRunner, plans: Mapping[str, SubjectPlan], suspect: Suspect) -> Case:
    """Any call may go, the last too, since the fault may lie in an earlier one."""
    case = suspect.case
    last = _plan_of(case, plans).case(case.arguments, case.category, case.description, case.origin)
    assert last
    calls = [*case.earlier, last]
    # Most faults need no sequence, or only the call before, and a new server for each try is dear.
    for ending in (calls[-1:], calls[-2:])[: len(calls) - 1]:
        if await _shows_alone(runner, joined(ending), suspect):
            return joined(ending)
    for call in reversed(list(calls)):
        rest = [each for each in calls if each is not call]
        if rest and rest != [last] and await _shows_alone(runner, joined(rest), suspect):
            calls = rest
    return joined(calls)
