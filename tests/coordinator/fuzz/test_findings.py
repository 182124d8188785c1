"""Which faults make one finding."""

import pytest

from coordinator.fuzz.findings import FaultLog
from farm.schema import ABSENT
from workers.fuzz.cases.steps import Case, CaseKind
from workers.fuzz.oracles import RULES, Symptom
from workers.fuzz.triage.faults import Fault, FaultId, KnownFault
from workers.fuzz.worker import CaseCounts


def dropped(tool, unproven):
    known = KnownFault(FaultId(RULES["crash"], tool, "type"), "")
    return Fault(
        known,
        Case((), "", "", tool, ABSENT, {}, CaseKind.ARGUMENTS),
        Symptom(RULES["crash"], "", "", unproven=unproven),
        True,
    )


@pytest.mark.parametrize(("seen_down", "rule"), [("", "internal-error"), ("b", "crash")])
def test_calls_that_every_tool_drops_are_one_finding_and_a_crash_only_if_seen_down(seen_down, rule):
    log = FaultLog("abc")
    for tool in "abc":
        log.add(dropped(tool, unproven=tool != seen_down))
    [finding] = log.findings(CaseCounts(), dict.fromkeys("abc"), set())
    assert (finding.rule, sorted(finding.tools), finding.occurrences) == (rule, ["a", "b", "c"], 3)
