"""How incidents are opened, explained and settled, and how jobs are handed out."""

import asyncio

import pytest

from coordinator.fuzz.incidents import IncidentTracker
from coordinator.fuzz.scheduler import Scheduler
from coordinator.pool import Pool, WorkerLost
from coordinator.pool.in_process import InProcess
from workers.fuzz.cases.steps import Case, CaseKind
from workers.fuzz.oracles import RULES, Symptom
from workers.fuzz.triage import identity
from workers.fuzz.triage.faults import Suspect
from workers.fuzz.triage.reproduce import TriageResult

CRASH = Symptom(RULES["crash"], "", "It exited")


def suspect(tool, symptom=CRASH, **facts):
    return Suspect(Case((), "string", "", tool, {"a": 1}, {}, CaseKind.ARGUMENTS), (symptom,), **facts)


def nothing_known(case):
    return ()


@pytest.mark.parametrize(("shared", "suspects"), [(True, 2), (False, 1)])
def test_workers_that_share_a_server_share_an_incident(shared, suspects):
    tracker = IncidentTracker(shared)
    for each in (suspect("a"), suspect("b")):
        tracker.note_outage(each, CRASH)
    assert len(tracker.next_unexplained(nothing_known).suspects) == suspects


def test_the_culprit_explains_its_bystanders():
    tracker, bystander, culprit = IncidentTracker(True), suspect("a"), suspect("b")
    for each in (bystander, culprit):
        tracker.note_outage(each, CRASH)
    tracker.note_triage(bystander, TriageResult(unrepeated=(CRASH,)))
    assert tracker.next_unexplained(nothing_known)
    tracker.note_triage(culprit, TriageResult((identity.of_probe(culprit.case, CRASH),)))
    assert (tracker.next_unexplained(nothing_known), tracker.fatal_fault()) == (None, None)


def test_a_server_that_stays_down_is_blamed_on_the_likeliest_case():
    tracker = IncidentTracker(True)
    for each in (suspect("a", doubt=9), suspect("b", doubt=1), suspect("c", by_gateway=True)):
        tracker.note_outage(each, CRASH)
    fault = tracker.fatal_fault()
    assert (fault.id.subject, fault.confirmed) == ("b", False)


@pytest.mark.parametrize(
    ("rule", "signature", "facts", "stands_in"),
    [
        ("crash", "", {}, [None]),
        ("crash", "", {"by_gateway": True}, []),
        ("hang", "", {}, []),
        ("internal-error", "index", {}, ["a"]),
        ("internal-error", "", {}, []),
    ],
)
def test_what_stands_of_a_symptom_that_was_seen_once(rule, signature, facts, stands_in):
    tracker, symptom = IncidentTracker(False), Symptom(RULES[rule], signature, "")
    tracker.note_triage(suspect("a", symptom, **facts), TriageResult(unrepeated=(symptom,)))
    fault = tracker.untraced_fault(tracker.next_unexplained(nothing_known), crash_may_be_untold=False)
    assert ([fault.id.subject] if fault else []) == stands_in


async def test_each_worker_has_one_job_at_a_time_and_a_lost_one_costs_no_other():
    working, most, done = set(), [], []

    def job(number):
        async def work(handle):
            assert id(handle) not in working
            working.add(id(handle))
            most.append(len(working))
            await asyncio.sleep(0)
            working.remove(id(handle))
            if number == 3:
                raise WorkerLost
            done.append(number)

        return work

    jobs = list(map(job, range(9)))
    pool = Pool([InProcess(None) for _ in range(3)], remote=False)
    await Scheduler(pool, asyncio.Event()).run(lambda _: jobs.pop() if jobs else None)
    assert (sorted(done), max(most)) == ([0, 1, 2, 4, 5, 6, 7, 8], 3)
