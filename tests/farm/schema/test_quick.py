"""The shortcut agrees with jsonschema wherever it gives an answer."""

import pytest

from farm.schema import ABSENT, Mutator, Schema
from farm.schema.quick import surely_valid
from tests.servers.planted.server import TOOLS

SCHEMAS = {
    name: tool.input_schema for name, tool in TOOLS.items() if name not in ("roll_dice", "redeem_code")
}


@pytest.mark.parametrize("name", SCHEMAS)
def test_it_passes_nothing_invalid(name):
    schema, check = Schema(SCHEMAS[name]), surely_valid(SCHEMAS[name])
    mutator = Mutator(schema, 1)
    values = [mutator.systematic(index).value for index in range(len(mutator))]
    assert not [
        value for value in values if value is not ABSENT and check(value) and schema.is_valid(value) is False
    ]


def test_it_passes_plain_values_and_leaves_unknown_keywords_to_jsonschema():
    assert surely_valid(SCHEMAS["unit_prices"])(
        {"invoice": {"lines": [{"sku": "a", "total": 1, "quantity": 2}]}}
    )
    assert not surely_valid({"type": "string", "pattern": "a"})("a")
