"""One cause is one finding, whose it is, and which baselines accept it."""

from dataclasses import replace

import msgspec
import pytest

from coordinator.fuzz.findings import FaultLog
from farm.client import Stdio
from tests.coordinator.fuzz.planted_runs import fuzz
from tests.support import PYTHON_SDK, TYPESCRIPT_V1, case
from workers.fuzz.cases.steps import Case, CaseKind
from workers.fuzz.oracles import RULES, Symptom
from workers.fuzz.oracles.symptom import SourceLine
from workers.fuzz.triage import identity
from workers.fuzz.worker import CaseCounts

TOOLS = dict.fromkeys("abcdefgh")
THROWN = Symptom(RULES["internal-error"], "index", "list index out of range")


def fault(tool, symptom=THROWN, argument="path", **facts):
    found = Case((), "string", "", tool, {argument: ""}, {argument: "a"}, CaseKind.ARGUMENTS)
    return replace(identity.of_arguments(found, symptom, tool, (), ()), changed=(argument,), **facts)


def findings(*faults, baseline=()):
    log = FaultLog(TOOLS)
    for each in faults:
        log.add(each)
    return log.findings(CaseCounts(), TOOLS, baseline)


def at(line):
    return replace(THROWN, signature="at helper", location=SourceLine("app.py", line))


@pytest.mark.parametrize(
    ("faults", "groups"),
    [
        ([fault("b"), fault("a")], ["ab"]),
        ([fault("a"), fault("b", argument="rows")], ["a", "b"]),
        ([fault("a", at(3)), fault("b", at(3), "rows")], ["ab"]),
        ([fault("a", at(3)), fault("b", at(9))], ["a", "b"]),
        ([fault(tool, argument=tool, breaks_schema=True) for tool in "abcd"], ["abcd"]),
        ([fault(tool, argument=tool, breaks_schema=True) for tool in "abc"], ["a", "b", "c"]),
    ],
)
def test_what_merges_across_tools(faults, groups):
    found = findings(*faults)
    assert ["".join(each.tools) for each in found] == groups
    assert [each.tool for each in found] == [group[0] for group in groups]
    assert found == findings(*reversed(faults))


def test_the_sdks_faults_come_last_whatever_their_severity():
    crash = Symptom(RULES["crash"], "at read", "It exited", in_sdk=True)
    assert [each.owner for each in findings(fault("a", crash), fault("b"))] == ["server", "sdk"]


def test_a_baseline_holds_as_a_cause_spreads_and_shrinks_and_accepts_no_other():
    one, both = findings(fault("a")), findings(fault("a"), fault("b"))
    assert one[0].fingerprint != both[0].fingerprint
    assert [each.known for each in findings(fault("a"), fault("b"), baseline=one)] == [True]
    assert [each.known for each in findings(fault("b"), baseline=both)] == [True]
    assert [each.known for each in findings(fault("c", argument="rows"), baseline=one + both)] == [False]


def test_a_finding_of_the_first_release_accepts_one_cause_that_it_describes():
    [stored] = findings(fault("a"))
    stored = msgspec.structs.replace(stored, fingerprint="0" * 16, owner=None, arguments=None)
    now = findings(
        fault("a", at(3)),
        fault("a", replace(at(9), signature="at other")),
        fault("b", argument="x"),
        baseline=[stored],
    )
    assert sorted((each.tool, each.known) for each in now) == [("a", False), ("a", True), ("b", False)]


async def test_an_error_about_the_input_in_the_servers_own_words_is_no_finding():
    report = await fuzz(
        Stdio(case("refuses-on-purpose")), checks=["arguments"], tools=["show_0"], timeout_ms=10_000
    )
    assert (report.findings, report.exit_code) == ([], 0)


@pytest.mark.thorough
async def test_a_message_that_is_dropped_unread_is_no_hang_and_is_learned_once(tmp_path):
    report = await fuzz(Stdio(case("drops-unreadable")), checks=["arguments"], timeout_ms=3000)
    [finding] = report.findings
    assert (finding.kind, finding.severity, finding.tool) == ("protocol", "medium", None)
    assert all(row.skipped for row in report.tools) and finding.occurrences < len(report.tools)
    # The fingerprint that 0.1.0 gave it, as a hang.
    stored = msgspec.structs.replace(finding, fingerprint="2b41eed78f24f5fe", rule="hang", owner=None)
    (tmp_path / "old").write_bytes(msgspec.structs.replace(report, findings=[stored]).to_json())
    options = {"checks": ["arguments"], "tools": ["get_0"], "fail_on": "info", "baseline": tmp_path / "old"}
    again = await fuzz(Stdio(case("drops-unreadable")), **options)
    assert [each.known for each in again.findings] == [True]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("command", "kind"), [(TYPESCRIPT_V1, "internal-error"), (PYTHON_SDK, "accepted-invalid")]
)
async def test_what_every_server_on_an_sdk_has_is_the_sdks(command, kind):
    report = await fuzz(Stdio(command), checks=["arguments"], timeout_ms=20_000)
    assert kind in [each.kind for each in report.findings]
    assert {each.owner for each in report.findings} == {"sdk"}, report.findings


def test_a_name_from_the_first_release_counts_only_in_its_own_baselines():
    [stored] = findings(fault("a"))
    other = fault("a", replace(at(3), summary="Other words", formerly=("internal-error", THROWN.signature)))
    old = msgspec.structs.replace(stored, owner=None, arguments=None)
    assert [findings(other, baseline=[each])[0].known for each in (old, stored)] == [True, False]
