"""Proves that nothing satisfies a schema. Where in doubt, it proves nothing."""

import math
from fractions import Fraction

from farm.jsontext import Json
from farm.schema.shapes import Model, Node, Shape
from farm.schema.values import Path, brief, pointer

_MAX_STEPS = 5_000
_MAX_DEPTH = 40
_FINITE_KINDS: dict[str, list[Json]] = {"null": [None], "boolean": [False, True]}


def why_empty(model: Model) -> str | None:
    """The reason that no value is valid, or None if that is not proven."""
    if model.document.has_dynamic_references:
        return None
    reason = _Prover().node(model.root, (), ())
    return reason and brief(reason)


class _Prover:
    def __init__(self) -> None:
        self._steps = _MAX_STEPS

    def node(self, node: Node, path: Path, enclosing: tuple[Node, ...]) -> str | None:
        if node in enclosing:  # The smallest valid value would have to hold a smaller one.
            return f"{pointer(path)} must contain itself without end"
        self._steps -= 1 + len(node.shapes)
        if node.truncated or self._steps < 0 or len(path) > _MAX_DEPTH:
            return None
        reasons = []
        for shape in node.shapes:
            reasons.append(self._shape(shape, path, (*enclosing, node)))
            if reasons[-1] is None:
                return None
        return reasons[0] if reasons else f"no value is allowed at {pointer(path)}"

    def _shape(self, shape: Shape, path: Path, enclosing: tuple[Node, ...]) -> str | None:
        choices = _FINITE_KINDS.get(shape.kind, shape.choices)
        if choices is not None:
            self._steps -= len(choices)
            # Draft 4 tells 1 from 1.0 in `type` but not in `enum`, so both spellings must fail.
            whole = [v for v in choices if type(v) in (int, float) and v == int(v) and abs(v) < 1e308]
            spellings = [*choices, *map(int, whole), *map(float, whole)]
            if self._steps >= 0 and all(shape.node.accepts(value) is False for value in spellings):
                return f"every value listed for {pointer(path)} breaks another rule"
            return None
        if shape.kind in ("integer", "number"):
            return f"no number is within the bounds of {pointer(path)}" if _no_number(shape) else None
        least, most = shape.sizes
        if max(least, len(shape.required) if shape.kind == "object" else 0) > most:
            return f"the least size of {pointer(path)} is above the greatest"
        needed: list[tuple[str | int, Node]] = []
        if shape.kind == "object":
            needed = [(name, shape.member(name)) for name in shape.required]
        elif shape.kind == "array":
            needed = [(index, shape.item(index)) for index in range(min(least, shape.prefix_length + 1))]
        return next(filter(None, (self.node(node, (*path, step), enclosing) for step, node in needed)), None)


def _no_number(shape: Shape) -> bool:
    (low, above), (high, below) = shape.lower, shape.upper
    if low >= high:
        return low > high or above or below
    steps = shape.stated("multipleOf")
    if shape.step is None or math.inf in (-low, high) or any(isinstance(step, float) for step in steps):
        return False  # Validators round fractional steps in different ways.
    first = math.ceil(Fraction(low) / shape.step) * int(shape.step)
    return not shape.within_bounds(first) and not shape.within_bounds(first + int(shape.step))
