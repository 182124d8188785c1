"""Edits for numbers: each stated bound with its neighbours, and the sizes at which arithmetic breaks."""

import math
from collections.abc import Iterator
from fractions import Fraction

from farm.jsontext import HugeNumber, Json
from farm.meaning import roles
from farm.schema.edits.edit import Category, Edit, Rank, constant
from farm.schema.scalars import as_number
from farm.schema.shapes import Shape
from farm.schema.sites import Site

_NUMBERS: tuple[tuple[Rank, str, Json], ...] = (
    (Rank.FIRST, "zero", 0),
    (Rank.FIRST, "minus-one", -1),
    (Rank.FIRST, "2^63-1", 2**63 - 1),
    (Rank.HIGH, "one", 1),
    (Rank.HIGH, "1e308", 1e308),
    (Rank.HIGH, "2^31", 2**31),
    (Rank.HIGH, "10^8", 10**8),
    (Rank.HIGH, "thousand", 1000),
    (Rank.HIGH, "half", 0.5),
    (Rank.MIDDLE, "2^63", 2**63),
    (Rank.MIDDLE, "5000-digits", HugeNumber("1" + "0" * 4999)),
    (Rank.MIDDLE, "400-digits", 10**399),
    (Rank.MIDDLE, "whole-float", 1.0),
    (Rank.MIDDLE, "minus-zero", -0.0),
    (Rank.MIDDLE, "-2^63-1", -(2**63) - 1),
    (Rank.MIDDLE, "2^53-1", 2**53 - 1),
    (Rank.MIDDLE, "tiny", 5e-324),
    (Rank.MIDDLE, "hundred", 100),
    (Rank.MIDDLE, "minus-thousand", -1000),
    (Rank.LOW, "1e400", HugeNumber("1e400")),
    (Rank.LOW, "-1e308", -1e308),
    (Rank.LOW, "minus-half", -0.5),
    (Rank.LOW, "256", 2**8),
    (Rank.LOW, "65536", 2**16),
    (Rank.LOW, "2^31-1", 2**31 - 1),
    (Rank.LOW, "-2^31-1", -(2**31) - 1),
    (Rank.LOW, "2^32", 2**32),
    (Rank.LOW, "2^53+1", 2**53 + 1),
    (Rank.LOW, "2^64", 2**64),
)
_SMALL_RANGE = 32


def numbers(site: Site) -> Iterator[Edit]:
    shape = site.shape
    if shape.kind not in ("integer", "number") or shape.choices is not None:
        return
    signals_others = roles.is_process_id(site.name)  # To kill(), 0 and -1 mean many processes.
    seen = set()
    for rank, name, value in (*_near_bounds(shape), *_NUMBERS, *_whole_range(shape)):
        if (written := repr(value)) not in seen:
            seen.add(written)
            fits = shape.upper[0] == math.inf if isinstance(value, HugeNumber) else shape.fits(value)
            rank = rank if fits or "minimum" in name or "maximum" in name else Rank.LOW
            yield constant(rank, Category.BOUNDARY, name, value, fits, signals_others)


def _near_bounds(shape: Shape) -> Iterator[tuple[Rank, str, float]]:
    for name, (bound, exclusive), inward in (("minimum", shape.lower, 1), ("maximum", shape.upper, -1)):
        if math.isinf(bound):
            continue
        if shape.step is None:
            edge = math.nextafter(bound, inward * math.inf) if exclusive else bound
            inside, outside = edge + inward, bound if exclusive else bound - inward
        else:
            count = inward * math.ceil(inward * Fraction(repr(bound)) / shape.step)
            count += inward * (not shape.within_bounds(as_number(count * shape.step)))
            edge, inside, outside = (as_number((count + n * inward) * shape.step) for n in (0, 1, -1))
        if abs(edge) != math.inf:
            yield Rank.FIRST, name, edge
            yield Rank.MIDDLE, f"inside-{name}", inside
        yield Rank.HIGH, f"past-{name}", outside


def _whole_range(shape: Shape) -> Iterator[tuple[Rank, str, float]]:
    """A short range of integers is an enum in all but name."""
    low, high = shape.lower[0], shape.upper[0]
    if shape.kind == "integer" and low > -math.inf and high <= low + _SMALL_RANGE:
        yield from ((Rank.MIDDLE, f"={n}", n) for n in range(math.ceil(low), math.floor(high) + 1))
