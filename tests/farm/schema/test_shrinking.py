import pytest

from farm.jsontext import HugeNumber, dumps
from farm.schema import ABSENT, shrink


def nest(levels, leaf=1):
    for _ in range(levels):
        leaf = {"a": leaf}
    return leaf


def depth(value):
    return 1 + max(map(depth, value.values()), default=0) if isinstance(value, dict) else 0


async def shrunk(value, fails, budget=400):
    tried = []

    async def still_fails(candidate):
        tried.append(dumps(candidate))
        return "x" in candidate and fails(candidate["x"])

    result = await shrink({"noise": [1, "b"], "x": value, "more": True}, still_fails, budget)
    assert len(set(tried)) == len(tried) <= budget
    return result, tried


@pytest.mark.parametrize(
    ("value", "fails", "minimum"),
    [
        ("b" * 100_000, lambda x: len(x) > 4096, "a" * 4097),
        ("hello\0world", lambda x: "\0" in x, "\0"),
        ("x(yy)z", lambda x: "(" in x and ")" in x, "()"),
        ("é中\ud800", lambda x: len(x) == 3 and "\ud800" in x, "aa\ud800"),
        (2**63, lambda x: x >= 2**31, 2**31),
        (-(10**30), lambda x: x < -12345, -12346),
        (HugeNumber("9" * 5000), lambda x: isinstance(x, HugeNumber) or x > 999, 1000),
        (HugeNumber("9" * 5000), lambda x: len(dumps(x)) > 4300, HugeNumber("1" + "0" * 4300)),
        (1e308, lambda x: x > 1e154, 1e155),
        (-3.14159, lambda x: x % 1 != 0, 0.5),
        (list(range(1000)), lambda x: len(x) > 10, [0] * 11),
        ([5, {"k": 7, "j": 1}, 9], lambda x: any(isinstance(i, dict) and "k" in i for i in x), [{"k": 0}]),
        (nest(200), lambda x: depth(x) >= 33, nest(32, {})),
        ("see {{1337*7331}} here", lambda x: "{{" in x, "{{1337*7331}}"),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_the_exact_minimum_is_found(value, fails, minimum):
    result, _ = await shrunk(value, fails)
    assert dumps(result) == dumps({"x": minimum})


@pytest.mark.parametrize("budget", [0, 1, 12])
async def test_the_result_still_fails_when_the_budget_runs_out(budget):
    result, tried = await shrunk(2**63, lambda x: x > 12345, budget)
    assert result["x"] > 12345
    assert len(tried) == budget


async def test_a_reserved_host_never_becomes_another():
    result, tried = await shrunk("https://example.invalid/abc%zz", lambda x: "%" in x)
    assert result == {"x": "https://example.invalid/%"}
    assert all(b"https://example.invalid/" in text for text in tried if b"http" in text)


async def test_absent_arguments_are_already_minimal():
    assert await shrink(ABSENT, None, 10) is ABSENT
