"""Edits that suit a place of any type: leaving it out, another type, each listed value, deep nesting."""

from collections.abc import Iterator
from functools import partial

from farm.jsontext import Json
from farm.schema.edits.edit import Category, Edit, Rank, constant
from farm.schema.sites import ABSENT, Site
from farm.schema.values import Path, at, brief, replaced

MAX_CHOICES = 256
_EARLY_CHOICES = 24
_DEPTHS = ((Rank.HIGH, 200), (Rank.MIDDLE, 64))


def nested(depth: int, in_arrays: bool = False) -> Json:
    value: Json = 1
    for _ in range(depth):
        value = [value] if in_arrays else {"a": value}
    return value


_OTHER_TYPES: tuple[tuple[Rank, str, Json], ...] = (
    (Rank.FIRST, "null", None),
    (Rank.HIGH, "string", "x"),
    (Rank.HIGH, "integer", 7),
    (Rank.MIDDLE, "empty-array", []),
    (Rank.MIDDLE, "empty-object", {}),
    (Rank.MIDDLE, "boolean", True),
    (Rank.LOW, "fraction", 1.5),
    (Rank.LOW, "array-of-null", [None]),
    (Rank.LOW, "object", {"a": 1}),
)
_NESTED = [
    (rank, f"{kind}s-{depth}-deep", nested(depth, kind == "array"))
    for rank, depth in _DEPTHS
    for kind in ("object", "array")
]


def presence(site: Site) -> Iterator[Edit]:
    parent = site.parent
    if parent is None or site.scaffold is not parent.scaffold:
        yield Edit(Rank.FIRST, Category.ORDINARY, "ordinary", lambda site, old: old)
    if not site.leads:
        return
    if parent is None:
        yield constant(Rank.FIRST, Category.MISSING_REQUIRED, "no-arguments", ABSENT, likely_valid=False)
    elif site.path[-1] in parent.shape.required:
        yield constant(Rank.HIGH, Category.MISSING_REQUIRED, "missing", ABSENT, likely_valid=False)
    elif isinstance(site.path[-1], str):
        in_call = site.path[-1] in parent.value
        yield constant(Rank.FIRST if in_call else Rank.LOW, Category.AWKWARD, "omitted", ABSENT)


def other_types(site: Site) -> Iterator[Edit]:
    if not site.leads:
        return
    shapes = site.shape.node.shapes
    for rank, name, value in _OTHER_TYPES:
        if not any(shape.is_kind(value) for shape in shapes):
            yield constant(rank, Category.TYPE_CONFUSION, name, value, likely_valid=False)
        elif not site.shape.is_kind(value):
            yield constant(min(rank, Rank.HIGH), Category.AWKWARD, name, value)
    yield Edit(Rank.LOW, Category.TYPE_CONFUSION, "wrapped-in-array", lambda site, old: [old], False)
    if site.shape.kind in ("integer", "number", "boolean"):
        yield Edit(Rank.MIDDLE, Category.TYPE_CONFUSION, "as-text", lambda _, old: str(old).lower(), False)


def listed_values(site: Site) -> Iterator[Edit]:
    choices = site.shape.choices
    if choices is None and site.shape.kind == "boolean":
        choices = [True, False]
    for index, value in enumerate((choices or [])[:MAX_CHOICES]):
        label = str(value).lower() if isinstance(value, bool) else brief(str(value), 40)
        yield constant(
            Rank.FIRST if index < _EARLY_CHOICES else Rank.LOW, Category.ORDINARY, f"={label}", value
        )
    if choices and site.shape.kind == "string":
        yield constant(Rank.HIGH, Category.BOUNDARY, "unlisted", "unlisted", likely_valid=False)
        yield Edit(Rank.LOW, Category.BOUNDARY, "other-case", lambda site, old: old.swapcase(), False)
        for text in ("", "constructor"):
            yield constant(Rank.LOW, Category.BOUNDARY, text or "empty", text, likely_valid=False)
    elif choices and site.shape.kind in ("integer", "number"):
        yield constant(Rank.HIGH, Category.BOUNDARY, "unlisted", max(choices) + 1, likely_valid=False)


def nesting(site: Site) -> Iterator[Edit]:
    for rank, name, value in _NESTED if site.leads else ():
        if any(shape.is_kind(value) for shape in site.shape.node.shapes):
            yield constant(rank, Category.NESTING, name, value, likely_valid=False)
        elif value is _NESTED[0][2]:
            yield constant(Rank.LOW, Category.NESTING, name, value, likely_valid=False)
    ancestor = next((earlier for earlier in site.lineage[:-1] if earlier.shape is site.shape), None)
    if ancestor is None:
        return
    for rank, depth in _DEPTHS:
        yield Edit(
            rank, Category.NESTING, f"recursion-{depth}-deep", partial(_recurse, ancestor.path, depth), False
        )


def _recurse(start: Path, depth: int, site: Site, old: Json) -> Json:
    """Nests a recursive schema's value within itself, which keeps it valid."""
    outer, cycle = at(site.scaffold, start), site.path[len(start) :]
    for _ in range(depth // len(cycle)):
        old = replaced(outer, cycle, old)
    return old
