import pytest

from farm import jsontext


@pytest.mark.parametrize(
    "text", [b'["\\ud800","\xc3\xa9"]', b"[1e999]", b"9" * 5000, b'{"a":-0.5}'], ids=range(4)
)
def test_what_a_fuzzer_sends_survives_a_round_trip(text):
    assert jsontext.dumps(jsontext.loads(text)) == text


@pytest.mark.parametrize("text", ["NaN", "[-Infinity]", "[" * 100_000, ""], ids=range(4))
def test_what_is_not_json_is_a_value_error(text):
    with pytest.raises(ValueError):
        jsontext.loads(text)


def test_walk_gives_every_value_with_its_path_in_the_order_of_the_text():
    value = {"a": [1, {"b": None}], "c": "text"}
    assert list(jsontext.walk(value)) == [
        ((), value),
        (("a",), value["a"]),
        (("a", 0), 1),
        (("a", 1), {"b": None}),
        (("a", 1, "b"), None),
        (("c",), "text"),
    ]
    assert [path for path, _ in jsontext.walk(value, width=1)] == [(), ("a",), ("a", 0)]
    assert list(jsontext.walk("text")) == [((), "text")]


def test_walk_goes_deeper_than_the_stack():
    value = "end"
    for _ in range(3000):
        value = [value]
    assert next(path for path, item in jsontext.walk(value) if isinstance(item, str)) == (0,) * 3000


def test_rebuild_changes_the_leaves_of_a_copy():
    value = {"a": ["b", 1, {}]}
    assert jsontext.rebuild(value, repr) == {"a": ["'b'", "1", {}]}
    assert jsontext.rebuild(value, str.upper, only=str, keys=True) == {"A": ["B", 1, {}]}
    assert value == {"a": ["b", 1, {}]}
