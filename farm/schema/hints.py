"""Guesses what a real caller would send, from a field's name, description, default and examples."""

import re

from farm.jsontext import Json
from farm.meaning import samples
from farm.meaning.clues import quoted_examples
from farm.meaning.formats import FORMATS, with_reserved_hosts
from farm.meaning.roles import COUNTED_FROM_ZERO, is_process_id
from farm.meaning.words import words
from farm.schema.shapes import Shape

_LONGEST_HINT = 2000


def _description(shape: Shape) -> str:
    return " ".join(shape.stated("description"))[:_LONGEST_HINT]


def format_of(shape: Shape, name: str) -> str | None:
    """The key in FORMATS that a string field states, or seems to have."""
    if shape.format in FORMATS:
        return shape.format
    return samples.format_of(name, _description(shape))


def likely(shape: Shape, name: str) -> list[Json]:
    """Values worth trying, the likeliest first. They may not fit the shape."""
    declared = shape.stated("default") + [value for values in shape.stated("examples") for value in values]
    declared = [value for value in declared + shape.stated("example") if len(repr(value)) <= _LONGEST_HINT]
    if shape.choices is not None:
        return [value for value in declared if value in shape.choices]
    declared = with_reserved_hosts(declared[:16])
    if shape.kind == "string":
        return _strings(shape, name, [value for value in declared if isinstance(value, str) and value])
    if shape.kind in ("integer", "number"):
        if is_process_id(name):
            return [samples.UNUSED_PROCESS_ID]
        if guarded := samples.look_up(samples.GUARDED_NUMBERS, name):
            return list(guarded)
        zero_is_usual = not COUNTED_FROM_ZERO.isdisjoint(words(name))
        usual = [v for v in declared if type(v) in (int, float) and (v > 0 or (v == 0 and zero_is_usual))]
        return usual + list(samples.look_up(samples.NUMBERS, name) or ())
    return [value for value in declared if value not in ([], {})]


def _strings(shape: Shape, name: str, declared: list[str]) -> list[str]:
    if shape.format in FORMATS:
        ordinary = FORMATS[shape.format].ordinary
        if ordinary is FORMATS["uri"].ordinary:
            return [url for url in declared if re.fullmatch(r"https?://[\w./?=&-]+", url, re.ASCII)] + [
                *ordinary
            ]
        return list(ordinary)
    if guarded := samples.look_up(samples.GUARDED_STRINGS, name):
        defaults = [
            v for v in declared if v in shape.stated("default") and not re.match(r"[/~\\]|\.\.|\w:", v)
        ]
        return defaults + list(guarded)
    description = _description(shape)
    if words(name)[-1:] == ("query",) and "SQL" in description:
        return ["SELECT 1"]
    found = declared + quoted_examples(description)
    guessed = format_of(shape, name)
    if guessed in ("uri", "hostname", "ipv4", "email"):
        found = [value for value in found if "example.invalid" in value or "." not in value]
    return found or list(
        FORMATS[guessed].ordinary if guessed else samples.look_up(samples.STRINGS, name) or ()
    )
