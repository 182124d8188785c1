"""How a server's processes grew while one thing was done again and again. No I/O.

Heaps that warm up, caches and lazy collectors grow too, so growth counts only if it is steady to the end, and more
than the server's runtime keeps of its own accord.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from workers.fuzz.cases.steps import Step

FEWEST_REPEATS = 15
LEAST_BYTES_EACH = 1024

# Python frees at once. V8 was seen to pile up 95 MiB of garbage, 30 MiB of it in one straight line.
_EAGER_ALLOWANCE, _LAZY_ALLOWANCE = 3 << 19, 128 << 20
_GROSS_BYTES_EACH, _GROSS_BYTES = 200 << 10, 16 << 20
_MANY_REPEATS = 100
_CHILDREN_EACH = 0.5
_WINDOWS = 4
_MOST_SLOWING = 3


@dataclass(frozen=True, slots=True)
class Footprint:
    repeats: int
    """Sessions or calls so far."""
    memory_bytes: int
    children: int


@dataclass(frozen=True, slots=True)
class Growth:
    step: Step
    revision: str
    footprints: Sequence[Footprint] = ()
    """Empty where there is no process to measure."""
    collects_lazily: bool = True
    keeps_sessions: bool = False
    """It refused to delete them, so it may hold each for a while."""
    may_be_a_cache: bool = False
    """It grew only with new arguments, and got too few of them to fill a large cache."""

    @property
    def repeats(self) -> int:
        return self.footprints[-1].repeats if self.footprints else 0

    @property
    def grown_bytes(self) -> int:
        return self.footprints[-1].memory_bytes - min(each.memory_bytes for each in self.footprints)

    @property
    def allowance(self) -> int:
        return (
            max(_LAZY_ALLOWANCE, self.footprints[0].memory_bytes // 2)
            if self.collects_lazily
            else _EAGER_ALLOWANCE
        )

    @property
    def recent_bytes_each(self) -> float:
        """Over the later half."""
        recent = self._slopes(lambda each: each.memory_bytes)[1:]
        return sum(recent) / len(recent) if recent else 0

    @property
    def leaks_children(self) -> bool:
        return min(self._slopes(lambda each: each.children), default=0) >= _CHILDREN_EACH

    @property
    def is_gross(self) -> bool:
        # A call with a long text leaves that much garbage in a lazy heap.
        has_garbage = self.collects_lazily and bool(self.step.pad)
        return self.recent_bytes_each >= _GROSS_BYTES_EACH and not has_garbage

    @property
    def leaked_bytes_each(self) -> float | None:
        slopes = self._slopes(lambda each: each.memory_bytes)
        if not slopes or min(slopes) < LEAST_BYTES_EACH or _MOST_SLOWING * slopes[-1] < slopes[0]:
            return None
        gross = self.is_gross and min(slopes) >= _GROSS_BYTES_EACH and self.grown_bytes >= _GROSS_BYTES
        lasting = (
            self.repeats > _MANY_REPEATS and self.grown_bytes >= self.allowance and not self.keeps_sessions
        )
        return self.recent_bytes_each if gross or lasting else None

    def _slopes(self, measure: Callable[[Footprint], int]) -> list[float]:
        """For each quarter of the repeats but the first. Whatever was given back later is not counted."""
        if self.repeats < FEWEST_REPEATS:
            return []
        points = []
        for quarter in range(1, _WINDOWS + 1):
            repeats = min(
                (each.repeats for each in self.footprints),
                key=lambda n: abs(n - self.repeats * quarter / _WINDOWS),
            )
            points.append(
                (repeats, min(measure(each) for each in self.footprints if each.repeats >= repeats))
            )
        return [(high - low) / max(1, now - then) for (then, low), (now, high) in pairwise(points)]
