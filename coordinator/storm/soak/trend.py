"""Whether a series of readings climbs. There is no I/O in here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import dropwhile, pairwise
from statistics import median

FEWEST_READINGS = 6
_MOST_LEVELS = 12
_COLD = 1.1
_JITTERS = 5
"""A rise must be this many times the usual unevenness from one level to the next."""


@dataclass(frozen=True, slots=True)
class Trend:
    start: float
    end: float
    rise: float
    """From start to end. It is 0 unless the last levels all lie above the earlier ones, which noise seldom does."""
    late_rise: float
    """What the slope of the second half would add over the whole. A series that levels off has next to none."""


def trend_of(readings: Sequence[float], level: Callable[[Sequence[float]], float] = median) -> Trend | None:
    """For evenly spaced readings, of which each run is reduced to its `level`. None if they are too few."""
    if len(readings) < FEWEST_READINGS:
        return None
    levels = levels_of(readings, min(_MOST_LEVELS, len(readings)), level)
    third, quarter, usual = len(levels) // 3, max(2, len(levels) // 4), median(levels[: 2 * len(levels) // 3])
    levels = list(
        dropwhile(lambda each: each > _COLD * usual, levels)
    )  # A cold start would hide a later climb.
    start, end, middle = _end_level(levels[3::-1]), _end_level(levels[-4:]), len(levels) // 2
    if min(levels[-third:]) > max(levels[:third]):
        rise = end - start
    elif min(levels[-quarter:]) > max(levels[:middle]) or levels[-1] > levels[-2] > max(levels[:-2]):
        rise = end - max(levels[:middle])  # Fewer levels show it, so only what is past the noise counts.
    else:
        rise = 0
    steps = [after - before for before, after in pairwise(levels)]
    if rise <= _JITTERS * median(abs(step - median(steps)) for step in steps):
        return Trend(start, end, 0.0, 0.0)
    # From the middle to the end, not the median slope: memory climbs in steps.
    late_rise = (
        (end - median(levels[middle - 1 : middle + 2])) * (len(levels) - 1) / (len(levels) - 1 - middle)
    )
    return Trend(start, end, rise, max(0.0, late_rise))


def levels_of(
    readings: Sequence[float], count: int, level: Callable[[Sequence[float]], float]
) -> list[float]:
    edges = [len(readings) * place // count for place in range(count + 1)]
    return [level(readings[first:last]) for first, last in pairwise(edges)]


def _end_level(levels: Sequence[float]) -> float:
    """The last of four, unless it is a spike that those before it do not lead up to. After Tukey's end rule."""
    first, second, third, last = levels
    return median((last, third, third + 2 * median((0, second - first, third - second))))
