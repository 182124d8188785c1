"""Scenarios through the command, against real servers."""

import json
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support import MOCK, PYTHON_SDK, ROOT, run, serving


def shop(folder):
    return [
        "--no-sandbox",
        "--stdio",
        "--",
        sys.executable,
        Path(__file__).with_name("shop.py"),
        folder / "served",
    ]


def served(folder):
    return [json.loads(line) for line in (folder / "served").read_text().splitlines()]


def storm(folder, text, *words):
    (folder / "load.yaml").write_text(text)
    return run("storm", "--scenario", folder / "load.yaml", "--json", "-", *words)


def counts(report):
    return {row["tool"]: (row["count"], row["errors_by_kind"]) for row in report["tools"]}


def test_the_stored_sample_runs_whole():
    sample = ROOT / "tests/samples/scenario-1.yaml"
    report = run("storm", "--scenario", sample, "--json", "-", "--stdio", "--", *MOCK).report
    rows = counts(report)
    assert [rows[row] for row in ("echo", "version", "by zero", "mock://about", "prompt:summarize")] == [
        (18, {}),
        *[(6, {})] * 4,
    ]
    assert rows["halve/divide"] == (12, {})
    assert rows["halve/back"][0] > 0 and not rows["halve/back"][1]  # The end may cut a flow short.
    assert len(report["gates"]) == 16 and report["run"]["arrivals"] == "poisson"


def test_a_flow_passes_values_on_and_ends_at_a_failed_step(tmp_path):
    (tmp_path / "users.csv").write_text("id;age;member\n007;30;TRUE\n008;12;no\n009;41;FALSE\n")
    text = """
feeds: {users: users.csv}
calls:
  - steps:
      - tool: open_cart
        args: {user: "${users.id}", age: "${users.age}", member: "${users.member}"}
        save: {cart: json.cart.id}
        expect: {contains: cart}
      - tool: close_cart
        args: {cart: "${cart}", note: "turn ${n} of $${all}"}
        expect: {equals: {text: "${users.id}"}}
gates:
  rows: {open_cart: {error_rate_pct: 30}, close_cart: {error_rate_pct: 0}}
"""
    outcome = storm(tmp_path, text, "--requests", 20, "--concurrency", 1, *shop(tmp_path))
    assert counts(outcome.report) == {"open_cart": (12, {"tool-error": 4}), "close_cart": (8, {})}
    assert Counter(tool for tool, _ in served(tmp_path)) == {"open_cart": 12, "close_cart": 8}
    assert served(tmp_path)[:5] == [
        ["open_cart", {"user": "007", "age": 30, "member": True}],
        ["close_cart", {"cart": "100", "note": "turn 0 of ${all}"}],
        ["open_cart", {"user": "008", "age": 12, "member": False}],
        ["open_cart", {"user": "009", "age": 41, "member": False}],
        ["close_cart", {"cart": "101", "note": "turn 2 of ${all}"}],
    ]
    assert outcome.code == 1
    assert [gate["tool"] for gate in outcome.report["gates"] if not gate["passed"]] == ["open_cart"]
    assert "may change real data: open_cart, close_cart." in outcome.stderr


@pytest.mark.parametrize("protocol", ["2026-07-28", "2025-11-25"])
def test_requests_for_input_are_answered(tmp_path, protocol):
    text = """
calls: [{tool: approve, expect: {contains: approved}}]
answers: {elicitation: {code: 007}, sampling: Go on., roots: ["file:///data"]}
"""
    outcome = storm(tmp_path, text, "--requests", 5, "--protocol", protocol, *shop(tmp_path))
    assert counts(outcome.report) == {"approve": (5, {})}
    assert served(tmp_path) == [["approve", {"code": "007", "advice": "Go on.", "root": "file:///data"}]] * 5


def test_a_request_with_no_answer_is_an_error_of_its_own_kind(tmp_path):
    outcome = storm(
        tmp_path, "calls: [tool: insist]\nanswers: {sampling: hi}", "--requests", 3, *shop(tmp_path)
    )
    assert counts(outcome.report) == {"insist": (3, {"input-required": 3})}
    assert len(served(tmp_path)) == 3


def test_a_starter_runs_as_written_and_checks_can_fail(tmp_path):
    with serving(*PYTHON_SDK, "--http", 0) as url:
        assert run("tools", "--http", url, "--write-scenario", tmp_path / "starter.yaml").code == 0
        text = (tmp_path / "starter.yaml").read_text()
        assert "  # - tool: clear_cache\n" in text
        more = """calls:
  - {tool: clear_cache, weight: 3}
  - {resource: "test://greetings/u${n}", name: greeting, expect: {contains: "u${n}!"}}
  - {tool: add, name: wrong, args: {a: 1, b: 2}, expect: {equals: {json.sum: 4}}}
"""
        rows = counts(storm(tmp_path, text.replace("calls:\n", more), "--requests", 24, "--http", url).report)
    assert rows.pop("lookup")[0] == 2
    assert rows.pop("clear_cache") == (6, {})
    assert rows.pop("wrong") == (2, {"check-failed": 2})
    names = ["greeting", "echo", "add", "sleep", "quote", "test://about", "prompt:summarize"]
    assert rows == dict.fromkeys(names, (2, {}))


def test_a_mistake_stops_the_run_before_the_server_is_launched(tmp_path):
    launch = [sys.executable, "-c", "import sys; open(sys.argv[1], 'w')", tmp_path / "launched"]
    outcome = storm(tmp_path, "calls:\n  - tool: echo\n    wieght: 2\n", "--stdio", "--", *launch)
    assert outcome.code == 2 and not (tmp_path / "launched").exists()
    assert (
        "load.yaml:3:5: 'wieght' is not a key of an item of calls. Did you mean 'weight'?" in outcome.stderr
    )


def test_mistakes_that_need_the_server_come_together(tmp_path):
    text = """calls:
  - tool: ecko
  - tool: clear_cache
  - prompt: sumarize
  - {prompt: summarize, args: {}}
  - resource: test://abuot
  - {tool: sleep, args: {ms: 201}}
"""
    outcome = storm(tmp_path, text, "--read-only", "--stdio", "--", *PYTHON_SDK)
    assert outcome.code == 2
    for part in (
        "has 6 mistakes",
        ":2:11: the server has no tool 'ecko'. Did you mean 'echo'?",
        ":3:11: 'clear_cache' cannot be called: not marked readOnlyHint",
        ":4:13: the server has no prompt 'sumarize'. Did you mean 'summarize'?",
        ":5:31: the arguments of 'summarize' break its schema: 'text' is a required property",
        ":6:15: the server neither lists nor serves 'test://abuot'. Did you mean 'test://about'?",
        ":7:30: the arguments of 'sleep' break its schema at /ms: 201 is greater",
    ):
        assert part in outcome.stderr
