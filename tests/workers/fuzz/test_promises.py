"""The contract check finds each broken promise, and passes what only looks like one."""

import sys

import pytest

from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.replay import run_replay
from coordinator.run.context import Run
from farm.client import Stdio
from tests.coordinator.fuzz.planted_runs import fuzz
from tests.support import SERVERS

BROKEN = {
    "lists": {
        ("broken-paging", "list_parts"),
        ("broken-paging", "browse_parts"),
        ("limit-exceeded", "recent_parts"),
        ("ignored-argument", "find_parts"),
        ("ignored-argument", "print_parts"),
    },
    "deletion": {("not-deleted", "shred"), ("not-deleted", "delete_memo")},
    "relations": {("not-deleted", "erase")},
    "readers": {
        ("read-only-wrote", "get_letter"),
        ("read-only-wrote", "ledger_total"),
        ("read-only-wrote", "add_guest"),
    },
    "sql": {("read-only-wrote", "ask")},
    "ordinary": {
        ("dead-option", "get_report"),
        ("error-as-success", None),
        ("logged-exception", "get_weather"),
        ("large-reply", "get_atlas"),
        ("bad-schema", "get_mayor"),
    },
    "pool": {("stopped-working", "follow")},
}


def promising(folder, *words, sandbox=True):
    (folder / "ledger.txt").write_text("rent\n")
    command = [sys.executable, str(SERVERS / "cases" / "promising.py"), *words]
    return Stdio(command, cwd=str(folder), sandbox=sandbox)


def found(report):
    return {(finding.rule, finding.tool) for finding in report.findings}


def warned(report, code):
    return " ".join(warning.message for warning in report.warnings if warning.code == code)


@pytest.mark.parametrize(
    "parts", [("lists", "deletion", "readers", "sql", "ordinary"), ("relations", "pool")]
)
async def test_each_broken_promise_is_found_and_replays_until_it_is_mended(parts, tmp_path):
    report = await fuzz(promising(tmp_path, "breaks", *parts), checks=["contract"], timeout_ms=20_000)
    broken = set().union(*map(BROKEN.get, parts))
    assert found(report) == broken
    assert all(finding.confirmed and "gives" in finding.detail for finding in report.findings)
    assert all(row.cases and not row.unjudged for row in report.probes)
    for habit, showing in (("breaks", broken), ("keeps", set())):
        run = Run(promising(tmp_path, habit, *parts), FuzzOptions(allow_writes=True))
        assert found(await run_replay(run, report)) == showing


async def test_what_only_looks_broken_is_tested_and_passes(tmp_path):
    report = await fuzz(promising(tmp_path, "keeps", *BROKEN), checks=["contract"], timeout_ms=20_000)
    assert found(report) == set() and not warned(report, "not-checked") and report.passed


async def test_it_says_what_it_had_nothing_to_work_with_and_writes_no_sql_without_leave(tmp_path):
    target = promising(tmp_path, "breaks", "sql", sandbox=False)
    report = await fuzz(target, checks=["contract"], args={"ask": {"sql": "select 1"}}, allow_writes=False)
    assert found(report) == set()
    assert all(words in warned(report, "not-checked") for words in ("limits", "deletion", "--allow-writes"))


@pytest.mark.thorough
async def test_the_other_tools_are_still_fuzzed_once_one_has_worn_the_server_out(tmp_path):
    report = await fuzz(promising(tmp_path, "breaks", "pool"), checks=["arguments"], iterations=40)
    assert all(row.succeeded for row in report.tools) and "too many clients" in warned(report, "restarted")
    assert "crash" not in {finding.rule for finding in report.findings}  # It would restart the server too.


async def test_each_tool_has_the_size_of_its_largest_reply(tmp_path):
    report = await fuzz(promising(tmp_path, "keeps", "ordinary"), checks=["arguments"], iterations=1)
    sizes = {row.tool: row.largest_reply_bytes for row in report.tools}
    assert 90_000 < sizes["get_atlas"] < 90_200 and sizes["get_weather"] < 200
