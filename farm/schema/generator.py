"""Builds a value for a node, by trying its shapes and backing out of dead ends."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache
from itertools import chain
from random import Random

from farm.jsontext import Json, JsonObject
from farm.meaning import roles
from farm.schema import hints, patterns, scalars
from farm.schema.errors import SchemaError, Undecidable
from farm.schema.shapes import Node, Shape
from farm.schema.values import brief, identity

MAX_STEPS = 20_000
MAX_LENGTH = 1_000_000
MAX_DEPTH = 48
_RICH_DEPTH = 4  # Below this, and after _RICH_STEPS, only what is required is made.
_RICH_STEPS = 100
_TRIES = 12


class DeadEnd(SchemaError):
    """This choice led to no value. Another may."""


class Generator:
    """Makes one value. A `plain` one holds only what is required, with the likeliest contents."""

    def __init__(self, rng: Random, plain: bool) -> None:
        self._rng = rng
        self._plain = plain
        self.steps = 0
        self._enclosing: list[Shape] = []

    def value(self, node: Node, name: str = "") -> Json:
        """Raises SchemaError if it finds none."""
        shapes = list(node.shapes)
        if not self._plain and len(shapes) > 1:
            self._rng.shuffle(shapes)
            shapes.sort(key=lambda shape: (not shape.intended, shape.kind == "null"))
        failure = None
        for shape in shapes:
            try:
                return self.shaped(shape, name)
            except DeadEnd as error:
                failure = failure or error
        raise failure or DeadEnd(f"no value is allowed for {_called(name)}")

    def shaped(self, shape: Shape, name: str, including: Iterable[str | int] = ()) -> Json:
        """A value of this shape. It holds the keys or indices in `including`."""
        if len(self._enclosing) > MAX_DEPTH or self._enclosing.count(shape) > self._rich:
            raise DeadEnd(f"{_called(name)} nests without end, or over {MAX_DEPTH} deep")
        was_plain = self._plain
        self._enclosing.append(shape)
        try:
            for _ in range(_TRIES if shape.needs_judging else 1):
                self._spend(1)
                value = self._build(shape, name, tuple(including))
                if not shape.needs_judging or shape.node.accepts(value):
                    return value
                self._spend(10)
                self._plain = False
        except Undecidable as reason:
            raise DeadEnd(str(reason)) from None
        finally:
            self._enclosing.pop()
            self._plain = was_plain
        raise DeadEnd(f"found no value that meets every rule for {_called(name)}")

    @property
    def _rich(self) -> bool:
        return not self._plain and len(self._enclosing) <= _RICH_DEPTH and self.steps < _RICH_STEPS

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise SchemaError(f"no valid value was found within {MAX_STEPS:,} steps")

    def _build(self, shape: Shape, name: str, including: tuple[str | int, ...]) -> Json:
        if shape.kind == "null":
            return None
        if shape.choices is None and shape.kind in ("string", "array", "object"):
            limit = MAX_LENGTH if shape.kind == "string" else MAX_STEPS // 2
            if shape.sizes[0] > limit:
                raise DeadEnd(f"{_called(name)} needs a size of {shape.sizes[0]:,}; the limit is {limit:,}")
            self._spend(shape.sizes[0] // 100)
        container = shape.kind in ("array", "object")
        for value in () if including else self._candidates(shape, name):
            if shape.fits(value) and (not container or shape.node.accepts(value)):
                return deepcopy(value) if container else value
            self._spend(1 + (len(value) // 100 if isinstance(value, str) else 0))
        if container and shape.choices is None:
            build = self._object if shape.kind == "object" else self._array
            return build(shape, name, including)
        raise DeadEnd(f"found no {shape.kind} that meets every rule for {_called(name)}")

    def _candidates(self, shape: Shape, name: str) -> Iterator[Json]:
        likely = _likely(shape, name)
        free = shape.choices is not None or shape.kind != "string"
        if self._plain:
            yield from likely
        elif likely and self._rng.random() < (0.5 if free and shape.kind not in ("integer", "number") else 1):
            # Late in a search the likely values have had their chance.
            yield from self._rotated(likely) if self.steps < 4 * _RICH_STEPS or shape.format else ()
        if shape.choices is not None:
            yield from self._rotated(shape.choices)
        elif shape.kind == "boolean":
            yield from self._rotated([False, True])
        elif shape.kind == "string":
            yield from chain(scalars.strings(shape, self._rng, self._plain), likely)
        elif shape.kind in ("integer", "number"):
            yield from scalars.numbers(shape, self._rng, self._plain)

    def _rotated(self, values: list[Json]) -> list[Json]:
        start = 0 if self._plain else self._rng.randrange(len(values))
        return values[start:] + values[:start]

    def _object(self, shape: Shape, name: str, including: tuple[str | int, ...]) -> JsonObject:
        least, most = shape.sizes
        needed = shape.with_dependencies([*shape.required, *map(str, including)])
        value = {key: self.value(shape.member(key), key) for key in needed}
        optional = [key for key in shape.names if key not in value]
        share = self._rng.choice((0.2, 0.5, 0.9)) if self._rich else 0
        for key in optional:
            if len(value) < least or (self._rich and self._rng.random() < share):
                self._add(value, shape, key)
        is_map = not shape.names and (shape.stated("patternProperties") or shape.member("").schemas)
        wanted = max(least, 1 if is_map and self._rich else 0)
        for key in self.new_keys(shape, 3 * wanted + 8) if len(value) < wanted else ():
            self._add(value, shape, key)
            if len(value) >= wanted:
                break
        if not least <= len(value) <= most:
            raise DeadEnd(f"found no object of an allowed size for {_called(name)}")
        _order_ranges(value, shape)
        return {key: value[key] for key in chain(shape.names, value) if key in value}

    def _add(self, value: JsonObject, shape: Shape, key: str) -> None:
        keys = [needed for needed in shape.with_dependencies([key]) if needed not in value]
        naming = shape.node.model.node(shape.stated("propertyNames"))
        if len(value) + len(keys) <= shape.sizes[1] and all(map(naming.accepts, keys)):
            with suppress(DeadEnd):
                value.update({needed: self.value(shape.member(needed), needed) for needed in keys})

    def new_keys(self, shape: Shape, count: int) -> Iterator[str]:
        """Keys that the object may allow beyond those that it names."""
        keyed = [pattern for table in shape.stated("patternProperties") for pattern in table]
        naming = shape.node.model.node(shape.stated("propertyNames"))
        texts = [option for option in naming.shapes if option.kind == "string"]
        for index in range(count):
            self._spend(1)
            if keyed:
                yield patterns.sample(keyed[index % len(keyed)], self._rng, 3)
            yield f"key{index + 1}"
            if texts and naming.schemas:
                with suppress(DeadEnd):
                    yield Generator(self._rng, plain=False).shaped(self._rng.choice(texts), "")

    def _array(self, shape: Shape, name: str, including: tuple[str | int, ...]) -> list[Json]:
        least, most = shape.sizes
        contained = [
            part["contains"]
            for part in shape.parts
            if "contains" in part
            for _ in range(int(min(part.get("minContains", 1), MAX_STEPS)))
        ]
        least = max(least, len(contained), *(int(index) + 1 for index in including))
        usual = self._rng.randint(1, 3) if self._rich else int(len(self._enclosing) <= _RICH_DEPTH + 2)
        wanted = int(min(most, max(least, usual, shape.prefix_length + len(contained))))
        items: list[Json] = []
        seen: set[object] | None = set() if True in shape.stated("uniqueItems") else None
        for index in range(wanted):
            node = shape.item(index)
            if contained and index >= min(shape.prefix_length, wanted - len(contained)):
                node = node.model.node((*node.schemas, contained.pop()))
            try:
                items.append(self.value(node, name) if seen is None else self._unseen(node, name, seen))
            except DeadEnd:
                if index < least:
                    raise
                break
        if len(items) < least:
            raise DeadEnd(f"found no array of an allowed size for {_called(name)}")
        return items

    def _unseen(self, node: Node, name: str, seen: set[object]) -> Json:
        was_plain = self._plain
        try:
            for value in chain(self._draws(node, name), counted(node, len(seen))):
                if identity(value) not in seen:
                    seen.add(identity(value))
                    return value
        finally:
            self._plain = was_plain
        raise DeadEnd(f"found too few distinct items for {_called(name)}")

    def _draws(self, node: Node, name: str) -> Iterator[Json]:
        for _ in range(_TRIES):
            yield self.value(node, name)
            self._plain = False


def counted(node: Node, start: int) -> Iterator[Json]:
    """Valid scalars in sequence, for when random draws keep repeating."""
    for shape in node.shapes:
        values: Iterable[Json] = shape.choices or ()
        if shape.choices is None and shape.kind == "string":
            values = (scalars.resized(f"{n}item", shape) for n in range(start, 2 * start + 2))
        elif shape.choices is None and shape.kind in ("integer", "number"):
            step = shape.step or 1
            first = int(min(max(1, shape.lower[0]), shape.upper[0]) // step)
            offsets = (sign * n for n in chain(range(start, start + 64), range(start)) for sign in (1, -1))
            values = (int((first + offset) * step) for offset in offsets)
        yield from (deepcopy(value) for value in values if shape.fits(value) and node.accepts(value))


@lru_cache(maxsize=1024)
def _likely(shape: Shape, name: str) -> list[Json]:
    return hints.likely(shape, name)


def _order_ranges(value: JsonObject, shape: Shape) -> None:
    for low, high in roles.ranges(value):
        first, last = value[low], value[high]
        comparable = {type(first), type(last)} <= {int, float} or type(first) is type(last) is str
        if not comparable or first < last:
            continue
        options = [(last, first)] if first > last else []
        if isinstance(first, str):
            later = [text for end in shape.member(high).shapes[:1] for text in _likely(end, high)]
            options += [(first, text) for text in later if isinstance(text, str) and text > first]
        else:
            options += [(first, first + 1), (last - 1, last)]
        for start, end in (*options, (first, first), (last, last)):
            if shape.member(low).accepts(start) and shape.member(high).accepts(end):
                value[low], value[high] = start, end
                break


def _called(name: str) -> str:
    return f"'{brief(name, 60)}'" if name else "the value"
