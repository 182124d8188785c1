"""A tool's schema: makes valid values for it, and judges any value against it."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from random import Random

from farm.jsontext import Json
from farm.schema.emptiness import why_empty
from farm.schema.errors import SchemaError, Unsatisfiable
from farm.schema.generator import DeadEnd, Generator
from farm.schema.quick import surely_valid
from farm.schema.repair import repaired
from farm.schema.shapes import Model
from farm.schema.validation import Verdict, Violation
from farm.schema.values import identity, pointer

MAX_VIOLATIONS = 100
_ATTEMPTS = 4


class Schema:
    """A JSON Schema: 2020-12, unless `$schema` names draft 4, 6, 7 or 2019-09.

    Raises SchemaError if `raw` breaks its metaschema, has a `$ref` that is dangling, remote or circular,
    holds over 100,000 values, is nested over 100 deep, or applies over 10,000 subschemas to one value.
    Nothing is ever fetched. Use an instance from one thread at a time.
    """

    def __init__(self, raw: Json) -> None:
        self.raw = raw
        self.model = Model(raw)  # For this package only.

    def example(self, seed: int, index: int = 0) -> Json:
        """A valid value that depends only on the schema, `seed` and `index`.

        Index 0 holds the required fields with their likeliest values; later ones vary. Raises
        Unsatisfiable if it is proven that no value is valid, and SchemaError if none was found.
        """
        reason = ""
        for attempt in range(_ATTEMPTS):
            plain = attempt == (0 if index == 0 else _ATTEMPTS - 1)
            try:
                value = Generator(Random(f"{seed}/{index}/{attempt}"), plain).value(self.model.root)
            except SchemaError as error:
                reason = reason or str(error)
                if plain and not isinstance(error, DeadEnd):
                    break
                continue
            verdict = self.model.judge.verdict(value, self.model.document.root)
            if verdict.valid:
                return value
            broken = (f"{pointer(found.path)}: {found.message}" for found in verdict.violations)
            reason = reason or verdict.undecided or next(broken)
        if proof := why_empty(self.model):
            raise Unsatisfiable(f"nothing satisfies the schema: {proof}")
        raise SchemaError(f"can't make a valid value: {reason}")

    def examples(self, seed: int, count: int) -> list[Json]:
        """The distinct values among the first `count` examples. Raises as `example(seed, 0)` does."""
        found: dict[object, Json] = {}
        for index in range(count):
            try:
                value = self.example(seed, index)
            except SchemaError:
                if index == 0:
                    raise
            else:
                found.setdefault(identity(value), value)
        return list(found.values())

    def is_valid(self, value: Json) -> bool | None:
        """True or False where that is certain, and None where it can't be judged (see `verdict`).

        `format` is an annotation, as the specification has it, and never makes a value invalid.
        """
        return self.model.judge.verdict(value, self.model.document.root).valid

    def violations(self, value: Json) -> list[Violation]:
        """Up to 100 certain violations. Empty for a valid value, and for one that can't be judged."""
        return [] if self._surely_valid(value) else list(self.verdict(value).violations)

    @cached_property
    def _surely_valid(self) -> Callable[[Json], bool]:
        return surely_valid(self.model.document)

    def verdict(self, value: Json) -> Verdict:
        """The violations, and the reason if judging stopped early.

        It stops at a pattern that can't be compiled or is too slow, at a value nested over 256 deep or with
        over 20,000 digits, and at a `multipleOf` whose answer depends on rounding.
        """
        return self.model.judge.verdict(value, self.model.document.root, MAX_VIOLATIONS)


def best_effort_schema(given: Schema | Json, seed: int) -> Schema:
    """The given schema if examples can be made for it, otherwise the nearest one for which they can."""
    raw = given.raw if isinstance(given, Schema) else given
    readings: tuple[Callable[[], Schema], ...] = (
        lambda: given if isinstance(given, Schema) else Schema(raw),
        lambda: Schema(repaired(raw, with_rules=True)),
        lambda: Schema(repaired(raw, with_rules=False)),
    )
    for reading in readings:
        with suppress(SchemaError):
            schema = reading()
            schema.example(seed)
            return schema
    return Schema({"type": "object"})


def best_effort_example(raw: Json, seed: int, index: int = 0) -> Json:
    """A valid example if there is one, otherwise a guess at what the schema means. Never raises."""
    schema = best_effort_schema(raw, seed)
    try:
        return schema.example(seed, index)
    except SchemaError:
        return {}
