"""Which faults make one finding."""

from collections import Counter

import pytest

from coordinator.fuzz.ledger import Ledger
from farm.schema import ABSENT
from workers.fuzz.faults import Fault, Key, Known
from workers.fuzz.oracles import Symptom
from workers.fuzz.steps import Case


def dropped(tool, unproven):
    known = Known(Key("crash", tool, "type"), "", costly=True)
    return Fault(known, Case((), "", "", tool, ABSENT, {}), Symptom("crash", "", "", unproven=unproven), True)


@pytest.mark.parametrize(("seen_down", "rule"), [("", "internal-error"), ("b", "crash")])
def test_calls_that_every_tool_drops_are_one_finding_and_a_crash_only_if_seen_down(seen_down, rule):
    ledger = Ledger("abc")
    for tool in "abc":
        ledger.add(dropped(tool, unproven=tool != seen_down))
    [finding] = ledger.findings(Counter(), set("abc"), set())
    assert (finding.rule, finding.tool, finding.occurrences) == (rule, None, 3)
