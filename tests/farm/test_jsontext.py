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
