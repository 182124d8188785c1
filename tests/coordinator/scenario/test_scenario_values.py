"""What a scenario's values become once the tool's schema is known, and how replies are read."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coordinator.reports.common import Server
from coordinator.reports.listing import ListedTool, Listing
from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.scenario import bind_scenario, read_scenario, starter_scenario
from coordinator.target.survey import Survey
from farm.client import FarmError, Kind, Reply, Stdio, Tool
from workers.calls.paths import MISSING, pick
from workers.calls.templates import escape, fill
from workers.storm.checks import judge
from workers.storm.plan import Expectation, Plan
from workers.worker import Access

SERVER = Server("s", "1", "2026-07-28", "stdio")
ACCESS = Access(Stdio(["unused"]), 1, 1)
TEXT, INTEGER, NUMBER = ({"type": kind} for kind in ("string", "integer", "number"))
OPTIONAL = {"anyOf": [INTEGER, {"type": "null"}]}


def bind(path, *tools):
    run = Run(ACCESS.target, Options())
    found = Survey(ACCESS, SERVER, None, list(tools), 0)
    return asyncio.run(bind_scenario(read_scenario(path), run, found, None)), run


def sent(folder, properties, rest, csv=None, **schema):
    """The arguments of the first call."""
    (folder / "f.csv").write_text(csv or "v\n1")
    (folder / "s.yaml").write_text(f"feeds: {{f: f.csv}}\ncalls:\n- tool: t\n  {rest}\n")
    traffic, _ = bind(folder / "s.yaml", Tool("t", {"properties": properties, **schema}))
    step, values = traffic.flows[0].steps[0], {"n": 5, **traffic.feeds.get("f", [{}])[0]}
    return (fill(step.variants[0], values.__getitem__) if step.templated else step.variants[0])["arguments"]


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        *((TEXT, text, text) for text in ("007", "1.10", "2026-01-01", "1e3", "0x1F", "no", "True", "12:30")),
        ({"type": ["string", "null"]}, "1.10", "1.10"),
        ({"type": ["string", "integer"]}, "007", "007"),
        ({"pattern": "^1"}, "1.10", "1.10"),
        ({"enum": ["1.10", "2.0"]}, "1.10", "1.10"),
        ({"items": {"properties": {"a": TEXT}}}, "[{a: 1.10}]", [{"a": "1.10"}]),
        (INTEGER, "010", 10),
        (NUMBER, "1.10", 1.1),
        ({"type": "boolean"}, "yes", True),
        ({}, "007", "007"),
        ({}, "1.5", 1.5),
        (TEXT, '"${n}"', "5"),
        (INTEGER, '"${n}"', 5),
        (TEXT, '"$${n}"', "${n}"),
    ],
)
def test_a_scalar_takes_the_type_that_is_wanted(tmp_path, schema, written, value):
    assert repr(sent(tmp_path, {"x": schema}, f"args: {{x: {written}}}")) == repr({"x": value})


@pytest.mark.parametrize(
    ("schema", "cell", "value"),
    [
        (TEXT, "007", "007"),
        (INTEGER, "007", 7),
        (INTEGER, "3.00", 3),
        (INTEGER, "12345678901234567891", 12345678901234567891),
        (NUMBER, "1.234", 1.234),
        (NUMBER, "1.000", 1.0),
        (NUMBER, "\N{MINUS SIGN}0.25", -0.25),
        (OPTIONAL, "", None),
        ({"type": "array"}, '"[1, 2]"', [1, 2]),
        ({}, "5", "5"),
    ],
)
def test_a_cell_takes_the_type_that_is_wanted(tmp_path, schema, cell, value):
    rest = 'args: {x: "${f.v}", y: "<${f.v}>"}'
    arguments = sent(tmp_path, {"x": schema, "y": TEXT}, rest, f"k,v\n1,{cell}")
    assert repr(arguments) == repr({"x": value, "y": f"<{cell.strip(chr(34))}>"})


@pytest.mark.parametrize(
    ("schema", "csv", "problem"),
    [
        (NUMBER, 'k,v\n1,1\n2,"1,234"', r"f.csv:3:2: '1,234', for \$\{f.v\}, .* as in 1234.5"),
        (NUMBER, "k;v\n1;1.234", "f.csv:2:2: '1.234'.* ambiguous .* Write 1234 or 1.2340"),
        (INTEGER, "k,v\n1,1.23E+11", "f.csv:2:2: .* digits only"),
        (INTEGER, "k,v\n1,1.000", "f.csv:2:2: .* digits only"),
        (INTEGER, "k,v\n1,", "f.csv:2:2: '', .* digits only"),
        (INTEGER | {"maximum": 5}, "k,v\n1,5\n2,6", "f.csv:3:2: '6'.* breaks the schema"),
    ],
)
def test_a_doubtful_cell_stops_the_run(tmp_path, schema, csv, problem):
    with pytest.raises(FarmError, match=problem):
        sent(tmp_path, {"x": schema}, 'args: {x: "${f.v}"}', csv)


@pytest.mark.parametrize(
    ("args", "problem"),
    [
        ('{count: "5"}', "4:17: .* at /count: '5' is not of type 'integer'"),
        ('{count: "a${n}"}', "4:17: .* not of type 'integer'"),
        ('{count: "${uuid}"}', "4:17: .* is text"),
        ('{count: "${n}", cuont: 1}', "4:25: .* Did you mean 'count'"),
        ("{}", "4:9: .* add `generate: true`"),
    ],
)
def test_fixed_arguments_are_held_to_the_schema_unless_a_refusal_is_due(tmp_path, args, problem):
    rules = {"required": ["count"], "additionalProperties": False}
    with pytest.raises(FarmError, match=problem):
        sent(tmp_path, {"count": INTEGER}, f"args: {args}", **rules)
    assert sent(tmp_path, {"count": INTEGER}, "args: {count: a}\n  expect: {error: true}", **rules) == {
        "count": "a"
    }


def test_generated_values_stay_as_they_are_beside_templates(tmp_path):
    properties = {"a": {"const": "${x} $${y}"}, "b": INTEGER}
    arguments = sent(tmp_path, properties, 'args: {b: "${n}"}\n  generate: true', required=["a", "b"])
    assert arguments == {"a": "${x} $${y}", "b": 5}


def test_weighted_single_calls_take_the_fast_path(tmp_path):
    (tmp_path / "s.yaml").write_text('calls: [{tool: t, weight: 2}, {tool: t, args: {txet: "$${a}"}}]')
    traffic, run = bind(tmp_path / "s.yaml", Tool("t", {"properties": {"text": TEXT}}))
    assert Plan(ACCESS, traffic).is_plain and traffic.rows == ("t",) and sorted(traffic.deck) == [0, 0, 1]
    assert [warning.code for warning in run.warnings] == ["unknown-argument"]


HOSTILE = st.text(st.sampled_from("${}n\"'\\#:-, \n\r\x00\x85\u2028\ufeff\ud800😀0a"), max_size=8)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(HOSTILE | st.sampled_from(["null", "007", "True"]), HOSTILE, st.sampled_from(["s.yaml", "s.json"]))
def test_a_starter_keeps_hostile_text_as_text(tmp_path_factory, name, text, file):
    arguments = {text: [text, "${n}", 1e16]}
    tools = [ListedTool(name, True, None, [arguments]), ListedTool(f"{name}\n  - tool: x", False, text, [{}])]
    listing = Listing(1, "tools", Server(text, "1", "", ""), tools, [], [], [])
    path = tmp_path_factory.getbasetemp() / file
    path.write_bytes(starter_scenario(listing, file == "s.json"))
    traffic, _ = bind(path, Tool(name, {}))
    assert [step.variants for flow in traffic.flows for step in flow.steps] == [
        ({"name": name, "arguments": arguments},)
    ]
    assert fill(escape(text), None) == text


def reply_of(text):
    return Reply({"result": {"content": [{"type": "text", "text": text}]}}, None, 0)


def test_paths():
    reply = reply_of('{"a": [{"b.c": 1}, null], "7": "x"}')
    paths = ['json.a[0]["b.c"]', "json.a[-1]", "json.7", "result.content[0].type", "json.7[0]", "error.code"]
    assert [pick(reply, path) for path in paths] == [1, None, "x", "text", MISSING, MISSING]
    assert pick(Reply({"error": {"code": -32602}}, Kind.RPC_ERROR, 0), "error.code") == -32602


@pytest.mark.parametrize(
    ("wanted", "found", "passes"),
    [
        ([1], "[1.0]", True),
        ([1], "[true]", False),
        ("1", "1", False),
        ("${v}", "1.5", True),
        ("${v}", "2", False),
    ],
)
def test_equals(wanted, found, passes):
    failure = judge(reply_of(found), Expectation(equals={"json": wanted}), {"v": "1.50"}.get)
    assert (failure is None) == passes
