import copy
import re
import sqlite3
import subprocess

import pytest

from farm.jsontext import dumps
from farm.schema import ABSENT, CANARIES, Category, Mutator, Schema, canaries_in
from workers.fuzz.cases.entries import FEWEST_CASES


def fields(required=(), **members):
    return {"type": "object", "properties": members, "required": list(required)}


RAW = {
    **fields(
        ["mode", "name"],
        mode={"enum": ["sum", "mean"]},
        name={"type": "string", "minLength": 2, "maxLength": 30},
        code={"type": "string", "pattern": r"^\d{2}-\d{2}$"},
        values={"type": "array", "items": {"type": "number"}},
        start={"type": "integer", "minimum": 0, "exclusiveMaximum": 500},
        end={"type": "integer"},
        day={"type": "string", "format": "date"},
        url={"type": "string"},
        labels={"type": "object", "additionalProperties": {"type": "integer"}},
        shapes={"type": "array", "items": {"oneOf": [{"$ref": "#/$defs/dot"}, {"$ref": "#/$defs/ring"}]}},
        tree={"$ref": "#/$defs/tree"},
    ),
    "$defs": {
        "dot": fields(["kind"], kind={"const": "dot"}),
        "ring": fields(["kind"], kind={"const": "ring"}, radius={"type": "number"}),
        "tree": fields(child={"$ref": "#/$defs/tree"}),
    },
}
SCHEMA = Schema(RAW)
BASE = {"mode": "sum", "name": "known"}


def all_cases(mutator):
    return [mutator.systematic(index) for index in range(len(mutator))]


def test_the_fewest_cases_that_can_pass_put_a_command_sql_and_a_path_in_each_of_three_texts():
    base = dict.fromkeys("abc", "known")
    mutator = Mutator(fields(list(base), **{name: {"type": "string"} for name in base}), 1, base)
    first = all_cases(mutator)[:FEWEST_CASES]
    sent = {(case.path, each.kind) for case in first for each in canaries_in(case.value) if each.evidence}
    assert sent == {((name,), kind) for name in base for kind in ("command", "sql", "path")}


@pytest.fixture(scope="module")
def cases():
    return all_cases(Mutator(SCHEMA, 1, BASE))


@pytest.mark.parametrize(
    ("change", "valid"),
    [
        ({}, True),
        ({"mode": "mean", "values": []}, True),
        ({"shapes": [{"kind": "ring", "radius": 0}]}, True),
        ({"name": "\ud800a"}, True),
        ({"name": "a" * 30}, True),
        ({"name": "a" * 31}, False),
        ({"name": None}, False),
        ({"code": "99-99"}, True),
        ({"start": 499}, True),
        ({"start": 500}, False),
        ({"start": 3, "end": 2}, True),
        ({"start": 2, "end": 2}, True),
        ({"end": 2**63}, True),
        ({"day": "9999-12-31"}, True),
        ({"values": [2, 2]}, True),
        ({"labels": {"__proto__": 2}}, True),
        ({"labels": {"key1": -1}}, True),
        ({"id": 987_654_321}, True),
    ],
)
def test_the_pass_holds_this_change_to_the_base(cases, change, valid):
    assert BASE | change in [case.value for case in cases]
    assert SCHEMA.is_valid(BASE | change) is valid


def test_the_pass_holds_every_category_and_absent_arguments(cases):
    assert {case.category for case in cases} == set(Category)
    assert [case.name for case in cases if case.value is ABSENT] == ["no-arguments"]
    assert {"mode": "sum"} in [case.value for case in cases]


def test_every_place_is_reached_early_and_by_a_valid_call(cases):
    assert {case.path for case in cases[:40]} == {case.path for case in cases}
    assert all(SCHEMA.is_valid(case.value) for case in cases if case.category is Category.ORDINARY)


def test_a_recursive_schema_gets_a_deep_valid_value(cases):
    deep = next(case.value for case in cases if case.name == "recursion-200-deep")
    assert dumps(deep).count(b"child") > 200
    assert SCHEMA.is_valid(deep) is True


def test_urls_name_reserved_hosts_only(cases):
    urls = [case.value.get("url") for case in cases if case.path == ("url",)]
    hosts = {host for url in urls for host in re.findall(r"^https://(?:\S+@)?([\w.]+)", str(url))}
    assert hosts == {"example.invalid"}


def test_random_cases_are_varied_mostly_valid_and_independent_of_order():
    base = copy.deepcopy(BASE)
    forward, backward = Mutator(SCHEMA, 1, base), Mutator(RAW, 1, base)
    drawn = [forward.random(index) for index in range(200)]
    assert drawn == [backward.random(index) for index in reversed(range(200))][::-1]
    assert len({dumps(case.value) for case in drawn}) > 180
    assert sum(SCHEMA.is_valid(case.value) is True for case in drawn) > 120
    assert base == BASE


def test_the_pass_is_bounded():
    assert len(Mutator(fields(**{f"f{n}": {"type": "string"} for n in range(2000)}), 1)) == 6000


@pytest.mark.parametrize("read_only", [False, True])
def test_what_a_writing_tool_could_misuse_goes_only_to_readers(read_only):
    raw = fields(path={"type": "string"}, pid={"type": "integer"})
    sent = all_cases(Mutator(raw, 1, read_only=read_only))
    found = {canary for case in sent for canary in canaries_in(case.value)}
    assert found == {canary for canary in CANARIES if read_only or not canary.only_for_readers}
    assert ({"pid": -1} in [case.value for case in sent]) is read_only


def test_no_echo_holds_evidence():
    assert not [c for c in CANARIES for other in CANARIES if c.evidence and c.evidence in other.payload]


@pytest.mark.parametrize("canary", [c for c in CANARIES if c.kind == "command"], ids=lambda c: c.name)
def test_shell_canaries_show_their_evidence(canary, tmp_path):
    quote = {"shell-single-quote": "'", "shell-double-quote": '"'}.get(canary.name, "")
    script = f"echo {quote}{canary.payload}{quote}"
    assert canary.evidence in subprocess.check_output(["sh", "-c", script], cwd=tmp_path, text=True)


def test_the_sql_canary_shows_its_evidence():
    canary = next(canary for canary in CANARIES if canary.name == "sql-union")
    rows = sqlite3.connect(":memory:").execute(f"SELECT 1 WHERE 'a' = '{canary.payload}'").fetchall()
    assert rows == [(int(canary.evidence),)]
