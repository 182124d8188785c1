import pytest

from coordinator.reports.common import Server
from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.storm.traffic import tools_in_turn
from coordinator.target.selection import select_tools
from coordinator.target.survey import Survey
from farm.client import Stdio, Tool
from workers.worker import Access

ACCESS = Access(Stdio(["server"]), 1, 1)


def is_called(name, hints, **options):
    tool = Tool.read({"name": name, "inputSchema": {}, "annotations": hints})
    selection = select_tools(Survey(ACCESS, Server("", "", "", ""), None, [tool], 0), Options(**options))
    assert len(selection.tools) + len(selection.skipped) == 1
    return bool(selection.tools)


@pytest.mark.parametrize(
    "name", ["delete_user", "dropTable", "db.reset", "send-email", "S3Delete", "SQLExec", "KILL"]
)
def test_a_risky_word_skips_a_tool_that_nothing_vouches_for(name):
    assert not is_called(name, {}) and not is_called(name, {"readOnlyHint": False})
    assert is_called(name, {"readOnlyHint": True}) and is_called(name, {"destructiveHint": False})
    assert is_called(name, {}, include_destructive=True) and is_called(name, {}, tools=[name])


@pytest.mark.parametrize(
    "name", ["get_dropdown", "preset", "list_skills", "payload", "sender_info", "deployments"]
)
def test_part_of_a_word_is_not_risky(name):
    assert is_called(name, {})
    assert not is_called(name, {"destructiveHint": True})
    assert not is_called(name, {}, read_only=True) and is_called(name, {"readOnlyHint": True}, read_only=True)


@pytest.mark.parametrize(
    "schema",
    [
        None,
        {"type": "obj"},
        {"properties": {"a": {"$ref": "#/nowhere"}}, "required": ["a"]},
        {
            "properties": {"a": {"type": "string", "pattern": "^(a+)+$(?!)", "minLength": 40}},
            "required": ["a"],
        },
    ],
)
async def test_a_broken_schema_costs_a_warning_and_not_the_run(schema):
    run = Run(ACCESS.target, Options())
    traffic, _ = await tools_in_turn(run, [Tool("odd", schema), Tool("fine", {})], {}, {})
    assert [(each.code, each.message.split(":")[0]) for each in run.warnings] == [("bad-schema", "odd")]
    assert all(isinstance(flow.steps[0].variants[0]["arguments"], dict) for flow in traffic.flows)
