"""The places in a schema that can be mutated, each with a valid call that reaches it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from random import Random

from farm.jsontext import Json, walk
from farm.schema import hints
from farm.schema.errors import SchemaError
from farm.schema.generator import Generator
from farm.schema.shapes import Node, Shape
from farm.schema.values import Path, at, replaced

MAX_SITES = 600
MAX_DEPTH = 12
_MAX_STEPS = 100_000
_STEPS_PER_ATTEMPT = 25


class Absent(Enum):
    ABSENT = "absent"


ABSENT = Absent.ABSENT
"""As a mutation's value: the call has no `arguments` member at all."""


@dataclass(frozen=True, eq=False)
class Site:
    """One shape at one path. `scaffold` is a whole call that has a value of that shape there."""

    parent: "Site | None"
    path: Path
    name: str
    shape: Shape
    scaffold: Json
    leads: bool  # The first of its place's shapes, which takes the cases that concern them all.

    @cached_property
    def lineage(self) -> "tuple[Site, ...]":
        return (*(self.parent.lineage if self.parent else ()), self)

    @cached_property
    def value(self) -> Json:
        return at(self.scaffold, self.path)

    @cached_property
    def format(self) -> str | None:
        return hints.format_of(self.shape, self.name)

    def changed(self, call: Json, change: Callable[[Json], Json]) -> Json:
        """Changes this place in any call, borrowing from the scaffold what the call lacks."""
        return self._changed(call, self.scaffold, 0, change)

    def _changed(self, value: Json, spare: Json, depth: int, change: Callable[[Json], Json]) -> Json:
        if value is not spare and not _takes_branch(value, self.lineage[depth].shape):
            value = spare
        if depth == len(self.path):
            return change(value)
        step = self.path[depth]
        if not _has(value, step):
            value = spare if isinstance(step, int) else {**spare, **value}
        member = self._changed(value[step], spare[step], depth + 1, change)
        value = value.copy()
        if member is ABSENT:
            del value[step]
        else:
            value[step] = member
        return value


def find_sites(root: Node, base: Json, seed: int) -> list[Site]:
    """Breadth first, so that the limits cut off the deepest places."""
    finder = _Finder(seed)
    sites = list(finder.sites_at(None, (), root, base))
    for site in sites:
        for step, node in finder.children(site):
            if len(sites) >= MAX_SITES or finder.steps > _MAX_STEPS:
                return sites[:MAX_SITES]
            sites += finder.sites_at(site, (*site.path, step), node, site.scaffold)
    return sites[:MAX_SITES]


def property_names(schema: Json) -> Iterator[str]:
    """Those that a raw schema declares, at any depth."""
    for path, item in walk(schema):
        if path[-1:] == ("properties",) and isinstance(item, dict):
            yield from item


def _has(container: Json, step: str | int) -> bool:
    return step < len(container) if isinstance(step, int) else step in container


def _takes_branch(value: Json, shape: Shape) -> bool:
    """Whether the value is of this shape and not another of the union, going by type, keys and tags."""
    if value is ABSENT or not shape.is_kind(value):
        return False
    if len(shape.node.shapes) == 1:
        return True
    if shape.choices is not None:
        return value in shape.choices
    if shape.kind == "array":
        return all(_is_allowed(item, shape.item(index)) for index, item in enumerate(value[:2]))
    return shape.kind != "object" or (
        all(key in value for key in shape.required)
        and all(_is_allowed(member, shape.member(key)) for key, member in value.items())
    )


def _is_allowed(value: Json, node: Node) -> bool:
    return any(s.is_kind(value) and (s.choices is None or value in s.choices) for s in node.shapes)


class _Finder:
    def __init__(self, seed: int) -> None:
        self._rng = Random(f"{seed}/sites")
        self._seen: set[tuple[Path, Shape, int]] = set()
        self.steps = 0

    def children(self, site: Site) -> Iterator[tuple[str | int, Node]]:
        shape = site.shape
        repeats = any(earlier.shape is shape for earlier in site.lineage[:-1])
        if repeats or len(site.path) >= MAX_DEPTH or shape.choices is not None:
            return
        if shape.kind == "array":
            for index in range(int(min(shape.prefix_length + 1, shape.sizes[1]))):
                yield index, shape.item(index)
        elif shape.kind == "object":
            keys = [*shape.names, *site.value]
            patterns = sum(map(len, shape.stated("patternProperties")))
            if patterns or shape.member("key1").schemas or (site.path and not keys):
                naming = shape.node.model.node(shape.stated("propertyNames"))
                with suppress(SchemaError):
                    fresh = Generator(self._rng, plain=True).new_keys(shape, min(patterns, 8) or 1)
                    keys += filter(naming.accepts, fresh)
            yield from ((key, shape.member(key)) for key in dict.fromkeys(keys))

    def sites_at(self, parent: Site | None, path: Path, node: Node, call: Json) -> Iterator[Site]:
        name = next((step for step in reversed(path) if isinstance(step, str)), "")
        present = at(call, path) if parent is None or _has(parent.value, path[-1]) else ABSENT
        shapes = [s for s in node.shapes if s.intended or (present is not ABSENT and s.is_kind(present))]
        leads = True
        for shape in [shape for shape in shapes if shape.kind != "null"] or shapes:
            scaffold = call
            if not _takes_branch(present, shape) or (len(shapes) > 1 and _is_other_scalar(present, shape)):
                scaffold = self._scaffold(parent, path, name, shape, call)
            if scaffold is not ABSENT and (path, shape, id(scaffold)) not in self._seen:
                self._seen.add((path, shape, id(scaffold)))
                yield Site(parent, path, name, shape, scaffold, leads)
                leads = False

    def _scaffold(self, parent: Site | None, path: Path, name: str, shape: Shape, call: Json) -> Json:
        """Adds the place to the call or, failing that, builds each enclosing value anew in turn."""
        fallback: Json = ABSENT
        value = self._generated(shape, name)
        if parent is None or value is ABSENT:
            return value
        steps = list(zip(parent.lineage, path, strict=True))
        for rebuilt in range(min(len(steps), 3) + 1):
            kept = steps[: len(steps) - rebuilt]
            if rebuilt:
                site, step = steps[len(kept)]
                container = self._generated(site.shape, site.name, step)
                if container is ABSENT or not _has(container, step):
                    break
                value = replaced(container, (step,), value)
            candidate = self._placed(call, path[: len(kept)], value)
            if candidate is not ABSENT:
                self.steps += len(repr(candidate)) // 50
                if shape.node.model.root.accepts(candidate) is not False:
                    return candidate
                fallback = candidate if fallback is ABSENT else fallback
        return fallback

    def _placed(self, call: Json, path: Path, value: Json) -> Json:
        if path and isinstance(path[-1], int) and path[-1] >= len(items := at(call, path[:-1])):
            return replaced(call, path[:-1], [*items, value]) if path[-1] == len(items) else ABSENT
        return replaced(call, path, value)

    def _generated(self, shape: Shape, name: str, *including: str | int) -> Json:
        if self.steps > _MAX_STEPS:
            return ABSENT
        generator = Generator(self._rng, plain=True)
        try:
            return generator.shaped(shape, name, including)
        except SchemaError:
            return ABSENT
        finally:
            self.steps += generator.steps + _STEPS_PER_ATTEMPT


def _is_other_scalar(value: Json, shape: Shape) -> bool:
    return shape.kind not in ("object", "array") and not shape.surely_fits(value)
