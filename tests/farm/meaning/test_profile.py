import pytest

from farm.client import Tool
from farm.meaning import may_write, profile_of
from farm.meaning.writing import for_reading
from farm.schema import Schema
from tests.farm.meaning.examples import CALLS, DESTROYS, READS, TOOLS, WRITES

TEXT = {"type": "string"}
SCHEMA = {
    "type": "object",
    "properties": {
        "query": TEXT | {"description": "Such as 'DELETE FROM t'", "examples": ["DROP TABLE t", "SELECT 2"]},
        "path": TEXT,
        "filename": TEXT,
        "options": {"type": "object", "properties": {"save_to": TEXT}},
    },
}
READER = Tool("inspect", SCHEMA, read_only=True)


@pytest.mark.parametrize(("name", "description", "hints", "rest", "expected"), TOOLS)
def test_what_a_tool_is(name, description, hints, rest, expected):
    profile = profile_of(Tool.read({"name": name, "description": description, "annotations": hints, **rest}))
    assert (DESTROYS if profile.destructive else READS if profile.only_reads else WRITES) == expected


@pytest.mark.parametrize(("arguments", "writes"), CALLS)
def test_which_calls_of_a_reader_may_write(arguments, writes):
    assert may_write(READER, arguments) == writes
    assert may_write(Tool("tidy", SCHEMA), arguments)


def test_nothing_generated_for_reading_writes():
    assert any(may_write(READER, each) for each in Schema(SCHEMA).examples(1, 60))
    examples = Schema(for_reading(SCHEMA)).examples(1, 60)
    assert not any(may_write(READER, each) for each in examples)
    assert {key for each in examples for key in each} == {"query", "path", "options"}
