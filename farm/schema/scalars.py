"""Candidate strings and numbers for a shape. The caller keeps the first that fits."""

import math
from collections.abc import Iterator
from fractions import Fraction
from random import Random

from farm.meaning.formats import FORMATS
from farm.meaning.samples import WORDS
from farm.schema import patterns
from farm.schema.shapes import Shape

_PATTERN_TRIES = 60


def strings(shape: Shape, rng: Random, plain: bool) -> Iterator[str]:
    least, most = shape.sizes
    word = WORDS[0] if plain else rng.choice(WORDS)
    if shape.format in FORMATS and least:
        yield FORMATS[shape.format].ordinary[0].replace("example.", "a" * min(least, 63) + ".example.")
    yield resized(word, shape)
    for attempt in range(_PATTERN_TRIES if shape.patterns else 0):
        pattern = shape.patterns[attempt % len(shape.patterns)]
        stretch = rng.choice((3, 3, 0, least, rng.randint(0, int(min(most, least + 12)))))
        # Look-aheads tend to ask for one character of each class.
        text = patterns.sample(pattern, rng, stretch, "aA1!@" if attempt % 5 == 4 else "")
        yield text
        if len(text) < least:
            yield patterns.sample(pattern, rng, stretch + least - len(text))
            yield text.ljust(least, "a")
            yield text.rjust(least, "a")
        if len(shape.patterns) > 1:
            yield "".join(patterns.sample(other, rng) for other in rng.sample(shape.patterns, 2))


def resized(text: str, shape: Shape) -> str:
    """The text, cut or padded to the shape's length limits."""
    least, most = shape.sizes
    return text[: int(min(most, len(text)))].ljust(least, "a")


def numbers(shape: Shape, rng: Random, plain: bool) -> Iterator[float]:
    """Small and positive if the bounds allow, otherwise near the bound that is nearest to that."""
    wanted = 2 if plain else rng.randint(1, 9)
    if not plain and shape.kind == "number" and rng.random() < 0.25:
        yield wanted + 0.5
    yield wanted
    low, high = shape.lower[0], shape.upper[0]
    if shape.step is None and -math.inf < low < high < math.inf and high - low <= 2:
        start = max(low, 0) if high > 0 else low
        yield start + (high - start) * (0.5 if plain else rng.choice((0.25, 0.5, 0.75)))
    step = shape.step or Fraction(1)
    nearest = round(Fraction(min(max(wanted, low), high)) / step) or 1
    offsets = [0] if plain else [rng.randint(-4, 4), rng.randint(0, 40), 0]
    spread = [
        nearest + offset for offset in (*offsets, *(n * sign for n in range(1, 30) for sign in (1, -1)))
    ]
    for multiple in sorted(spread, key=lambda multiple: multiple <= 0):
        yield as_number(multiple * step)
    yield from (bound for bound in (low / 2 + high / 2, low, high) if math.isfinite(bound))


def as_number(exact: Fraction) -> float:
    return int(exact) if exact.denominator == 1 or abs(exact) > 2**53 else float(exact)
