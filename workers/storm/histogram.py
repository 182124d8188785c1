"""An HDR histogram that holds only the buckets that were hit, so that its cost follows the calls made."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate, compress

# HdrHistogram's layout for three significant digits: a bucket is a value's first 11 bits.
_SIGNIFICANT_BITS = 11
EXACT_BELOW = 1 << _SIGNIFICANT_BITS
_PER_DOUBLING = EXACT_BELOW // 2
_HIGHEST_MICROS = 3_600_000_000
_DENSE_FROM = 1024


class Histogram:
    """Microseconds, unless it is named otherwise. Below `EXACT_BELOW`, `counts[value] += 1` is a whole `record`."""

    __slots__ = ("_dense", "_highest", "_sum_of_rounded", "counts")

    def __init__(self) -> None:
        self.counts: defaultdict[int, int] = defaultdict(int)
        """By each bucket's number. Empty only if the histogram is; `buckets` has the whole of it."""
        self._dense: list[int] = []
        """More counts, where many buckets are hit. Merging into a large dictionary misses the cache."""
        self._sum_of_rounded = 0
        self._highest = 0

    def __getstate__(self) -> tuple[dict[int, int], int, int]:
        # A plain dict unpickles much faster.
        return dict(self.buckets()), self._sum_of_rounded, self._highest

    def __setstate__(self, state: tuple[dict[int, int], int, int]) -> None:
        counts, self._sum_of_rounded, self._highest = state
        self.counts, self._dense = defaultdict(int, counts), []

    def buckets(self) -> defaultdict[int, int]:
        if self._dense:
            dense, self._dense = self._dense, []
            for bucket in compress(range(len(dense)), dense):
                self.counts[bucket] += dense[bucket]
        return self.counts

    def record(self, micros: int) -> None:
        if micros >= EXACT_BELOW:
            if micros > self._highest:
                self._highest = micros
            self._sum_of_rounded += micros
            shift = micros.bit_length() - _SIGNIFICANT_BITS  # `_bucket_of`, without the call.
            micros = shift * _PER_DOUBLING + (micros >> shift)
        self.counts[micros] += 1

    def add(self, other: "Histogram") -> None:
        theirs = other.buckets()
        self._sum_of_rounded += other._sum_of_rounded
        self._highest = max(self._highest, other._highest)
        counts: defaultdict[int, int] | list[int] = self.counts
        if not counts:
            self.counts.update(theirs)
            return
        if len(counts) >= _DENSE_FROM:
            counts = self._dense
            counts += [0] * (_bucket_of(max(self._highest, EXACT_BELOW)) + 1 - len(counts))
        for bucket, count in theirs.items():
            counts[bucket] += count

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
        theirs = part.buckets()
        for bucket, count in self.buckets().items():
            if left := count - theirs.get(bucket, 0):
                rest.counts[bucket] = left
        return rest

    @property
    def count(self) -> int:
        return sum(self.counts.values()) + sum(self._dense)

    @property
    def max(self) -> int | None:
        return self._highest or max(self.buckets(), default=None)

    @property
    def mean(self) -> float | None:
        exact = sum(micros * count for micros, count in self.buckets().items() if micros < EXACT_BELOW)
        return (exact + self._sum_of_rounded) / self.count if self.counts else None

    def count_from(self, micros: int) -> int:
        """Those in the buckets that hold nothing lower."""
        below = _bucket_of(micros - 1)
        return sum(count for bucket, count in self.buckets().items() if bucket > below)

    def percentiles(self, wanted: Sequence[float], unanswered: int = 0) -> list[int | None]:
        """By nearest rank, at the top of the bucket, so that rounding never flatters.

        `unanswered` calls rank above every value. A percentile among them, or of nothing, is None.
        """
        buckets = sorted(self.buckets())
        reached = list(accumulate(map(self.counts.__getitem__, buckets)))
        total = (reached[-1] if reached else 0) + unanswered
        places = (bisect_left(reached, math.ceil(Fraction(str(percent)) * total / 100)) for percent in wanted)
        return [self._top_of(buckets[place]) if place < len(buckets) else None for place in places]

    def encode(self) -> str:
        """HdrHistogram's compressed base64, which its libraries in any language can read."""
        from hdrh.histogram import HdrHistogram

        highest = max(_HIGHEST_MICROS, 2 * self._highest)  # hdrh drops a value out of range in silence.
        full = HdrHistogram(1, highest, 3)
        for bucket, count in self.buckets().items():
            full.record_value(_lowest_in(bucket), count)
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
                micros = full.get_value_from_index(index)
                histogram.counts[_bucket_of(micros)] += count
                histogram._sum_of_rounded += micros * count if micros >= EXACT_BELOW else 0
        histogram._highest = full.get_max_value() if full.get_max_value() >= EXACT_BELOW else 0
        return histogram

    def _top_of(self, bucket: int) -> int:
        if bucket < EXACT_BELOW:
            return bucket
        return min(_lowest_in(bucket + 1) - 1, self._highest)


def _bucket_of(micros: int) -> int:
    shift = max(0, micros.bit_length() - _SIGNIFICANT_BITS)
    return shift * _PER_DOUBLING + (micros >> shift)


def _lowest_in(bucket: int) -> int:
    shift = max(0, bucket // _PER_DOUBLING - 1)
    return (bucket - shift * _PER_DOUBLING) << shift
