import pytest

from farm.client import Tool
from farm.meaning import purposes
from tests.farm.meaning.examples import PURPOSES, taking


@pytest.mark.parametrize(("name", "description", "argument", "about", "expected"), PURPOSES)
def test_what_a_tool_does_on_purpose(name, description, argument, about, expected):
    tool = Tool.read({"name": name, "description": description, **taking(**{argument: about})})
    found = {
        "sql": purposes.is_meant_for_sql(tool, argument, about),
        "evaluates": purposes.evaluates_input(tool),
        "sums": purposes.does_sums(tool),
        "any path": purposes.takes_any_path(tool, argument, about),
    }
    assert {purpose for purpose, holds in found.items() if holds} == expected
