"""Reduces a failing value to the simplest one that still fails."""

import math
import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any

from farm.jsontext import HugeNumber, Json, dumps, loads
from farm.schema.canaries import canaries_in
from farm.schema.sites import ABSENT
from farm.schema.values import Path, at, replaced

_MAX_PIECES = 64
_EXACT_DIGITS = 21  # A longer number is reduced to a power of ten only.
_UP_TO_RESERVED_HOST = re.compile(
    r".*(?:\.invalid|192\.0\.2\.\d+|198\.51\.100\.\d+|2001:db8:[:\w]*\]?)/?", re.S
)


async def shrink(
    value: Json, still_fails: Callable[[Json], Awaitable[bool]], budget: int, *, failing_is_dear: bool = False
) -> Json:
    """The simplest value found for which `still_fails` holds, in at most `budget` calls of it.

    Simpler means fewer values, then shorter strings with more of their characters "a", and numbers nearer
    to zero. Values keep their types, and no candidate is tried twice. Canaries and reserved host names are
    kept whole or dropped whole, since a part of one need not be harmless.

    With `failing_is_dear`, as where each failure costs a restart, it makes more calls of which fewer fail.
    """
    if value is ABSENT:
        return value
    shrinker = _Shrinker(value, still_fails, budget, 8 if failing_is_dear else 2)
    with suppress(_BudgetSpent):
        await shrinker.run()
    return shrinker.best


def _walk(value: Json) -> Iterator[tuple[Path, Json]]:
    pending: deque[tuple[Path, Json]] = deque([((), value)])
    while pending:
        path, item = pending.popleft()
        yield path, item
        pending += (((*path, step), item[step]) for step in _steps(item))


def _steps(value: Json) -> Sequence[str | int]:
    return list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()


def _complexity(value: Json) -> tuple[int, list[tuple[Any, ...]]]:
    """The one ordering that every step must descend, so that shrinking ends."""
    keys: list[tuple[Any, ...]] = []
    for _, item in _walk(value):
        if isinstance(item, str):
            keys.append((3, len(item), len(item) - item.count("a")))
        elif isinstance(item, HugeNumber):
            keys.append((2, len(item.text), item.text))
        elif isinstance(item, int | float):
            fraction_digits = len(repr(abs(item))) if item % 1 else 0
            keys.append((1, fraction_digits, abs(item), isinstance(item, float), item < 0))
        else:
            keys.append((0,))
    return len(keys), keys


class _BudgetSpent(Exception):
    pass


class _Shrinker:
    def __init__(
        self, value: Json, still_fails: Callable[[Json], Awaitable[bool]], budget: int, parts: int
    ) -> None:
        self.best = value
        self._complexity = _complexity(value)
        self._still_fails = still_fails
        self._budget = budget
        self._parts = parts
        self._tried: set[bytes] = set()

    async def run(self) -> None:
        before = None
        while before != self._complexity:
            before = self._complexity
            pending: deque[Path] = deque([()])
            while pending:
                path = pending.popleft()
                await self._simplify(path)
                pending += ((*path, step) for step in _steps(at(self.best, path)))

    async def _try(self, path: Path, new: Json) -> bool:
        candidate = replaced(self.best, path, new)
        digest = blake2b(dumps(candidate), digest_size=16).digest()
        if digest in self._tried:
            return False
        self._tried.add(digest)
        complexity = _complexity(candidate)
        if complexity >= self._complexity:
            return False
        if self._budget <= 0:
            raise _BudgetSpent
        self._budget -= 1
        if not await self._still_fails(candidate):
            return False
        self.best, self._complexity = candidate, complexity
        return True

    async def _bisect(self, path: Path, failing: int, make: Callable[[int], Json], passing: int = -1) -> int:
        """Finds the least n for which `make(n)` fails, given that `failing` does."""
        while failing - passing > 1:
            middle = passing + max(1, (failing - passing) // self._parts)
            if await self._try(path, make(middle)):
                failing = middle
            else:
                passing = middle
        return failing

    async def _simplify(self, path: Path) -> None:
        value = at(self.best, path)
        if isinstance(value, bool):
            await self._try(path, False)
        elif isinstance(value, int | float | HugeNumber):
            await self._number(path, value)
        elif value and not await self._try(path, type(value)()):
            await (self._string(path, value) if isinstance(value, str) else self._container(path))

    async def _container(self, path: Path) -> None:
        value = at(self.best, path)
        deepest = deque(_walk(value), maxlen=1)[0][0]
        chain = [at(value, deepest[:length]) for length in range(len(deepest), -1, -1)]
        alike = [inner for inner in chain if type(inner) is type(value)]
        if len(alike) > 1 and (len(path) < 8 or await self._try(path, alike[-2])):
            await self._bisect(path, len(alike) - 1, alike.__getitem__)
        value = at(self.best, path)
        await self._shorten(path, list(value.items()) if isinstance(value, dict) else value, type(value))

    async def _shorten(self, path: Path, items: Any, build: Callable[[Any], Json]) -> Any:
        """Cuts the end, then the start, then ever smaller pieces between."""
        whole = items
        items = whole[: await self._bisect(path, len(whole), lambda n: build(whole[:n]))]
        if len(items) > 1 and await self._try(path, build(items[1:])):
            rest = items[1:]
            items = rest[-await self._bisect(path, len(rest), lambda n: build(rest[-n:]), 0) :]
        size = len(items) // 2
        while size and len(items) <= size * _MAX_PIECES:
            start = 0
            while start < len(items):
                shorter = items[:start] + items[start + size :]
                if await self._try(path, build(shorter)):
                    items = shorter
                else:
                    start += size
            size //= 2
        return items

    async def _string(self, path: Path, text: str) -> None:
        if canaries := [canary for canary in canaries_in(text) if canary.evidence or canary.only_for_readers]:
            await self._try(path, canaries[0].payload)
            return
        host = _UP_TO_RESERVED_HOST.match(text)
        head = host[0] if host else ""
        text = text[len(head) :]
        if await self._try(path, head + "a" * len(text)):
            text = "a" * len(text)
        text = await self._shorten(path, text, head.__add__)
        size = len(text)
        while size and len(text) <= size * _MAX_PIECES:
            for start in range(0, len(text), size):
                plainer = text[:start] + "a" * len(text[start : start + size]) + text[start + size :]
                if await self._try(path, head + plainer):
                    text = plainer
            size //= 2

    async def _number(self, path: Path, number: float | HugeNumber) -> None:
        if await self._try(path, 0):
            return
        if isinstance(number, HugeNumber):
            sign = "-" * number.text.startswith("-")
            await self._bisect(path, len(number.text), lambda n: loads(f"{sign}1{'0' * n}"))
            return
        if number < 0 and await self._try(path, -number):
            number = -number
        if isinstance(number, float):
            whole = [int(number)] if abs(number) < 10**_EXACT_DIGITS else []
            for simpler in (*whole, math.copysign(0.5, number), *(round(number, n) for n in range(4))):
                if await self._try(path, simpler):
                    return
        if number % 1 == 0:
            await self._magnitude(path, number)

    async def _magnitude(self, path: Path, number: float) -> None:
        def signed(magnitude: int) -> float:
            return type(number)(-magnitude if number < 0 else magnitude)

        magnitude = int(abs(number))
        digits = len(str(magnitude - 1))  # Of a power of ten, its own exponent.
        power = await self._bisect(path, digits, lambda n: signed(10**n))
        if power <= _EXACT_DIGITS and (magnitude := min(magnitude, 10**power)) > 1:
            await self._bisect(path, magnitude, signed, 10**power // 10 - 1)
