"""When each call of an open loop is due, and whose it is. There is no clock in here."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

NANOS = 1_000_000_000
_POISSON_BLOCK = 1024
_ROUNDING = 1e-6
_MASK = 2**64 - 1


@dataclass(frozen=True, slots=True)
class Shard:
    """Worker `index` of `of` takes numbers index, index + of, index + 2 of, …"""

    index: int
    of: int

    def share(self, total: int) -> int:
        return (total - self.index + self.of - 1) // self.of

    def before(self, total: int) -> int:
        """The shares of all the workers before this one."""
        return self.index * (total // self.of) + min(self.index, total % self.of)


@dataclass(frozen=True, slots=True)
class Stage:
    """`rate` calls a second for `secs`, or a straight ramp from `rate` to `to`."""

    secs: float
    rate: float
    to: float | None = None

    @property
    def final_rate(self) -> float:
        return self.rate if self.to is None else self.to

    def calls_within(self, secs: float) -> float:
        return secs * (self.rate + (self.final_rate - self.rate) * secs / self.secs / 2)

    def secs_until(self, calls: float) -> float:
        if self.to is None or not calls:
            return calls and calls / self.rate
        # The quadratic's root, in the form that stays accurate on a gentle slope.
        slope = (self.to - self.rate) / self.secs
        return 2 * calls / (self.rate + math.sqrt(max(0.0, self.rate**2 + 2 * slope * calls)))


@dataclass(frozen=True)
class Schedule:
    """Call i's time is a function of i alone, so that any number of workers offer the same calls."""

    stages: tuple[Stage, ...]
    poisson_seed: int | None = None

    @cached_property
    def _starts(self) -> list[float]:
        return [0.0, *accumulate(stage.secs for stage in self.stages)]

    @cached_property
    def _calls_before(self) -> list[float]:
        return [0.0, *accumulate(stage.calls_within(stage.secs) for stage in self.stages)]

    @property
    def secs(self) -> float:
        return self._starts[-1]

    @property
    def calls(self) -> int:
        return math.ceil(self._calls_before[-1] - _ROUNDING)

    def calls_due_by(self, secs: float) -> int:
        """The calls numbered below this are all due by then."""
        if secs >= self.secs:
            return self.calls
        place = bisect_right(self._starts, max(0.0, secs)) - 1
        calls = int(
            self._calls_before[place] + self.stages[place].calls_within(max(0.0, secs) - self._starts[place])
        )
        return calls if self.poisson_seed is None else calls - calls % _POISSON_BLOCK

    def times(self, shard: Shard, origin: int = 0, first: int = 0) -> Iterator[int]:
        """In order, the nanoseconds from `origin` at which the shard's calls numbered `first` and up are due."""
        numbers = range(first + (shard.index - first) % shard.of, self.calls, shard.of)
        positions = iter(numbers) if self.poisson_seed is None else self._scatter(numbers, self.poisson_seed)
        stages = zip(self.stages, self._starts, self._calls_before, self._calls_before[1:], strict=False)
        until = -math.inf
        for position in positions:
            while position >= until:
                stage, start, before, until = next(stages)
                begins, gap = origin + int(start * NANOS), NANOS / (stage.rate or 1)
            if stage.to is None:
                yield begins + int((position - before) * gap)
            else:
                yield begins + int(stage.secs_until(position - before) * NANOS)

    def _scatter(self, numbers: range, seed: int) -> Iterator[float]:
        """Throws each block's calls over the block at random: a Poisson process, given its count."""
        while numbers:
            low = numbers[0] - numbers[0] % _POISSON_BLOCK
            width = min(_POISSON_BLOCK, self._calls_before[-1] - low)
            block = range(numbers[0], min(low + _POISSON_BLOCK, numbers.stop), numbers.step)
            yield from sorted(low + width * _uniform(seed, number) for number in block)
            numbers = numbers[len(block) :]


def _uniform(seed: int, number: int) -> float:
    """SplitMix64's mixing: any worker can draw any call's number, at a tenth of the cost of seeding."""
    mixed = (seed + (number + 1) * 0x9E3779B97F4A7C15) & _MASK
    mixed = ((mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9) & _MASK
    mixed = ((mixed ^ mixed >> 27) * 0x94D049BB133111EB) & _MASK
    return (mixed >> 34) / 2**30
