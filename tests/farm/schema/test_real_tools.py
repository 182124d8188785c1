"""Measures on published tool schemas: a JSON Lines file, each line with a `tool`, or its folder."""

import os
from pathlib import Path

import jsonschema
import pytest

from farm.jsontext import dumps, loads
from farm.schema import ABSENT, Mutator, Schema, SchemaError, best_effort_example


@pytest.fixture(scope="module")
def schemas():
    named = os.environ.get("GAUNTLET_FARM_REAL_TOOLS")
    if not named or not Path(named).exists():
        pytest.skip("GAUNTLET_FARM_REAL_TOOLS does not name a collection of real tools")
    path = Path(named) / "tools.jsonl" if Path(named).is_dir() else Path(named)
    return [loads(line)["tool"].get("inputSchema") for line in path.read_bytes().splitlines()]


def test_well_formed_schemas_get_only_valid_arguments(schemas):
    outcomes = []
    for raw in filter(lambda raw: isinstance(raw, dict), schemas):
        dialect = jsonschema.validators.validator_for(raw)
        if dialect(dialect.META_SCHEMA).is_valid(raw):
            judge = dialect(raw, format_checker=dialect.FORMAT_CHECKER)
            try:
                schema = Schema(raw)
                outcomes.append(all(judge.is_valid(schema.example(1, index)) for index in range(8)))
            except SchemaError:
                outcomes.append(False)
    print(f"{sum(outcomes)} of {len(outcomes)} well-formed schemas")
    assert sum(outcomes) / len(outcomes) >= 0.995


@pytest.mark.timeout(900)
def test_every_case_of_every_tool_can_be_made_and_written(schemas):
    for raw in schemas:
        assert isinstance(best_effort_example(raw, 1), dict)
        mutator = Mutator(raw, 1, read_only=True)
        assert 0 < len(mutator) <= 6000
        for case in (*map(mutator.systematic, range(len(mutator))), *map(mutator.random, range(10))):
            assert case.value is ABSENT or dumps(case.value)
