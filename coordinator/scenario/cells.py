"""From a feed's text to the type that a tool wants. Nothing is guessed."""

import math
import re
from collections.abc import Set

from coordinator.scenario.document import MAX_DEPTH
from farm import jsontext
from farm.jsontext import Json

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WHOLE = re.compile(r"([-+]?[0-9]{1,4000})(?:\.0{0,2}|\.0{4,})?")
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")
_HOW_TO_WRITE = {
    "integer": "a whole number with digits only, as in 1234",
    "number": "a number with a decimal point and no separators, as in 1234.5",
    "boolean": "true or false",
    "array": 'a JSON array, as in ["a", "b"]',
    "object": 'a JSON object, as in {"a": 1}',
    "null": "nothing",
}


def convert(cell: str, kinds: Set[str], *, decimal_comma: bool = False) -> Json:
    """`kinds` are JSON Schema's types. Raises ValueError with the rest of a sentence about the cell."""
    if "string" in kinds or not kinds:
        return cell
    if "null" in kinds and cell.lower() in ("", "null"):
        return None
    if kinds & {"integer", "number"}:
        cell = re.sub("^\N{MINUS SIGN}", "-", cell)
        if decimal_comma and _MAYBE_THOUSANDS.fullmatch(cell):
            whole = cell.replace(".", "")
            raise ValueError(f"is ambiguous in a file with semicolons. Write {whole} or {cell}0")
        if whole_number := _WHOLE.fullmatch(cell):
            return int(whole_number[1])
        if "number" in kinds and _DECIMAL.fullmatch(cell) and math.isfinite(float(cell)):
            return float(cell)
    if "boolean" in kinds and cell.lower() in _TRUTHS:
        return _TRUTHS[cell.lower()]
    if {"[": "array", "{": "object"}.get(cell[:1]) in kinds:
        try:
            value = jsontext.loads(cell)
        except ValueError as error:
            raise ValueError(f"is not JSON: {error}") from None
        if any(len(path) > MAX_DEPTH for path, _ in jsontext.walk(value)):
            raise ValueError(f"is nested over the limit of {MAX_DEPTH} levels")
        return value
    ways = ", or ".join(way for kind, way in _HOW_TO_WRITE.items() if kind in kinds)
    raise ValueError(f"is not of the type that is wanted. Write {ways}")
