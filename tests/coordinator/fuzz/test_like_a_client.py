"""What the fuzzer must do as the official clients do: cookies, the standalone stream and tasks."""

import sys

import pytest

from coordinator.api import FuzzOptions, Http, Stdio, fuzz
from tests.coordinator.storm.tenants import Books
from tests.support import SERVERS, serving


def test_a_correct_server_that_asks_on_its_stream_and_runs_tasks_has_no_finding(tmp_path):
    books = Books(tmp_path)
    options = FuzzOptions(
        tools=["confirm", "research"],
        checks=["arguments"],
        iterations=5,
        actors=1,
        timeout_ms=30_000,
        identities=books.identities(2),
    )
    with serving(*books.command("--needs-cookie")) as url:
        report = fuzz(Http(url, cookies=True), options)
    assert [finding.description for finding in report.findings if finding.owner != "sdk"] == []
    assert {row.tool: row.succeeded > 0 for row in report.tools} == {"confirm": True, "research": True}


@pytest.mark.thorough
def test_a_fault_behind_a_task_is_found_and_a_long_task_is_no_hang():
    target = Stdio([sys.executable, str(SERVERS / "cases" / "rounds.py")])
    options = FuzzOptions(tools=["divide"], checks=["arguments"], iterations=30, actors=1, timeout_ms=2000)
    report = fuzz(target, options)
    assert [(finding.kind, finding.tool) for finding in report.findings] == [("internal-error", "divide")]
