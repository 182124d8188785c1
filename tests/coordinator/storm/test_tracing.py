"""From a figure in a report to a call in the server's log."""

import asyncio
import json
import random
import sys
import time
from collections import Counter
from datetime import datetime
from types import SimpleNamespace

import pytest

from coordinator.storm.tool_timeline import MOST_INTERVALS, MOST_SERIES, ToolTimeline
from farm.protocol.requests import build_request
from farm.redaction import Redactor
from tests.support import MOCK, PYTHON_SDK, SERVERS, case, run, serving
from workers.storm.delta import Tally
from workers.storm.journal import MOST_LOGGED, Journal

TRACED = [sys.executable, SERVERS / "cases" / "traced.py"]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def epoch(text):
    assert text.endswith("Z")
    return datetime.fromisoformat(text).timestamp()


def call_with(arguments):
    request = build_request("2025-11-25", "tools/call", {"name": "a", "arguments": arguments})
    return SimpleNamespace(id=1, request=request, session_id=None)


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("--sessions", "connection", "--http-engine", "httpx"),
        pytest.param(("--actors", 2, "--rate", 40), marks=[pytest.mark.ray, pytest.mark.thorough]),
    ],
    ids=["plain", "flows", "actors"],
)
def test_the_slowest_call_and_each_logged_one_are_in_the_servers_log(tmp_path, flags):
    ours = ("--requests", 40, "--traceparent", "--calls-log", tmp_path / "ours", "--json", "-")
    with serving(*TRACED, tmp_path / "theirs", "http") as url:
        report = run("storm", "--http", url, *ours, *flags).report
    theirs = {call["header"].split("-")[1]: call for call in lines(tmp_path / "theirs")}
    assert len(theirs) == 40 and all(
        c["header"] == c["params"]["_meta"]["traceparent"] for c in theirs.values()
    )
    logged = lines(tmp_path / "ours")
    assert Counter(call["error"] for call in logged) == {None: 20, "tool-error": 20}
    for call in logged + report["slowest"]:
        seen = theirs[call["trace_id"]]
        assert (call["id"], call["session"], call["tool"]) == (
            seen["id"],
            seen["session"],
            seen["params"]["name"],
        )
        assert epoch(report["run"]["started_at"]) - 0.05 <= epoch(call["at"]) <= seen["at"] + 0.05
    assert [call["ms"] for call in report["slowest"]] == sorted(
        (call["ms"] for call in logged), reverse=True
    )[:10]
    (slow,) = (call for call in report["slowest"] if theirs[call["trace_id"]]["slow"])
    assert slow["ms"] >= 1000 and slow["arguments"] == theirs[slow["trace_id"]]["params"]["arguments"]


def test_a_plain_storm_finds_its_slowest_calls_and_sends_no_trace(tmp_path):
    report = run(
        "storm",
        "--requests",
        400,
        "--no-sandbox",
        "--tool",
        "search",
        "--json",
        "-",
        "--stdio",
        "--",
        *TRACED,
        tmp_path / "log",
    ).report
    assert len(report["slowest"]) == 10 and report["slowest"][0]["ms"] == report["total"]["max_ms"]
    assert (
        report["slowest"][9]["ms"] <= report["total"]["p99_ms"]
        and "traceparent" not in (tmp_path / "log").read_text()
    )
    (series,) = report["tool_timeline"]
    assert sum(interval["count"] for interval in series["intervals"]) == 400


@pytest.mark.thorough
def test_a_call_over_http_and_sse_has_its_session_and_trace():
    with serving(*PYTHON_SDK, "--sse", 0) as url:
        report = run("storm", "--http", url, "--requests", 2, "--traceparent", "--json", "-").report
    assert [(len(call["session"]), len(call["trace_id"])) for call in report["slowest"]] == [(32, 32)] * 2


def test_a_fuzz_report_says_when_it_started():
    before = time.time()
    report = run(
        "fuzz", "--iterations", 1, "--checks", "arguments", "--json", "-", "--stdio", "--", *case("healthy")
    ).report
    assert before - 1 < epoch(report["run"]["started_at"]) < time.time()


def test_a_log_that_cannot_be_written_fails_the_command_and_spares_the_report():
    outcome = run("storm", "--requests", 5, "--calls-log", "/dev/full", "--json", "-", "--stdio", "--", *MOCK)
    assert outcome.code == 2 and "No space left" in outcome.stderr and outcome.report["total"]["count"] == 5


def test_past_its_limit_the_log_is_an_even_sample():
    journal, call = Journal(["a", "b"], Redactor(), logs=True), call_with({})
    for number in range(2 * MOST_LOGGED):
        journal.note(number // MOST_LOGGED, call, None, 5, number)
    page = asyncio.run(journal.turn_page())
    assert (page.logged, page.left_out, page.log.count(b"\n")) == (MOST_LOGGED,) * 3
    assert 0.45 < page.log.count(b'"tool":"b"') / MOST_LOGGED < 0.55


@pytest.mark.parametrize("padding", [0, 100_000])
def test_a_slow_calls_arguments_are_redacted_and_bounded(padding):
    journal = Journal(["a"], Redactor(["s3cr3t-key"]), logs=False)
    journal.note(0, call_with({"key": "s3cr3t-key", "text": "x" * padding}), None, 5, 0)
    ((_, arguments),) = asyncio.run(journal.turn_page()).slowest
    assert "[redacted]" in str(arguments) and "s3cr3t" not in str(arguments) and len(str(arguments)) < 2100


@pytest.mark.parametrize(("secs", "tools"), [(50, 3), (86_400, 3), (5000, 2000)])
def test_the_timeline_by_tool_is_bounded_and_loses_no_call(secs, tools):
    timeline, rng, names = ToolTimeline(), random.Random(1), [f"tool{n}" for n in range(tools)]
    for step in range(4000):
        tally, row = Tally(), rng.randrange(tools) if step else tools - 1
        tally.latency.record(1000)
        tally.errors["http-503"] = 0 if step else 7
        timeline.add(step * secs // 4000, row, tally)
    series = timeline.series(names)
    assert len(series) <= MOST_SERIES + 1 and max(len(each.intervals) for each in series) <= MOST_INTERVALS
    assert sum(interval.count for each in series for interval in each.intervals) == 4007
    (failing,) = (each for each in series if each.tool == names[-1])
    assert (failing.intervals[0].second, failing.intervals[0].errors_by_kind) == (0, {"http-503": 7})
    assert {interval.mean_ms for each in series for interval in each.intervals} == {1.0}
