"""Reading, writing, walking and rebuilding JSON, also what a fuzzer sends: lone surrogates and huge numbers."""

import json
import math
import re
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]
Path: TypeAlias = tuple[str | int, ...]

_LONGEST_INTEGER = 4300  # Python refuses to convert more digits.
_MARK = secrets.token_hex(12)
_MARKED = re.compile(f'"{_MARK}([^"]*)"')
_decode = msgspec.json.Decoder().decode


@dataclass(frozen=True, slots=True)
class HugeNumber:
    """A JSON number that neither `int` nor `float` carries, kept as it is written."""

    text: str


def dumps(value: Json, *, indent: int | None = None) -> bytes:
    text = _encoder(indent).encode(value)
    if _MARK in text:
        text = _MARKED.sub(r"\1", text)
    if (
        indent
    ):  # It may end up in a CI log, whose runner would obey "##[" or "##vso[". The value stays the same.
        text = re.sub(r"##(?=\w{0,20}\[)", r"#\\u0023", text)
    # A lone surrogate has no UTF-8 form, and its backslash form is JSON's own escape.
    return text.encode("utf-8", "backslashreplace")


def loads(data: bytes | str) -> Json:
    """Raises ValueError for anything that is not JSON, NaN and runaway nesting included."""
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        pass  # Three times as fast, but it takes no lone surrogate or huge number.
    try:
        return json.loads(data, parse_int=_integer, parse_float=_float, parse_constant=_refuse)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def loads_or_none(data: bytes | str) -> Json:
    try:
        return loads(data)
    except ValueError:
        return None


def walk(value: Json, *, width: int | None = None) -> Iterator[tuple[Path, Json]]:
    """The value and all that it holds, each with its path, in the order of its text. No depth is too much.

    With `width`, only the first so many members of each object and array are visited.
    """
    yield (), value
    stack: list[tuple[Path, Iterator[tuple[str | int, Json]]]] = [((), _members(value, width))]
    while stack:
        path, members = stack[-1]
        for step, member in members:
            yield (place := (*path, step)), member
            if isinstance(member, dict | list):
                stack.append((place, _members(member, width)))
                break
        else:
            stack.pop()


def rebuild(value: Json, change: Callable[[Json], Json], *, only: type = object, keys: bool = False) -> Json:
    """A copy with `change` applied to each leaf, or to those of the type `only`. With `keys`, to each key too."""
    if isinstance(value, dict):
        return {
            change(key) if keys else key: rebuild(member, change, only=only, keys=keys)
            for key, member in value.items()
        }
    if isinstance(value, list):
        return [rebuild(item, change, only=only, keys=keys) for item in value]
    return change(value) if isinstance(value, only) else value


def _members(value: Json, width: int | None) -> Iterator[tuple[str | int, Json]]:
    if isinstance(value, dict):
        return islice(value.items(), width)
    return islice(enumerate(value if isinstance(value, list) else ()), width)


@cache
def _encoder(indent: int | None) -> json.JSONEncoder:
    separators = (",", ": " if indent else ":")
    return json.JSONEncoder(
        ensure_ascii=False, allow_nan=False, indent=indent, separators=separators, default=_mark
    )


def _mark(value: object) -> str:
    if isinstance(value, HugeNumber):
        return _MARK + value.text
    raise TypeError(f"{type(value).__name__} is not a JSON value")


def _integer(text: str) -> int | HugeNumber:
    return int(text) if len(text) <= _LONGEST_INTEGER else HugeNumber(text)


def _float(text: str) -> float | HugeNumber:
    value = float(text)
    return value if math.isfinite(value) else HugeNumber(text)


def _refuse(text: str) -> None:
    raise ValueError(f"{text} is not a JSON value")
