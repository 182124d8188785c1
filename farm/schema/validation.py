"""jsonschema as the judge, with the keywords replaced that a hostile schema or value could stall."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import islice
from typing import Any

import jsonschema
import referencing
from jsonschema import ValidationError

from farm.jsontext import HugeNumber, Json, JsonObject
from farm.schema.document import REFERENCES, Document
from farm.schema.errors import Undecidable
from farm.schema.patterns import Patterns
from farm.schema.values import Path, brief, identity

MAX_VALUE_DEPTH = 256
MAX_DIGITS = 20_000
_BASE_STEPS = 20_000
_STEPS_PER_VALUE = 100
_FRAMES_PER_THREAD = 300


@dataclass(frozen=True, slots=True)
class Violation:
    """One way in which a value breaks a schema. `message` is one short, printable line."""

    path: Path
    keyword: str
    message: str


@dataclass(frozen=True, slots=True)
class Verdict:
    """The violations that are certain, and why judging stopped early if it did."""

    violations: tuple[Violation, ...]
    undecided: str | None = None

    @property
    def valid(self) -> bool | None:
        if self.violations:
            return False
        return None if self.undecided else True


class Judge:
    def __init__(self, document: Document) -> None:
        self.patterns = Patterns()
        self._document = document
        self._steps = 0
        self._validator = _guarded(document.dialect)(document.root, registry=referencing.Registry())

    def verdict(self, value: Json, subschema: Json, limit: int = 1) -> Verdict:
        """Judges by the root or one of its subschemas, stopping at `limit` violations."""
        found = []
        token = _JUDGE.set(self)
        try:
            self._steps = _BASE_STEPS
            for error in islice(self._errors(self._prepared(value, 0), subschema), limit):
                keyword = str(error.validator or "false")
                found.append(Violation(tuple(error.absolute_path), keyword, brief(error.message)))
        except Undecidable as reason:
            return Verdict(tuple(found), str(reason))
        except RecursionError:
            return Verdict(tuple(found), "the value or schema is nested too deeply")
        except TypeError as error:  # jsonschema trips over some sound schemas, such as `items: true`.
            return Verdict(tuple(found), brief(f"jsonschema failed: {error}"))
        finally:
            _JUDGE.reset(token)
        return Verdict(tuple(found))

    def _errors(self, value: Json, subschema: Json) -> Iterator[ValidationError]:
        resolver = self._document.resolvers.get(id(subschema))
        return self._validator.descend(value, subschema, resolver=resolver)  # type: ignore[no-any-return]

    def _holds(self, value: Json, subschema: Json) -> bool:
        return next(self._errors(value, subschema), None) is None

    def _prepared(self, value: Json, depth: int) -> Json:
        self._steps += _STEPS_PER_VALUE
        if depth > MAX_VALUE_DEPTH:
            raise Undecidable(f"the value is nested over {MAX_VALUE_DEPTH} deep")
        if isinstance(value, dict):
            return {key: self._prepared(member, depth + 1) for key, member in value.items()}
        if isinstance(value, list):
            return [self._prepared(member, depth + 1) for member in value]
        return _exact(value) if isinstance(value, HugeNumber) else value

    def _follow(self, keyword: Any, *arguments: Any) -> Any:
        self._steps -= 1
        if self._steps < 0:
            raise Undecidable("the schema's references take too many steps to follow")
        try:
            sys._getframe(_FRAMES_PER_THREAD)
        except ValueError:
            return keyword(*arguments)
        # A new thread has an empty stack, which spares us raising the process's recursion limit.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(copy_context().run, lambda: list(keyword(*arguments))).result()

    def _pattern(self, _: Any, pattern: str, value: Json, schema: Json) -> Iterator[ValidationError]:
        if isinstance(value, str) and not self.patterns.search(pattern, value):
            yield ValidationError(f"{value[:80]!r} does not match {pattern!r}")

    def _pattern_properties(
        self, validator: Any, members: JsonObject, value: Json, schema: Json
    ) -> Iterator[ValidationError]:
        for key in value if isinstance(value, dict) else ():
            for pattern, member in members.items():
                if self.patterns.search(pattern, key):
                    yield from validator.descend(value[key], member, path=key)

    def _declares(self, schema: JsonObject, key: str) -> bool:
        return key in schema.get("properties", ()) or any(
            self.patterns.search(pattern, key) for pattern in schema.get("patternProperties", ())
        )

    def _additional_properties(
        self, validator: Any, rest: Json, value: Json, schema: JsonObject
    ) -> Iterator[ValidationError]:
        if isinstance(value, dict):
            yield from _check_rest(
                validator, rest, value, [k for k in value if not self._declares(schema, k)]
            )

    def _unevaluated_properties(
        self, validator: Any, rest: Json, value: Json, schema: JsonObject
    ) -> Iterator[ValidationError]:
        if isinstance(value, dict):
            seen = self._evaluated(value, schema, outermost=True)
            yield from _check_rest(validator, rest, value, [key for key in value if key not in seen])

    def _evaluated(self, value: JsonObject, schema: Json, outermost: bool = False) -> set[str]:
        if isinstance(schema, bool):
            return set()
        if "$dynamicRef" in schema or "$recursiveRef" in schema:
            raise Undecidable("unevaluatedProperties depends on a dynamic reference")
        if "additionalProperties" in schema or ("unevaluatedProperties" in schema and not outermost):
            return set(value)
        applied = [self._document.targets.get(id(schema), True), *schema.get("allOf", ())]
        applied += [s for s in (*schema.get("anyOf", ()), *schema.get("oneOf", ())) if self._holds(value, s)]
        applied += [s for key, s in schema.get("dependentSchemas", {}).items() if key in value]
        if "if" in schema:
            taken = ("if", "then") if self._holds(value, schema["if"]) else ("else",)
            applied += [schema.get(keyword, True) for keyword in taken]
        own = {key for key in value if self._declares(schema, key)}
        return own.union(*(self._evaluated(value, inner) for inner in applied))


# A validator class takes milliseconds to make, so all schemas share one, which finds its judge here.
_JUDGE: ContextVar[Judge] = ContextVar("judge")


@cache
def _guarded(dialect: Any) -> Any:
    def judged(method: Any, *leading: Any) -> Any:
        return lambda *arguments: method(_JUDGE.get(), *leading, *arguments)

    ours = {
        **{name: judged(Judge._follow, dialect.VALIDATORS.get(name)) for name in REFERENCES},
        "pattern": judged(Judge._pattern),
        "patternProperties": judged(Judge._pattern_properties),
        "additionalProperties": judged(Judge._additional_properties),
        "unevaluatedProperties": judged(Judge._unevaluated_properties),
        "multipleOf": _multiple_of,
        "uniqueItems": _unique_items,
    }
    keywords = {name: check for name, check in ours.items() if name in dialect.VALIDATORS}
    return jsonschema.validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]


def is_multiple(value: Json, step: float) -> bool | None:
    """None where decimal and floating-point arithmetic disagree, as validators then do (0.3 of 0.1)."""
    exact = (Fraction(repr(value)) if isinstance(value, float) else value) % Fraction(repr(step)) == 0
    try:
        rounded = (value / step).is_integer() if isinstance(step, float) else value % step == 0
    except OverflowError:
        rounded = exact
    return bool(exact) if exact == rounded else None


def _multiple_of(validator: Any, step: float, value: Json, schema: Json) -> Iterator[ValidationError]:
    if validator.is_type(value, "number") and not (multiple := is_multiple(value, step)):
        if multiple is None:
            raise Undecidable(f"whether {value!r} is a multiple of {step} depends on rounding")
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _unique_items(_: Any, unique: bool, value: Json, schema: Json) -> Iterator[ValidationError]:
    if unique and isinstance(value, list) and len(set(map(identity, value))) < len(value):
        yield ValidationError("the array has items that are not unique")


def _check_rest(validator: Any, rest: Json, value: JsonObject, keys: list[str]) -> Iterator[ValidationError]:
    for key in keys:
        if rest is False:
            yield ValidationError(f"the property {key[:80]!r} is not allowed")
        else:
            yield from validator.descend(value[key], rest, path=key)


class _HugeInteger(int):
    def __repr__(self) -> str:
        return "a huge integer"


class _HugeFraction(Fraction):
    def __repr__(self) -> str:
        return "a huge number"


def _exact(number: HugeNumber) -> int | Fraction:
    """The number in a form that jsonschema can compare and print."""
    exponent = number.text.lower().partition("e")[2]
    if len(number.text) > MAX_DIGITS or abs(float(exponent or 0)) > MAX_DIGITS:
        raise Undecidable(f"a number has over {MAX_DIGITS:,} digits")
    exact = _HugeFraction(Decimal(number.text))
    return _HugeInteger(exact.numerator) if exact.denominator == 1 else exact
