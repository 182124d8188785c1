"""An HDR histogram that holds only the buckets that were hit, so that its cost follows the calls made."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate

# HdrHistogram's layout for three significant digits: a bucket is a value's first 11 bits.
_SIGNIFICANT_BITS = 11
EXACT_BELOW = 1 << _SIGNIFICANT_BITS
_HIGHEST_MICROS = 3_600_000_000


class Histogram:
    """Microseconds. Below `EXACT_BELOW`, `counts[value] += 1` is all that `record` does."""

    __slots__ = ("_highest", "_rounded_away", "counts")

    def __init__(self) -> None:
        self.counts: defaultdict[int, int] = defaultdict(int)
        """By each bucket's lowest value."""
        self._rounded_away = 0
        self._highest = 0

    def __getstate__(self) -> tuple[dict[int, int], int, int]:
        return dict(self.counts), self._rounded_away, self._highest  # A plain dict unpickles much faster.

    def __setstate__(self, state: tuple[dict[int, int], int, int]) -> None:
        counts, self._rounded_away, self._highest = state
        self.counts = defaultdict(int, counts)

    def record(self, micros: int) -> None:
        if micros >= EXACT_BELOW:
            if micros > self._highest:
                self._highest = micros
            shift = micros.bit_length() - _SIGNIFICANT_BITS
            bucket = micros >> shift << shift
            self._rounded_away += micros - bucket
            micros = bucket
        self.counts[micros] += 1

    def add(self, other: "Histogram") -> None:
        counts = self.counts
        if counts:
            for bucket, count in other.counts.items():
                counts[bucket] += count
        else:
            counts.update(other.counts)
        self._rounded_away += other._rounded_away
        self._highest = max(self._highest, other._highest)

    def take(self) -> "Histogram":
        """Moves what it holds into a new histogram, in constant time."""
        taken = Histogram()
        for name in self.__slots__:
            empty = getattr(taken, name)
            setattr(taken, name, getattr(self, name))
            setattr(self, name, empty)
        return taken

    def without(self, part: "Histogram") -> "Histogram":
        """For percentiles only: the mean and the maximum do not follow."""
        rest = Histogram()
        rest._highest = self._highest
        for bucket, count in self.counts.items():
            if left := count - part.counts.get(bucket, 0):
                rest.counts[bucket] = left
        return rest

    @property
    def count(self) -> int:
        return sum(self.counts.values())

    @property
    def max(self) -> int | None:
        return self._highest or max(self.counts, default=None)

    @property
    def mean(self) -> float | None:
        total = sum(bucket * count for bucket, count in self.counts.items()) + self._rounded_away
        return total / self.count if self.counts else None

    def count_from(self, micros: int) -> int:
        return sum(count for bucket, count in self.counts.items() if bucket >= micros)

    def percentiles(self, wanted: Sequence[float], unanswered: int = 0) -> list[int | None]:
        """By nearest rank, at the top of the bucket, so that rounding never flatters.

        `unanswered` calls rank above every value. A percentile among them, or of nothing, is None.
        """
        buckets = sorted(self.counts)
        reached = list(accumulate(map(self.counts.__getitem__, buckets)))
        total = (reached[-1] if reached else 0) + unanswered
        places = (bisect_left(reached, math.ceil(Fraction(str(percent)) * total / 100)) for percent in wanted)
        return [self._top_of(buckets[place]) if place < len(buckets) else None for place in places]

    def encode(self) -> str:
        """HdrHistogram's compressed base64, which its libraries in any language can read."""
        from hdrh.histogram import HdrHistogram

        highest = max(_HIGHEST_MICROS, 2 * self._highest)  # hdrh drops a value out of range in silence.
        full = HdrHistogram(1, highest, 3)
        for bucket, count in self.counts.items():
            full.record_value(bucket, count)
        return str(full.encode().decode())

    @classmethod
    def decode(cls, text: str) -> "Histogram":
        """Raises ValueError. The mean and the maximum come back only as near as their buckets."""
        from hdrh.histogram import HdrHistogram

        try:
            full = HdrHistogram.decode(text)
        except Exception as error:  # hdrh has a class for each way, and no base for them.
            raise ValueError(f"not an HDR histogram ({type(error).__name__})") from None
        histogram = cls()
        for index, count in enumerate(full.counts[:]):
            if count:
                histogram.counts[full.get_value_from_index(index)] = count
        histogram._highest = full.get_max_value() if full.get_max_value() >= EXACT_BELOW else 0
        return histogram

    def _top_of(self, bucket: int) -> int:
        if bucket < EXACT_BELOW:
            return bucket
        return min(bucket + (1 << (bucket.bit_length() - _SIGNIFICANT_BITS)) - 1, self._highest)
