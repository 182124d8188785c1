"""Whether a series of readings climbs. There is no I/O in here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

FEWEST_READINGS = 6
_MOST_LEVELS = 12


@dataclass(frozen=True, slots=True)
class Trend:
    start: float
    end: float
    rise: float
    """From start to end. It is 0 unless all of the last third lies above all of the first, which noise seldom does."""
    late_rise: float
    """What the slope of the second half would add over the whole. A series that levels off has next to none."""


def trend_of(readings: Sequence[float], level: Callable[[Sequence[float]], float] = median) -> Trend | None:
    """For evenly spaced readings, of which each run is reduced to its `level`. None if they are too few."""
    if len(readings) < FEWEST_READINGS:
        return None
    count = min(_MOST_LEVELS, len(readings))
    edges = [len(readings) * place // count for place in range(count + 1)]
    levels = [level(readings[edges[place] : edges[place + 1]]) for place in range(count)]
    start, end, third = _end_level(levels[2::-1]), _end_level(levels[-3:]), count // 3
    if min(levels[-third:]) <= max(levels[:third]):
        return Trend(start, end, 0.0, 0.0)
    # From the middle to the end, not the median slope: memory climbs in steps.
    middle = count // 2
    late_rise = (end - median(levels[middle - 1 : middle + 2])) * (count - 1) / (count - 1 - middle)
    return Trend(start, end, max(0.0, end - start), max(0.0, late_rise))


def _end_level(levels: Sequence[float]) -> float:
    """The last of three, unless it is a spike that the two before it do not lead up to. This is Tukey's rule."""
    third_last, second_last, last = levels
    return median((last, second_last, 3 * second_last - 2 * third_last))
