"""Reproducing, minimizing and bisecting, against a server that is a function."""

import math
import pickle
from dataclasses import replace
from types import SimpleNamespace

import pytest

from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.subjects import Subject
from workers.fuzz.execute.transcript import Transcript
from workers.fuzz.oracles import RULES, Symptom
from workers.fuzz.oracles.symptom import SourceLine
from workers.fuzz.runner import CaseRunner, Observation
from workers.fuzz.triage.bisect import find_culprit
from workers.fuzz.triage.faults import Suspect
from workers.fuzz.triage.identity import fingerprint, of_arguments
from workers.fuzz.triage.reproduce import triage

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}, "count": {"type": "integer"}}}
PLAN = SubjectPlan(Subject("tools/call", "fragile", SCHEMA), {"text": "hello", "count": 1}, works=True)
CRASH = Symptom(RULES["crash"], "", "It exited")


class Scripted(CaseRunner):
    """Every case gets a new server, which crashes if `crashes` holds for the calls that it was sent."""

    def __init__(self, crashes, tools=("fragile",)):
        self.crashes, self.tools, self.config = crashes, tools, SimpleNamespace(sdk=None)
        self.keeper = SimpleNamespace(
            shared=False, used=False, timeout_secs=1, time_is_up=False, deadline=math.inf
        )
        self._needing_no_state = set()

    async def run(self, case, patience_secs=None):
        calls = [
            step.params.get("arguments") for step in case.steps if step.calls and step.calls in self.tools
        ]
        return Observation(Transcript(""), (CRASH,) * bool(calls and self.crashes(calls)))


class EveryName:
    def __contains__(self, name):
        return True


def case_of(**changes):
    return PLAN.case(PLAN.base | changes, "combination", "", PLAN.base)


async def faults_of(runner, case):
    return await triage(runner, PLAN, Suspect(case, (CRASH,)), ())


def has_a_nul(calls):
    return "\0" in str(calls[-1].get("text"))


async def test_only_the_change_that_matters_is_kept_at_its_smallest():
    [fault] = (await faults_of(Scripted(has_a_nul), case_of(text="one\0two", count=10**9))).faults
    assert (fault.case.arguments, fault.id.subject, fault.id.cause) == (
        {"text": "\0", "count": 1},
        "fragile",
        "control",
    )
    assert fault.known.spares(case_of(text="other\0")) and not fault.known.spares(case_of(count=10**9))


async def test_two_inputs_with_one_cause_have_one_fingerprint_and_a_threshold_is_found():
    runner = Scripted(lambda calls: calls[-1].get("count", 0) > 4096)
    [one], [other] = [(await faults_of(runner, case_of(count=count))).faults for count in (2**31, 5000)]
    assert (fingerprint(one.id), one.case.arguments["count"]) == (fingerprint(other.id), 4097)


def test_a_hang_that_has_come_from_an_actor_may_still_be_slowness():
    hang, crash = (Suspect(case_of(), (each,)) for each in (Symptom(RULES["hang"], "", "No reply"), CRASH))
    assert [each.may_be_slowness for each in pickle.loads(pickle.dumps([hang, crash]))] == [True, False]


async def test_a_fault_that_needs_no_real_tool_is_the_servers():
    [fault] = (await faults_of(Scripted(has_a_nul, EveryName()), case_of(text="\0"))).faults
    assert fault.id.subject is None


async def test_a_crash_with_a_known_traceback_costs_no_further_restart():
    traced = replace(CRASH, signature="at parse", location=SourceLine("app.py", 7))
    first = of_arguments(case_of(text="\0"), traced, "fragile", (), ())
    [again] = (
        await triage(Scripted(pytest.fail), PLAN, Suspect(case_of(count=-5), (traced,)), (first.known,))
    ).faults
    assert again.id == first.id and again.known.spares(case_of(count=-9))


async def test_what_does_not_show_alone_is_no_fault_yet():
    result = await faults_of(Scripted(lambda calls: False), case_of(text="\0"))
    assert (result.faults, result.unrepeated) == ((), (CRASH,))


async def test_bisection_finds_the_two_cases_that_it_takes():
    runner = Scripted(lambda calls: {7, 31} <= {call["count"] for call in calls})
    fault = await find_culprit(runner, [case_of(count=n) for n in range(50)], CRASH, {"fragile": PLAN}, 0)
    assert [step.params["arguments"]["count"] for step in fault.case.steps if step.calls] == [7, 31]
