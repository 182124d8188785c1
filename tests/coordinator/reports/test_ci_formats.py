from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from coordinator.reports.storm.junit import capacity_junit, storm_junit
from coordinator.reports.storm.markdown import capacity_markdown, storm_markdown
from coordinator.reports.storm.report import Gate


def outcomes(xml):
    cases = ElementTree.fromstring(xml).iter("testcase")
    return {case.get("name"): [child.tag for child in case] for case in cases}


@pytest.mark.parametrize(
    ("code", "expected"), [(0, []), (1, ["failure"]), (2, ["error"]), (3, ["error"]), (130, ["error"])]
)
def test_junit_is_green_only_for_exit_code_0(storm, capacity, code, expected):
    assert outcomes(storm_junit(replace(storm, exit_code=code, gates=[])))["run"] == expected
    assert outcomes(capacity_junit(replace(capacity, exit_code=code, steps=[])))["run"] == expected


def test_junit_has_a_case_for_each_gate(storm):
    gates = [
        Gate("p95_ms", "a", 5, 1, True),
        Gate("p95_ms", "b", 5, 9, False),
        Gate("p95_ms", "c", 5, 9, False, inconclusive=True),
    ]
    found = outcomes(storm_junit(replace(storm, gates=gates)))
    assert [found[f"{tool}: p95_ms"] for tool in "abc"] == [[], ["failure"], ["error"]]


def test_rates_above_the_capacity_are_no_junit_failures(capacity):
    assert any(step.outcome == "failed" for step in capacity.steps)
    found = outcomes(capacity_junit(capacity))
    assert found["echo: p95_ms"] == []
    assert ["failure"] not in found.values()


def test_hostile_text_stays_text(named):
    name = "<img src=x> | [a](http://b) **c** `d`\x00\ud800"
    shown = name[:-2] + "\\x00\\ud800"
    assert f"{shown}: p95_ms" in outcomes(storm_junit(named(name)))
    tokens = MarkdownIt().enable("table").parse(storm_markdown(named(name)).decode())
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert shown in [child.content for child in inline]


def test_a_summary_is_bounded_and_keeps_the_worst_tool(storm, named):
    huge = named("<" * 100_000)
    many = {name: getattr(huge, name)[:1] * 300 for name in ("gates", "errors", "warnings", "skipped_tools")}
    tools = [*huge.tools[:1] * 300, replace(storm.tools[0], tool="worst", error_rate_pct=100)]
    summary = storm_markdown(replace(huge, tools=tools, **many))
    assert len(summary) < 65_000
    assert b"| worst |" in summary
    assert b"more, which `--json` lists" in summary


def test_a_capacity_summary_has_each_step(capacity):
    summary = capacity_markdown(capacity).decode()
    assert all(f"| {step.rate:,g} | {step.outcome} |" in summary for step in capacity.steps)
