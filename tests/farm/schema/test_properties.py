"""Random schemas, with plain jsonschema as the independent judge."""

from random import Random

import jsonschema
import pytest

from farm.jsontext import dumps
from farm.schema import ABSENT, Mutator, Schema, SchemaError, Unsatisfiable, best_effort_example

SCALARS = [None, True, False, -1, 0, 1, 2, 3, 1.5, 6, "", "a", "ab", "abc"]
VALUES = [*SCALARS, [], {}, *([v] for v in SCALARS), *({k: v} for v in SCALARS for k in "ab")]
VALUES += [[1, 2], [1, 1], {"a": 1, "b": "a"}, {"a": {}, "b": []}]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
SIZES = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"]
BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
NESTED = ["not", "if", "then", "else", "items", "contains", "additionalProperties", "unevaluatedProperties"]


def random_schema(rng, depth=2):
    def inner():
        return random_schema(rng, depth - 1) if depth and rng.random() < 0.9 else rng.random() < 0.7

    makers = [
        *[lambda: {"type": rng.choice(TYPES)}] * 3,
        lambda: {"type": rng.sample(TYPES, 2)},
        lambda: {"enum": rng.sample(VALUES, 3)},
        lambda: {rng.choice(SIZES): rng.randint(0, 3)},
        lambda: {rng.choice(BOUNDS): rng.choice([-1, 0, 1.5, 3])},
        lambda: {"multipleOf": rng.choice([0.5, 2, 3])},
        lambda: {"pattern": rng.choice(["^a", "b+", "^[a-c]{2}"])},
        lambda: {"required": rng.sample("ab", rng.randint(1, 2))},
        lambda: {"uniqueItems": True, "dependentRequired": {"a": ["b"]}},
        lambda: {"properties": {"a": inner(), "b": rng.choice([inner(), {"$ref": "#"}])}},
        lambda: {rng.choice(["patternProperties", "dependentSchemas"]): {"a": inner()}},
        lambda: {rng.choice(NESTED): inner(), rng.choice(NESTED): inner()},
        lambda: {rng.choice(["allOf", "anyOf", "oneOf", "prefixItems"]): [inner(), inner()]},
    ]
    return {key: value for make in rng.sample(makers, rng.randint(1, 5)) for key, value in make().items()}


@pytest.mark.parametrize("seed", range(100))
def test_verdicts_examples_and_proofs_agree_with_jsonschema(seed):
    raw = random_schema(Random(seed))
    judge, schema = jsonschema.Draft202012Validator(raw), Schema(raw)
    expected = [judge.is_valid(value) for value in VALUES]
    assert [schema.is_valid(value) for value in VALUES] == expected
    try:
        assert all(map(judge.is_valid, schema.examples(seed, 3)))
    except SchemaError as error:
        assert not (isinstance(error, Unsatisfiable) and any(expected))


@pytest.mark.parametrize("seed", range(60))
def test_any_schema_however_damaged_gets_cases_that_can_be_sent(seed):
    rng = Random(seed)
    raw = random_schema(rng)
    if seed % 2:
        keyword = rng.choice([*SIZES, *NESTED, "type", "$ref", "$id", "$schema", "required", "properties"])
        raw[keyword] = rng.choice(VALUES)
    dumps(best_effort_example(raw, seed, 1))
    mutator = Mutator(raw, seed)
    assert len(mutator) > 0
    for index in range(len(mutator)):
        for case in (mutator.systematic(index), mutator.random(index)):
            assert case.value is ABSENT or dumps(case.value)
