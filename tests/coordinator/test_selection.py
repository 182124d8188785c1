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


SAVING = {"properties": {"output_file": {"type": "string"}, "depth": {"type": "integer"}}}
TOOLS = [Tool("get_page", SAVING), Tool("refund", {}), Tool("delete_page", {})]


def select(contained=False, given=(), **options):
    run = Run(ACCESS.target, Options(**options))
    run.contained = contained
    return select_tools(run, Survey(ACCESS, Server("", "", "", ""), None, TOOLS, 0), given)


@pytest.mark.parametrize(
    ("setting", "called", "needs"),
    [
        ({}, "get_page", ["--allow-writes", "--include-destructive"]),
        ({"contained": True}, "get_page refund delete_page", []),
        ({"allow_writes": True}, "get_page refund", ["--include-destructive"]),
        ({"include_destructive": True}, "get_page refund delete_page", []),
        ({"given": ["delete_page"]}, "get_page delete_page", ["--allow-writes"]),
        ({"tools": ["refund"]}, "", ["--allow-writes"]),
        ({"tools": ["delete_page"], "allow_writes": True}, "", ["--include-destructive"]),
        ({"contained": True, "read_only": True}, "", [None] * 3),
    ],
)
def test_who_may_write(setting, called, needs):
    selection = select(**setting)
    assert [tool.name for tool in selection.tools] == called.split()
    assert [each.needs for each in selection.skipped] == needs


def test_only_with_leave_is_a_reader_offered_a_file_to_save_to():
    assert list(select().tools[0].input_schema["properties"]) == ["depth"]
    for setting in ({"contained": True}, {"allow_writes": True}, {"given": ["get_page"]}):
        assert select(**setting).tools[0].input_schema == SAVING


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
    traffic = await tools_in_turn(run, [Tool("odd", schema), Tool("fine", {})], {}, {})
    assert [(each.code, each.message.split(":")[0]) for each in run.warnings] == [("bad-schema", "odd")]
    assert all(isinstance(flow.steps[0].variants[0]["arguments"], dict) for flow in traffic.flows)
