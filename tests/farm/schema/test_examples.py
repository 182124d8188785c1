import os
import re
import subprocess
import sys

import jsonschema
import pytest

from farm.schema import Schema, SchemaError, Unsatisfiable, best_effort_example

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def fields(**members):
    return {"type": "object", "properties": members, "required": list(members)}


def doubling(wrap):
    levels = {f"d{n}": wrap({"$ref": f"#/$defs/d{n + 1}"}) for n in range(30)}
    return {"$defs": {**levels, "d30": INTEGER}, "$ref": "#/$defs/d0"}


@pytest.mark.parametrize(
    "raw",
    [
        {"anyOf": [fields(left={"$ref": "#"}, right={"$ref": "#"}), INTEGER]},
        fields(children={"type": "array", "items": {"$ref": "#"}}),
        {"$id": "https://example.invalid/s", "$defs": {"a": {"$anchor": "a", **INTEGER}}, "$ref": "#a"},
        {"oneOf": [{"type": "integer", "multipleOf": 2}, {"type": "integer", "multipleOf": 3}]},
        {"properties": {"a": STRING, "b": STRING}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"allOf": [fields(a={"minimum": 50}), fields(a={"type": "integer", "maximum": 51})]},
        {"type": "string", "not": {"const": "example"}},
        {"not": {"type": ["object", "string"]}},
        {**fields(a={"enum": [1, 2]}), "if": fields(a={"const": 1}), "then": fields(b=STRING)},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.001},
        {"type": "number", "multipleOf": 0.01, "minimum": 0.25, "maximum": 0.35},
        {"type": "integer", "maximum": -7, "multipleOf": 5},
        {"type": "string", "pattern": r"^(?=.*\d)(?=.*[A-Z])(?=.*[a-z]).{8,}$"},
        {"type": "string", "pattern": r"^[a-f]+-\d+$", "minLength": 200, "maxLength": 200},
        {"type": "string", "pattern": r"^(a|bc)x\1$"},
        {"type": "array", "items": INTEGER, "uniqueItems": True, "minItems": 40},
        {"type": "array", "items": {"enum": list("abcdefgh")}, "uniqueItems": True, "minItems": 8},
        {"type": "array", "prefixItems": [STRING, INTEGER], "items": False},
        {"$schema": DRAFT_7, "type": "array", "items": [STRING, INTEGER], "additionalItems": False},
        {"type": "array", "items": INTEGER, "contains": {"minimum": 100}, "minContains": 2},
        {"properties": {"a": STRING, "b": INTEGER}, "required": ["a"], "dependentRequired": {"a": ["b"]}},
        {"patternProperties": {"^x-[a-z]+$": INTEGER}, "additionalProperties": False, "minProperties": 3},
        {"type": "object", "propertyNames": {"pattern": "^[A-Z]{3}$"}, "minProperties": 2},
        {"properties": dict.fromkeys("abcd", INTEGER), "maxProperties": 1},
        {"allOf": [fields(a=INTEGER)], "unevaluatedProperties": False},
        fields(a={"type": "integer", "default": "wrong"}, b={"type": ["null", "string"], "default": None}),
        fields(**{name: {**STRING, "format": name} for name in ("date", "email", "uuid", "ipv4", "ipv6")}),
    ],
)
def test_examples_are_valid(raw):
    dialect = jsonschema.validators.validator_for(raw)
    judge, schema = dialect(raw, format_checker=dialect.FORMAT_CHECKER), Schema(raw)
    for index in range(12):
        judge.validate(schema.example(3, index))


def test_the_first_example_is_what_a_caller_would_send():
    raw = fields(
        path={**STRING, "description": "For example '/etc/hosts'"},
        timeZone=STRING,
        url={**STRING, "default": "https://real.example.com:8443/feed"},
        coin={**STRING, "description": "The coin's name, e.g. 'bitcoin'"},
        duration={"type": "number", "default": 600},
    )
    raw["properties"]["optional"] = STRING
    assert Schema(raw).example(1) == {
        "path": ".",
        "timeZone": "UTC",
        "url": "https://example.invalid/feed",
        "coin": "bitcoin",
        "duration": 1,
    }


def test_numbers_are_small_and_positive_and_ranges_are_ordered():
    raw = fields(
        b={"type": "number", "default": 0}, min_x=INTEGER, max_x=INTEGER, startDate=STRING, endDate=STRING
    )
    examples = Schema(raw).examples(1, 60)
    assert len(examples) > 40
    for example in examples:
        assert 0 < example["b"] < 10
        assert example["min_x"] <= example["max_x"]
        assert example["startDate"] <= example["endDate"]


def test_examples_and_cases_are_the_same_in_every_process():
    raw = fields(a={"type": ["string", "integer"]}, b={"pattern": r"^\w{5}$"}, c={"enum": ["x", "y"]})
    code = (
        f"from farm.schema import *; s = Schema({raw}); m = Mutator(s, 5)\n"
        "print(ascii([s.examples(5, 9), [(m.systematic(i), m.random(i)) for i in range(len(m))]]))"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        ("{}", "not a JSON object"),
        (fields(a={"type": "any"}), "invalid at /properties/a/type"),
        (fields(a={"$ref": "#/$defs/gone"}), "leads nowhere"),
        (fields(a={"$ref": "https://example.invalid/s"}), "never fetched"),
        ({"$ref": "#/required", "required": []}, "does not lead to a schema"),
        ({"$ref": "#/x", "x": {"type": 3}}, "invalid at /x/type"),
        ({"allOf": [{"$ref": "#"}]}, "back to itself"),
        (doubling(lambda ref: {"allOf": [ref, ref]}), "over 10,000 subschemas"),
        ({"enum": list(range(100_001))}, "over 100,000 values"),
    ],
)
def test_a_broken_schema_is_refused_by_name_and_still_gets_a_guess(raw, reason):
    with pytest.raises(SchemaError, match=re.escape(reason)):
        Schema(raw)
    assert isinstance(best_effort_example(raw, 1), dict)


def test_the_guess_keeps_what_can_be_read():
    raw = {"properties": {"a": {"type": "int", "required": True, "minimum": 30}, "b": {"$ref": "#/gone"}}}
    assert best_effort_example(raw, 1) == {"a": 30}


@pytest.mark.parametrize(
    "raw",
    [
        False,
        fields(a={"type": "integer", "exclusiveMinimum": 1, "exclusiveMaximum": 2}),
        fields(a={"type": "string", "minLength": 3, "maxLength": 2}),
        fields(a={"type": "integer", "enum": ["1"]}),
        fields(a={"$ref": "#"}),
        {"type": "object", "required": ["a"], "additionalProperties": False},
        {"allOf": [STRING, INTEGER]},
    ],
)
def test_an_empty_schema_is_proven_so(raw):
    with pytest.raises(Unsatisfiable):
        Schema(raw).example(1)


@pytest.mark.parametrize(
    "raw",
    [
        {"type": "array", "minItems": 10**9},
        {"type": "string", "minLength": 10**9},
        {"type": "object", "minProperties": 10**9},
        {"type": "string", "pattern": "((a{999}){999}){999}"},
        {"type": "string", "pattern": "("},
        doubling(lambda ref: fields(a=ref, b=ref)),
    ],
)
def test_giving_up_is_not_called_a_proof(raw):
    with pytest.raises(SchemaError) as caught:
        Schema(raw).example(1)
    assert not isinstance(caught.value, Unsatisfiable)
