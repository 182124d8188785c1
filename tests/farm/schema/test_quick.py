"""The shortcut agrees with jsonschema wherever it gives an answer, and is safe to give anything."""

import socket
from functools import reduce

import pytest

from farm.jsontext import HugeNumber
from farm.schema import ABSENT, Mutator, Schema, SchemaError
from farm.schema.document import Document
from farm.schema.quick import surely_valid
from tests.servers.planted.server import TOOLS

SCHEMAS = {
    name: tool.input_schema for name, tool in TOOLS.items() if name not in ("roll_dice", "redeem_code")
}


def passes(schema, value):
    return surely_valid(Document(schema))(value)


@pytest.mark.parametrize("name", SCHEMAS)
def test_it_passes_nothing_invalid(name):
    schema, check = Schema(SCHEMAS[name]), surely_valid(Document(SCHEMAS[name]))
    mutator = Mutator(schema, 1)
    values = [mutator.systematic(index).value for index in range(len(mutator))]
    assert not [
        value for value in values if value is not ABSENT and check(value) and schema.is_valid(value) is False
    ]


def test_it_passes_plain_values_and_leaves_the_rest_to_jsonschema():
    assert passes(SCHEMAS["unit_prices"], {"invoice": {"lines": [{"sku": "a", "total": 1, "quantity": 2}]}})
    assert not passes({"type": "string", "pattern": "a"}, "a")
    assert not passes({"maxLength": 0}, "\ud800") and not passes({"maximum": 1}, HugeNumber("1e999"))


def test_it_keeps_to_the_declared_draft():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
    assert passes(schema, ["a", 1]) and not passes(schema, [1])


@pytest.mark.parametrize(
    "schema", [{"items": {"$ref": "#"}}, {"uniqueItems": True}, {"enum": [[[1]], 2]}, {"not": {"const": [1]}}]
)
def test_a_deep_value_does_not_overflow_the_native_stack(schema):
    deep = reduce(lambda inner, _: [inner], range(100_000), [])
    assert Schema(schema).violations([deep] * 20) == []


@pytest.mark.parametrize("keyword", ["$ref", "$schema", "$id", "hidden"])
def test_no_address_in_a_schema_is_fetched(keyword):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/schema"
        # Only jsonschema-rs looks for subschemas under contentSchema.
        inner = {"contentSchema": {"$ref": url}} if keyword == "hidden" else {keyword: url}
        try:
            assert Schema({**inner, "type": "string"}).violations(1)
        except SchemaError as error:
            assert keyword == "$ref" and "never fetched" in str(error)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
