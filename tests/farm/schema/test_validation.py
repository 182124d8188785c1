import pytest

from farm.jsontext import HugeNumber
from farm.schema import Schema


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("^a$", "a\n", False),
        (r"^\d$", "٣", False),
        (r"^\w$", "é", False),
        (r"^[\W]$", "é", True),
        (r"^[^\S\n]$", "\xa0", True),
        (r"a\b", "aé", True),
        ("^.$", "\r", False),
        ("^[^]$", "\n", True),
        ("[]", "a", False),
        (r"^\p{Lu}\P{L}$", "É1", True),
        (r"^(?<x>a|b)\k<x>$", "bb", True),
        (r"^(a)?\1b$", "b", True),
        (r"^[\w-.]+$", "a-.", True),
        (r"^[a&&b[]+$", "&[", True),
        (r"^\u{1F600}\ud83d\ude00$", "😀😀", True),
        ("^a{2}{x}$", "aa{x}", True),
        ("^.$", "\ud800", True),
        ("[[:alpha:]]", "a", None),
        ("(", "a", None),
    ],
)
def test_patterns_mean_what_they_do_in_ecma_262(pattern, text, expected):
    assert Schema({"pattern": pattern}).is_valid(text) is expected


SLOW, BAIT = "^(a|a|aa)+$", "a" * 200 + "!"


@pytest.mark.parametrize(
    ("raw", "value"),
    [
        ({"pattern": SLOW}, BAIT),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "not": {"pattern": SLOW}}, BAIT),
        ({"additionalProperties": False, "patternProperties": {SLOW: True}}, {BAIT: 1}),
        ({"unevaluatedProperties": False, "patternProperties": {SLOW: True}}, {BAIT: 1}),
    ],
)
def test_a_pattern_that_backtracks_is_undecided(raw, value):
    verdict = Schema(raw).verdict(value)
    assert (verdict.valid, verdict.violations) == (None, ())
    assert "takes too long" in verdict.undecided


def test_violations_name_the_place_and_stay_printable():
    schema = Schema({"properties": {"a": {"items": {"maxLength": 1}}}, "required": ["b"]})
    long, missing = schema.violations({"a": ["", "\ud800\n" * 9999]})
    assert (long.path, long.keyword, missing.path, missing.keyword) == (("a", 1), "maxLength", (), "required")
    assert long.message.isprintable()
    assert len(long.message) < 300


def test_numbers_are_judged_exactly_or_not_at_all():
    huge = HugeNumber("1" + "0" * 5000)
    assert Schema({"type": "integer", "minimum": 1e308, "multipleOf": 0.5}).is_valid(huge) is True
    assert Schema({"maximum": 1e308}).is_valid(huge) is False
    assert Schema({"type": "string"}).is_valid(HugeNumber("1e400")) is False
    assert Schema({"type": "integer"}).is_valid(HugeNumber("1e999999999")) is None
    assert Schema({"multipleOf": 0.1}).is_valid(0.3) is None


@pytest.mark.parametrize(("leaf", "depth", "expected"), [(1, 200, True), ("x", 200, False), (1, 5000, None)])
def test_deep_values(leaf, depth, expected):
    schema = Schema({"anyOf": [{"type": "integer"}, {"type": "array", "items": {"$ref": "#"}}]})
    for _ in range(depth):
        leaf = [leaf]
    assert schema.is_valid(leaf) is expected
