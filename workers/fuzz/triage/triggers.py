"""What it is about an input that sets a fault off.

A trigger spares later cases the same restart or timeout, and tells two faults apart where the server gives
no clue.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from farm.jsontext import HugeNumber, Json, walk
from farm.meaning.roles import ranges
from farm.schema import ABSENT
from farm.schema.values import Path, at, kind_of, pointer, replaced

_DEEP = 12
_LONG = 64
_SHORT_LIST = 3
# Any field can carry these to one and the same fault, so their place is no part of a cause.
_ANYWHERE = frozenset({"type", "deep", "long", "control", "non-ascii", "punctuation", "high"})


@dataclass(frozen=True)
class Difference:
    """One place at which an input differs from a valid one. Either value may be ABSENT."""

    path: Path
    value: Json
    usual: Json

    # Every later case is held against a trigger, so what it is made of is worked out once.
    @cached_property
    def _value_depth(self) -> int:
        return _depth(self.value)

    @cached_property
    def _wanted_marks(self) -> set[str]:
        return _marks(str(self.path[-1]) if self.odd_key else self.value)

    @cached_property
    def family(self) -> str:
        value, usual = self.value, self.usual
        if self._value_depth > _DEEP:
            return "deep"
        if self.odd_key:
            return self.odd_key
        if value is ABSENT or value is None or (usual is not ABSENT and _kind(value) != _kind(usual)):
            return "type"
        if isinstance(value, str):
            return _text_family(value, usual if isinstance(usual, str) else "")
        if _kind(value) == "number":
            return "high" if _number(value) > (0 if usual is ABSENT else _number(usual)) else "low"
        if isinstance(value, list | dict):
            return "items" if value else "empty"
        return "value"

    @cached_property
    def odd_key(self) -> str | None:
        added = self.path[-1] if self.usual is ABSENT and self.path else ""
        return _family_of_marks(_marks(str(added)) - set("_-.$@"))

    def shows_in(self, arguments: Json) -> bool:
        return any(map(self._covers, _values_at(arguments, self.path)))

    def shows_anywhere_in(self, arguments: Json) -> bool:
        """For a fault of the code that reads any message, to which the place makes no difference."""
        if self.family == "deep":
            return _depth(arguments) >= len(self.path) + self._value_depth
        if self.odd_key:
            return any(
                isinstance(each, str) and self._has_its_marks(each) for each in _keys_and_leaves(arguments)
            )
        if not self.path or self.family not in _ANYWHERE - {"type"}:
            return self.shows_in(arguments)
        return any(map(self._covers, _keys_and_leaves(arguments)))

    def _covers(self, found: Json) -> bool:
        """Whether `found` has what this change has, or more of it."""
        value, family = self.value, self.family
        if found is ABSENT or value is ABSENT or _kind(found) != _kind(value):
            return found is value
        if family == "type" or self.odd_key:
            return True
        match family:
            case "deep":
                return _depth(found) >= self._value_depth
            case "high":
                return _number(found) >= _number(value)
            case "low" if _number(value) < 0:
                return _number(found) <= _number(value)
            case "long":
                return len(found) >= len(value)
            case "items" if len(value) > 3:
                return len(found) >= len(value)
            case "text":
                return bool(found != self.usual)
            case "control" | "non-ascii" | "punctuation":
                return self._has_its_marks(found)
        return bool(found == value)

    def _has_its_marks(self, text: str) -> bool:
        return not ("wide" in self._wanted_marks and text.isascii()) and _marks(text) >= self._wanted_marks


Trigger: TypeAlias = tuple[Difference, ...]
"""All of these together. With none, every input sets the fault off."""


def changes_between(usual: Json, value: Json, path: Path = ()) -> list[Difference]:
    if isinstance(usual, dict) and isinstance(value, dict):
        pairs = [(key, usual.get(key, ABSENT), value.get(key, ABSENT)) for key in {**usual, **value}]
    elif isinstance(usual, list) and isinstance(value, list) and len(usual) == len(value):
        pairs = list(zip(range(len(usual)), usual, value, strict=True))
    else:
        return [] if type(usual) is type(value) and usual == value else [Difference(path, value, usual)]
    return [change for step, old, new in pairs for change in changes_between(old, new, (*path, step))]


def with_changes(usual: Json, changes: Trigger) -> Json:
    for change in changes:
        if change.value is ABSENT and change.path:
            parent = at(usual, change.path[:-1])
            usual = replaced(
                usual, change.path[:-1], {k: v for k, v in parent.items() if k != change.path[-1]}
            )
        else:
            usual = replaced(usual, change.path, change.value)
    return usual


def sets_off(trigger: Trigger, arguments: Json) -> bool:
    return all(change.shows_in(arguments) for change in trigger)


def cause_of(trigger: Trigger, arguments: Json) -> str:
    """A name that all the triggers of one fault are likely to share."""
    return " and ".join(sorted({_name(change, arguments) for change in _telling(trigger)})) or "any input"


def place_of(trigger: Trigger) -> str:
    """The arguments that it changes. One odd key is as good as another."""
    paths = (change.path[:-1] if change.odd_key else change.path for change in _telling(trigger))
    return " and ".join(sorted(set(map(_place, paths))))


def _telling(trigger: Trigger) -> Trigger:
    """An enum value beside another change only leads to the code, and other values may lead there too."""
    return tuple(change for change in trigger if change.family != "value") or trigger


def _name(change: Difference, arguments: Json) -> str:
    parent = at(arguments, change.path[:-1])
    for low, high in ranges(parent) if change.path and isinstance(parent, dict) else ():
        comparable = {type(parent[low]), type(parent[high])} in ({int}, {float}, {int, float}, {str})
        if change.path[-1] in (low, high) and comparable and parent[low] > parent[high]:
            return f"reversed {low}"
    for length in range(len(change.path) + 1):
        items = next(_values_at(arguments, change.path[:length]), None)
        if isinstance(items, list) and _has_a_repeat(items) and change.family != "deep":
            return f"repeated {_place(change.path[:length])}"
    if change.family in _ANYWHERE:
        return change.family
    return f"{change.family} {_place(change.path)}"


def _place(path: Path) -> str:
    return pointer(tuple("*" if isinstance(step, int) else step for step in path))


def _has_a_repeat(items: list[Json]) -> bool:
    """In a list that shrinking has left this short, a repeat is there because it is needed."""
    return len(items) <= _SHORT_LIST and any(item in items[:place] for place, item in enumerate(items))


def _values_at(value: Json, path: Path) -> Iterator[Json]:
    """An index stands for every item."""
    if not path:
        yield value
    elif isinstance(path[0], int):
        for item in value[:100] if isinstance(value, list) else ():
            yield from _values_at(item, path[1:])
    elif isinstance(value, dict):
        yield from _values_at(value.get(path[0], ABSENT), path[1:])


def _keys_and_leaves(value: Json) -> Iterator[Json]:
    for path, member in walk(value, width=100):
        yield from (key for key in path[-1:] if isinstance(key, str))
        if not isinstance(member, dict | list):
            yield member


def names_changed(usual: Json, value: Json) -> tuple[str, ...]:
    paths = (change.path for change in changes_between(usual, value))
    return tuple(sorted({next((s for s in reversed(path) if isinstance(s, str)), "") for path in paths}))


def _text_family(text: str, usual: str) -> str:
    if not text.strip():
        return "empty"
    if text == "a":
        return "text"  # The plainest there is, so any text but the usual one will do.
    if odd := _family_of_marks(_marks(text) - _marks(usual)):
        return odd
    return "long" if len(text) > _LONG or (len(text) > len(usual) and len(set(text)) == 1) else "value"


def _marks(text: str) -> set[str]:
    """Its characters other than letters and digits, with those beyond ASCII in three classes."""
    marks = {c for c in set(text) if c.isascii() and not c.isalnum()}
    for character in () if text.isascii() else set(text):
        if not character.isascii():
            code = ord(character)
            marks |= {
                "wide",
                "surrogate" if 0xD800 <= code <= 0xDFFF else "astral" if code > 0xFFFF else "wide",
            }
    return marks


def _family_of_marks(marks: set[str]) -> str | None:
    if any(not mark.isprintable() for mark in marks):
        return "control"
    return "non-ascii" if "wide" in marks else "punctuation" if marks - {" "} else None


def _kind(value: Json) -> str:
    return "number" if (kind := kind_of(value)) == "integer" else kind


def _number(value: Json) -> float:
    number: float = float(value.text) if isinstance(value, HugeNumber) else value
    return number


def _depth(value: Json) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [member for item in level for member in (item.values() if isinstance(item, dict) else item)]
    return depth
