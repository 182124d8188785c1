"""Edits for arrays and objects: sizes, repeats, order, extra and awkward keys, and ranges turned round."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from random import Random

from farm.jsontext import Json, JsonObject
from farm.meaning import roles
from farm.schema.edits.anywhere import nested
from farm.schema.edits.edit import Category, Edit, Rank, constant
from farm.schema.errors import SchemaError
from farm.schema.generator import Generator
from farm.schema.sites import Site
from farm.schema.values import brief, identity

MAX_ITEMS = 10_001
_MAX_CHARACTERS = 1_000_000
_MAX_RANGES = 16
_KEYS = (
    (Rank.HIGH, "surrogate-key", "\ud800"),
    (Rank.HIGH, "__proto__-key", "__proto__"),
    (Rank.MIDDLE, "constructor-key", "constructor"),
    (Rank.MIDDLE, "empty-key", ""),
    (Rank.MIDDLE, "awkward-key", "é😀 a.b/'\"{%\0"),
    (Rank.LOW, "number-key", "0"),
    (Rank.LOW, "self-key", "self"),
    (Rank.LOW, "long-key", "k" * 1000),
)


def arrays(site: Site) -> Iterator[Edit]:
    if site.shape.kind != "array" or site.shape.choices is not None:
        return
    least, most = site.shape.sizes
    yield constant(Rank.HIGH if least else Rank.FIRST, Category.BOUNDARY, "empty", [], not least)
    sizes = [(Rank.HIGH, "min-items", least), (Rank.MIDDLE, "past-min-items", least - 1)]
    if most < MAX_ITEMS:
        sizes += [(Rank.FIRST, "max-items", int(most)), (Rank.HIGH, "past-max-items", int(most) + 1)]
    usual = ((Rank.HIGH, 2), (Rank.HIGH, 1500), (Rank.MIDDLE, 1), (Rank.MIDDLE, 3), (Rank.MIDDLE, 101))
    sizes += [
        (rank, f"{size}-items", size) for rank, size in (*usual, (Rank.LOW, 10_000)) if least < size < most
    ]
    for rank, name, size in sizes:
        if 0 < size <= MAX_ITEMS:
            yield Edit(
                rank, Category.BOUNDARY, name, partial(_of_size, size), least <= size <= min(most, 101)
            )
    if most >= 2:
        unique = True in site.shape.stated("uniqueItems")
        yield Edit(Rank.FIRST, Category.AWKWARD, "duplicates", _duplicates, not unique)
        for name, descending in (("descending", True), ("ascending", False)):
            yield Edit(Rank.HIGH, Category.AWKWARD, name, partial(_ordered, descending))


def _items(site: Site, old: list[Json], count: int) -> list[Json]:
    """The old items, then new ones that differ from them, up to `count` if the schema has that many."""
    found = {identity(item): item for item in old}
    rng = Random(0)
    with suppress(SchemaError):
        for _ in range(3 * count):
            if len(found) >= count:
                break
            item = Generator(rng, plain=not found).value(site.shape.item(len(found)), site.name)
            found.setdefault(identity(item), item)
    return list(found.values()) or [1]


def _of_size(size: int, site: Site, old: list[Json]) -> list[Json]:
    if size <= len(old):
        return old[:size]
    prefix = site.shape.prefix_length
    items = _items(site, old, min(size, prefix + 3))
    size = min(size, max(2, _MAX_CHARACTERS * len(items) // len(repr(items))))
    rest = items[prefix:] or items
    if True in site.shape.stated("uniqueItems"):
        return items + [_renumbered(rest[0], number) for number in range(10, 10 + size - len(items))]
    return items + list(islice(cycle(rest), max(0, size - len(items))))


def _renumbered(item: Json, number: int) -> Json:
    if isinstance(item, dict):
        return {key: _renumbered(v, number) if type(v) is int else v for key, v in item.items()}
    if isinstance(item, str):
        return f"{item}{number}"
    return item + number if type(item) in (int, float) else item


def _duplicates(site: Site, old: list[Json]) -> list[Json]:
    return (old or _items(site, old, 1))[:1] * max(2, len(old))


def _ordered(descending: bool, site: Site, old: list[Json]) -> list[Json]:
    items = _items(site, old, int(min(3, site.shape.sizes[1])))
    numeric = all(type(item) in (int, float) for item in items)
    return sorted(items, key=float if numeric and len(repr(items)) < 300 else repr, reverse=descending)


def objects(site: Site) -> Iterator[Edit]:
    shape = site.shape
    if shape.kind != "object" or shape.choices is not None:
        return
    least, most = shape.sizes
    if shape.required or least:
        yield constant(Rank.HIGH, Category.MISSING_REQUIRED, "empty", {}, likely_valid=False)
    else:
        yield constant(Rank.FIRST, Category.BOUNDARY, "empty", {})
    if len(shape.names) > len(shape.required):
        yield Edit(Rank.FIRST, Category.ORDINARY, "every-field", _every_field)
    if len(site.value) > len(shape.required) > 0:
        yield Edit(Rank.FIRST, Category.AWKWARD, "required-only", _required_only)
    if len(shape.names) > 1:
        yield Edit(Rank.LOW, Category.AWKWARD, "keys-reversed", lambda site, old: dict(reversed(old.items())))
    for low, high in roles.ranges(shape.names)[:_MAX_RANGES]:
        for name, equal in (("reversed", False), ("equal", True)):
            yield Edit(
                Rank.FIRST, Category.AWKWARD, f"{name}:{brief(low, 40)}", partial(_range, low, high, equal)
            )
    is_open = bool(shape.member("extra").shapes)
    is_map = is_open and not shape.names and bool(site.path)
    category = Category.AWKWARD if is_map else Category.EXTRA_FIELD
    yield Edit(Rank.HIGH, category, "extra-field", partial(_with_key, "extra"), is_open)
    if "id" not in shape.names:
        yield Edit(Rank.HIGH, category, "id-key", lambda site, old: {**old, "id": 987_654_321}, is_open)
    for rank, name, key in _KEYS:
        rank = Rank(rank - is_map) if is_open else Rank.LOW
        yield Edit(rank, category, name, partial(_with_key, key), is_open)
    for depth in (200, 64):
        yield Edit(
            Rank.MIDDLE, Category.NESTING, f"extra-{depth}-deep", partial(_with_nest, nested(depth)), False
        )
    sizes = [("min-properties", least), ("past-min-properties", least - 1), ("many-keys", 1000 * is_map)]
    sizes += (
        [("max-properties", int(most)), ("past-max-properties", int(most) + 1)] if most < MAX_ITEMS else []
    )
    for name, size in sizes:
        if 0 < size <= MAX_ITEMS:
            yield Edit(Rank.MIDDLE, Category.BOUNDARY, name, partial(_with_size, size), False)


def _member(site: Site, key: str) -> Json:
    try:
        return Generator(Random(0), plain=True).value(site.shape.member(key), key)
    except SchemaError:
        return "x"


def _every_field(site: Site, old: JsonObject) -> JsonObject:
    with suppress(SchemaError):
        names = [name for name in site.shape.names if site.shape.member(name).shapes]
        return {**Generator(Random(0), plain=True).shaped(site.shape, site.name, names), **old}
    return old


def _required_only(site: Site, old: JsonObject) -> JsonObject:
    return {key: member for key, member in old.items() if key in site.shape.required}


def _with_key(key: str, site: Site, old: JsonObject) -> JsonObject:
    return {**old, key: _member(site, key)}


def _with_nest(nest: Json, site: Site, old: JsonObject) -> JsonObject:
    return {**old, "extra": nest}


def _with_size(size: int, site: Site, old: JsonObject) -> JsonObject:
    members = {**old, **_every_field(site, old)} if len(old) < size else old
    filler = _member(site, "key1")
    count = min(size, _MAX_CHARACTERS // len(repr(filler)))
    return dict(islice((members | {f"extra{n}": filler for n in range(count)}).items(), size))


def _range(low: str, high: str, equal: bool, site: Site, old: JsonObject) -> JsonObject:
    ends = old
    if low not in old or high not in old or old[low] == old[high]:
        try:
            ends = Generator(Random(0), plain=True).shaped(site.shape, site.name, (low, high))
        except SchemaError:
            return old
    if equal:  # Either end may have a bound that the other's value breaks.
        same = ends[low] if site.shape.member(high).accepts(ends[low]) else ends[high]
        return {**old, low: same, high: same}
    start, end = ends[low], ends[high]
    for later, earlier in ((end, start), *_stepped(start, end)):
        if site.shape.member(low).accepts(later) and site.shape.member(high).accepts(earlier):
            return {**old, low: later, high: earlier}
    return {**old, low: end, high: start}


def _stepped(start: Json, end: Json) -> list[tuple[Json, Json]]:
    return [(end + 1, end), (start, start - 1)] if {type(start), type(end)} <= {int, float} else []
