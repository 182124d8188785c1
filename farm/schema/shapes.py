"""A schema seen as alternatives, with references, unions and conditions multiplied out.

A `Node` is everything that applies to one place in a value. Each of its `Shape`s is one way to fill that
place: one type, one branch of each union. Shapes may admit more than the schema does (`not` is ignored,
`oneOf` is read as `anyOf`) but never less, so a place whose shapes are all empty is proven empty.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property
from itertools import islice, product
from typing import TypeAlias

from farm.jsontext import Json, JsonObject
from farm.schema.document import TYPES, Document
from farm.schema.errors import Undecidable
from farm.schema.validation import Judge, is_multiple
from farm.schema.values import identity, kind_of

MAX_BRANCHES = 128

_Parts: TypeAlias = tuple[JsonObject, ...]
_UNSOLVED = {"not", "oneOf", "if", "dependentSchemas", "dependencies", "contains", "$dynamicRef"}
_UNSOLVED |= {"$recursiveRef", "unevaluatedProperties", "unevaluatedItems"}
_TYPICAL_KEYWORDS = {
    "object": {"properties", "required", "additionalProperties", "patternProperties", "minProperties"},
    "array": {"items", "prefixItems", "minItems", "contains"},
    "string": {"pattern", "format", "minLength", "maxLength"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}
_SIZE_KEYWORDS = {"string": "Length", "array": "Items", "object": "Properties"}


class Model:
    """The nodes of one schema, each made once."""

    def __init__(self, raw: Json) -> None:
        self.document = Document(raw)
        self.judge = Judge(self.document)
        self._nodes: dict[tuple[int, ...], Node] = {}
        self.root = Node(self, (self.document.root,), untyped="object")

    def node(self, schemas: Iterable[Json]) -> "Node":
        distinct = {id(schema): schema for schema in schemas if schema is not True}
        key = tuple(distinct)
        if key not in self._nodes:
            self._nodes[key] = Node(self, tuple(distinct.values()))
        return self._nodes[key]


class Node:
    def __init__(self, model: Model, schemas: tuple[Json, ...], untyped: str = "string") -> None:
        self.model = model
        self.schemas = schemas
        self.truncated = False  # Set by `shapes` when some alternatives were left out.
        self._untyped = untyped

    def accepts(self, value: Json) -> bool | None:
        verdicts = [self.model.judge.verdict(value, schema).valid for schema in self.schemas]
        return False if False in verdicts else None if None in verdicts else True

    @cached_property
    def shapes(self) -> "list[Shape]":
        """Those that the author seems to mean come first, and null comes last among them."""
        shapes = [
            shape for parts in self._all_of(map(self._expand, self.schemas)) for shape in self._typed(parts)
        ]
        return sorted(shapes, key=lambda shape: (not shape.intended, shape.kind == "null"))

    def _capped(self, alternatives: Iterable[_Parts]) -> list[_Parts]:
        kept = list(islice(alternatives, MAX_BRANCHES + 1))
        self.truncated |= len(kept) > MAX_BRANCHES
        return kept[:MAX_BRANCHES]

    def _all_of(self, factors: Iterable[list[_Parts]]) -> list[_Parts]:
        return self._capped(tuple(part for parts in choice for part in parts) for choice in product(*factors))

    def _expand(self, schema: Json) -> list[_Parts]:
        if isinstance(schema, bool):
            return [()] if schema else []
        document = self.model.document
        factors = []
        if id(schema) in document.targets:
            factors.append(self._expand(document.targets[id(schema)]))
            if document.ref_hides_siblings:
                return factors[0]
        own = {
            keyword: value
            for keyword, value in schema.items()
            if keyword in document.dialect.VALIDATORS or keyword not in _DRAFT_DEPENDENT
        }
        if own.get("not") in (True, {}):
            return []
        factors = [[(own,)], *factors, *map(self._expand, own.get("allOf", ()))]
        for union in ("anyOf", "oneOf"):
            if union in own:
                factors.append(self._capped(parts for branch in own[union] for parts in self._expand(branch)))
        if "if" in own:
            met = self._all_of([self._expand(own["if"]), self._expand(own.get("then", True))])
            factors.append(met + self._expand(own.get("else", True)))
        for key, needs in (own.get("dependentSchemas") or own.get("dependencies", {})).items():
            if not isinstance(needs, list):
                factors.append([(), *(({"required": [key]}, *parts) for parts in self._expand(needs))])
        return self._all_of(factors)

    def _typed(self, parts: _Parts) -> "list[Shape]":
        kinds, stated = list(TYPES), False
        for part in parts:
            if "type" in part:
                named = part["type"] if isinstance(part["type"], list) else [part["type"]]
                allowed = [*named, "integer"] if "number" in named else named
                kinds, stated = [kind for kind in dict.fromkeys(allowed) if kind in kinds], True
        if "number" in kinds:
            kinds.remove("integer")
        if stated or any("enum" in part or "const" in part for part in parts):
            shapes = [Shape(self, kind, parts, True) for kind in kinds]
            return [shape for shape in shapes if shape.choices != []]
        meant = [kind for kind, words in _TYPICAL_KEYWORDS.items() if any(words & p.keys() for p in parts)]
        return [Shape(self, kind, parts, kind in (meant or [self._untyped])) for kind in kinds]


_DRAFT_DEPENDENT = {"const", "contains", "if", "prefixItems", "propertyNames", "additionalItems"}
_DRAFT_DEPENDENT |= {"dependencies", "dependentRequired", "dependentSchemas"}


class Shape:
    def __init__(self, node: Node, kind: str, parts: _Parts, intended: bool) -> None:
        self.node = node
        self.kind = kind
        self.parts = parts
        self.intended = intended
        self._members: dict[str, Node] = {}

    def stated(self, keyword: str) -> list[Json]:
        return [part[keyword] for part in self.parts if keyword in part]

    @cached_property
    def needs_judging(self) -> bool:
        """Whether a value that fits this shape could still break the schema."""
        return any(_UNSOLVED & part.keys() for part in self.parts)

    @cached_property
    def choices(self) -> list[Json] | None:
        """The values of this kind that `enum` and `const` leave, or None if there is neither."""
        lists = self.stated("enum") + [[value] for value in self.stated("const")]
        if not lists:
            return None
        others = [set(map(identity, values)) for values in lists[1:]]
        return [v for v in lists[0] if self.is_kind(v) and all(identity(v) in other for other in others)]

    @cached_property
    def format(self) -> str:
        return str(next(iter(self.stated("format")), ""))

    @cached_property
    def patterns(self) -> list[str]:
        return self.stated("pattern")

    @cached_property
    def sizes(self) -> tuple[int, float]:
        """The least and the most characters, items or properties."""
        suffix = _SIZE_KEYWORDS[self.kind]
        most = min(map(int, self.stated("max" + suffix)), default=math.inf)
        return int(max(self.stated("min" + suffix), default=0)), most

    @cached_property
    def lower(self) -> tuple[float, bool]:
        """The lower bound, and whether it is exclusive."""
        return max(self._bounds("minimum", "exclusiveMinimum"), default=(-math.inf, False))

    @cached_property
    def upper(self) -> tuple[float, bool]:
        bounds = self._bounds("maximum", "exclusiveMaximum")
        return min(bounds, key=lambda bound: (bound[0], not bound[1]), default=(math.inf, False))

    def _bounds(self, inclusive: str, exclusive: str) -> list[tuple[float, bool]]:
        bounds = [(part[inclusive], part.get(exclusive) is True) for part in self.parts if inclusive in part]
        return bounds + [(bound, True) for bound in self.stated(exclusive) if not isinstance(bound, bool)]

    @cached_property
    def step(self) -> Fraction | None:
        """What every allowed number is a multiple of."""
        steps = [Fraction(repr(step)) for step in self.stated("multipleOf") + [1] * (self.kind == "integer")]
        if not steps:
            return None
        return Fraction(math.lcm(*(s.numerator for s in steps)), math.gcd(*(s.denominator for s in steps)))

    def within_bounds(self, number: float) -> bool:
        (low, above), (high, below) = self.lower, self.upper
        return (number > low if above else number >= low) and (number < high if below else number <= high)

    def is_kind(self, value: Json) -> bool:
        kind = kind_of(value)
        if {kind, self.kind} == {"integer", "number"}:
            return kind == "integer" or (isinstance(value, float) and value.is_integer())
        return kind == self.kind

    def fits(self, value: Json) -> bool:
        """A quick look at type, bounds and patterns. It does not look inside arrays and objects."""
        if not self.is_kind(value):
            return False
        if self.kind in ("integer", "number"):
            return (
                isinstance(value, int | float)
                and self.within_bounds(value)
                and all(is_multiple(value, step) for step in self.stated("multipleOf"))
            )
        if self.kind in _SIZE_KEYWORDS and not self.sizes[0] <= len(value) <= self.sizes[1]:
            return False
        return self.kind != "string" or all(
            self.node.model.judge.patterns.search(p, value) for p in self.patterns
        )

    def surely_fits(self, value: Json) -> bool:
        try:
            return self.fits(value)
        except Undecidable:
            return False

    @cached_property
    def required(self) -> list[str]:
        return self.with_dependencies(name for names in self.stated("required") for name in names)

    @cached_property
    def names(self) -> list[str]:
        """Every property that the schema mentions."""
        declared = [name for members in self.stated("properties") for name in members]
        return list(dict.fromkeys(declared + self.required))

    def with_dependencies(self, names: Iterable[str]) -> list[str]:
        found = list(dict.fromkeys(names))
        tables = self.stated("dependentRequired") + self.stated("dependencies")
        seen = set(found)
        for name in found if tables else ():
            for needs in (table.get(name) for table in tables):
                if isinstance(needs, list):
                    found += [needed for needed in needs if needed not in seen]
                    seen.update(needs)
        return found

    def member(self, name: str) -> Node:
        if name not in self._members:
            self._members[name] = self.node.model.node(
                schema for part in self.parts for schema in self._member_schemas(part, name)
            )
        return self._members[name]

    def _member_schemas(self, part: JsonObject, name: str) -> list[Json]:
        schemas = [part["properties"][name]] if name in part.get("properties", ()) else []
        for pattern, schema in part.get("patternProperties", {}).items():
            try:
                schemas += [schema] * self.node.model.judge.patterns.search(pattern, name)
            except Undecidable:
                schemas.append(True)
        return schemas or [part.get("additionalProperties", True)]

    @cached_property
    def prefix_length(self) -> int:
        lists = self.stated("prefixItems") + self.stated("items")
        return max((len(prefix) for prefix in lists if isinstance(prefix, list)), default=0)

    def item(self, index: int) -> Node:
        schemas = []
        for part in self.parts:
            prefix, rest = part.get("prefixItems", []), part.get("items", True)
            if isinstance(rest, list):
                prefix, rest = rest, part.get("additionalItems", True)
            schemas.append(prefix[index] if index < len(prefix) else rest)
        return self.node.model.node(schemas)
