"""JSON that survives what a fuzzer sends: lone surrogates, and numbers too long for Python."""

import json
import math
import re
import secrets
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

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
