"""Learning, set-up and who may write, through the real commands."""

import json
import os
import signal
import socket
import sys
from collections import Counter

import pytest

from coordinator.api import Stdio, StormOptions, storm
from tests.support import SERVERS, case, needs_overlay, outcome_of, run, serving, start, wait_until

TRACKER = [sys.executable, str(SERVERS / "cases" / "reachable.py")]
BRIEFLY = ("--rate", 100, "--duration-secs", 0.4, "--actors", 1)
FUZZ = ("fuzz", "--checks", "arguments", "--actors", 1, "--iterations", 40)


class Tracker:
    def __init__(self, folder):
        self.log, self.scenario = folder / "calls", folder / "s.yaml"

    def run(self, *words):
        self.log.unlink(missing_ok=True)
        return run(
            *words,
            *("--no-sandbox", "--include-destructive"),
            "--json",
            "-",
            "--stdio",
            "--",
            *TRACKER,
            env={"CALLS": str(self.log)},
        )

    @property
    def calls(self):
        return list(map(json.loads, self.log.read_text().splitlines()))

    def assert_unharmed(self):
        written = [arguments for name, arguments in self.calls if not name.startswith(("list", "get"))]
        assert written and not any({"p-0", "i-0"} & set(arguments.values()) for arguments in written)


@pytest.fixture
def tracker(tmp_path):
    return Tracker(tmp_path)


def rows(outcome):
    return {row["tool"]: row for row in outcome.report["tools"]}


def test_a_storm_runs_learned_flows_and_says_what_it_reached(tracker):
    outcome = tracker.run("storm", *BRIEFLY, "--min-reach", 90)
    report, by_tool = outcome.report, rows(outcome)
    assert outcome.code == 1 and "reached 5 of 6 tools" in report["verdict"]
    assert [
        (name, row["why_not"]) for name, row in by_tool.items() if row["errors"] or not row["reached"]
    ] == [("get_invoice", "Wrong code")]
    assert report["total"]["sent"] + report["run"]["setup_calls"] == len(tracker.calls)
    assert by_tool["create_issue"]["sent"] == by_tool["delete_issue"]["sent"]
    last_comments = [each["issue_id"] for name, each in tracker.calls if name == "add_comment"][-3:]
    assert len(set(last_comments)) == 1
    assert "may change real data: add_comment, delete_issue, create_issue, create_project." in outcome.stderr
    tracker.assert_unharmed()


@pytest.mark.parametrize(
    ("flags", "failing"),
    [
        ((), {"get_quota"}),
        (("--no-error-text", "--error-text", "^09:14"), {"tail_log"}),
    ],
)
def test_errors_in_words_are_counted_apart_and_fail_the_gate(flags, failing):
    words = ("storm", "--learn", "--requests", 40, "--max-error-rate", 1, "--json", "-", *flags)
    outcome = run(*words, "--stdio", "--", *case("errors-as-text"))
    assert outcome.code == 1
    for name, row in rows(outcome).items():
        expected = (10, 10, False, True) if name in failing else (0, 0, True, False)
        assert (row["errors_in_text"], row["errors"], row["reached"], row["p50_ms"] is None) == expected


def test_what_was_learned_is_saved_and_runs_on_another_launch(tracker):
    listed = tracker.run("tools", "--learn", "--write-scenario", tracker.scenario)
    assert rows(listed)["add_comment"]["after"] == ["create_project", "create_issue"]
    assert "# Not reached. It said: Wrong code" in tracker.scenario.read_text()
    stormed = tracker.run("storm", "--scenario", tracker.scenario, "--requests", 30)
    assert (stormed.report["total"]["errors"], stormed.report["warnings"]) == (0, [])


def test_without_leave_only_readers_are_called_and_a_learned_scenario_is_no_leave(tracker):
    tracker.run("tools", "--learn", "--write-scenario", tracker.scenario)
    tracker.log.unlink()
    with serving(*TRACKER, "http", env=os.environ | {"CALLS": str(tracker.log)}) as url:
        outcome = run("storm", *BRIEFLY, "--min-reach", 50, "--json", "-", "--http", url)
        nothing = run("storm", "--tool", "create_project", "--http", url)
        learned = run("storm", "--scenario", tracker.scenario, "--http", url)
        tracker.scenario.unlink()
        run("tools", "--allow-writes", "--write-scenario", tracker.scenario, "--http", url)
        starter = run("fuzz", "--scenario", tracker.scenario, "--http", url)
    assert {name for name, _ in tracker.calls} == {"list_projects", "get_invoice"}
    assert outcome.code == 1 and "reached 1 of 6 tools (4 left out" in outcome.report["verdict"]
    assert "Leaving out 4 tools" in outcome.stderr
    assert nothing.code == 2 and "--allow-writes" in nothing.stderr
    assert all(each.code == 2 and "generated: false" in each.stderr for each in (learned, starter))


@needs_overlay
@pytest.mark.parametrize("job", [("storm", *BRIEFLY), (*FUZZ[:-1], 3)], ids=["storm", "fuzz"])
def test_a_tool_that_needs_a_blocked_host_is_not_reached(job):
    with socket.create_server(("127.0.0.1", 0)) as store:
        port = store.getsockname()[1]
        command = (sys.executable, SERVERS / "cases" / "walled.py", port)
        walled = ("get_loud", "list_quiet", "get_pooled", "get_hung")
        chosen = [word for name in walled for word in ("--tool", name)]
        outcome = run(*job, *chosen, "--timeout-ms", 500, "--json", "-", "--stdio", "--", *command)
        tracked = run(*job, "--tool", "get_tracked", "--min-reach", 100, "--stdio", "--", *command)
    assert (outcome.code, tracked.code) == (2, 0) and "--args" not in outcome.stderr
    assert " ".join(outcome.stderr.split()).count(f":{port} lets that through. It said") >= len(walled)


def test_a_tool_that_wants_an_absolute_path_is_reached_in_any_sandbox(sandbox_method, tmp_path):
    if sandbox_method == "seatbelt":
        pytest.skip("no absolute path names the copy of every launch")
    with socket.create_server(("127.0.0.1", 0)) as store:
        command = [sys.executable, str(SERVERS / "cases" / "walled.py"), str(store.getsockname()[1])]
        target = Stdio(command, cwd=str(tmp_path), sandbox=sandbox_method)
        report = storm(target, StormOptions(tools=["create_file"], requests=3, learn=True))
    assert (report.sandbox.method, report.total.errors, list(tmp_path.iterdir())) == (sandbox_method, 0, [])


SCENARIO = """
setup:
  - {tool: create_project, args: {title: "load-${tag}"}, save: {project: 'regex:project (\\S+)'}}
  - {tool: create_issue, args: {project_id: "${project}"}, save: {issue: json.issue.id}}
calls:
  - {tool: add_comment, args: {issue_id: "${issue}", body: Hi}}
  - {tool: list_projects, args: {cursor: ""}, paging: {next: json.next}}
  - {list: tools}
teardown:
  - {tool: delete_issue, args: {issue_id: "${issue}"}}
"""


def test_each_session_is_set_up_and_torn_down_once_and_pages_are_followed(tracker):
    tracker.scenario.write_text(SCENARIO)
    with serving(*TRACKER, "http", env=os.environ | {"CALLS": str(tracker.log)}) as url:
        flags = ("--sessions", "connection", "--concurrency", 3, "--requests", 60, "--actors", 1)
        outcome = run("storm", "--scenario", tracker.scenario, *flags, "--json", "-", "--http", url)
    counts, report = Counter(name for name, _ in tracker.calls), outcome.report
    assert [counts[name] for name in ("create_project", "create_issue", "delete_issue")] == [3, 3, 3]
    assert (report["run"]["setup_calls"], report["total"]["count"], report["total"]["errors"]) == (9, 60, 0)
    assert list(rows(outcome)) == ["add_comment", "list_projects", "tools/list"]
    assert {each["cursor"] for name, each in tracker.calls if name == "list_projects"} == {"", "1", "2"}


HALF_SET_UP = """
setup:
  - {tool: create_issue, args: {project_id: p-0}, save: {first: json.issue.id}}
  - {tool: create_issue, args: {project_id: PROJECT}, save: {second: json.issue.id}}
  - {tool: add_comment, args: {issue_id: i-0, body: Hi}}
calls: [{tool: list_projects}]
teardown:
  - {tool: delete_issue, args: {issue_id: i-0}}
  - {tool: delete_issue, args: {issue_id: "${second}"}}
  - {tool: delete_issue, args: {issue_id: "${first}"}}
"""


def deleted(tracker):
    return [each["issue_id"] for name, each in tracker.calls if name == "delete_issue"]


def test_a_set_up_that_fails_stops_the_run_and_is_torn_down_as_far_as_it_got(tracker):
    tracker.scenario.write_text(HALF_SET_UP.replace("PROJECT", "nowhere"))
    outcome = tracker.run("storm", "--scenario", tracker.scenario)
    assert outcome.code == 2 and "set-up step create_issue failed" in outcome.stderr
    assert deleted(tracker) == ["i-1"]


def test_ctrl_c_in_the_middle_of_a_set_up_tears_it_down(tracker):
    tracker.scenario.write_text(HALF_SET_UP.replace("PROJECT", "p-slow"))
    with serving(*TRACKER, "http", env=os.environ | {"CALLS": str(tracker.log)}) as url:
        process = start("storm", "--scenario", tracker.scenario, "--actors", 1, "--http", url)
        wait_until(lambda: tracker.log.exists() and "p-slow" in tracker.log.read_text())
        process.send_signal(signal.SIGINT)
        assert outcome_of(process).code == 130
    assert deleted(tracker) == ["i-2", "i-1"]


@pytest.mark.thorough
def test_the_fuzzer_finds_a_fault_behind_a_chain_and_it_replays(tracker, tmp_path):
    outcome = tracker.run(*FUZZ, "--args", 'get_invoice={"code": "open-sesame"}', "--min-reach", 100)
    [crash] = [each for each in outcome.report["findings"] if each["kind"] == "crash"]
    assert (crash["tool"], crash["confirmed"]) == ("add_comment", True)
    assert all(row["reached"] and row["succeeded"] for row in outcome.report["tools"])
    tracker.assert_unharmed()
    (tmp_path / "fuzz.json").write_text(outcome.stdout)
    replayed = tracker.run("replay", tmp_path / "fuzz.json", "--finding", crash["fingerprint"])
    assert replayed.code == 1 and "may change real data" in replayed.stderr


@pytest.mark.thorough
def test_the_fuzzer_starts_from_a_scenario(tracker):
    tracker.scenario.write_text(SCENARIO)
    outcome = tracker.run(*FUZZ, "--scenario", tracker.scenario, "--tool", "add_comment")
    assert [(each["tool"], each["kind"]) for each in outcome.report["findings"]] == [("add_comment", "crash")]
    assert "reached 1 of 1 tool" in outcome.stderr
