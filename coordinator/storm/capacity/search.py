"""Which level a capacity search tries next. There is no load in here."""

import math
from dataclasses import dataclass

PRECISION = 1.04


@dataclass(slots=True)
class Search:
    """Widens until one level has passed and one has not, then closes in on the boundary."""

    first: float
    lowest: float
    highest: float
    passed: float | None = None
    refused: float | None = None
    whole: bool = False
    """It counts users. Too many of them are slow to bring and to send away, so it only ever doubles."""
    _tries: int = 0

    def next_level(self) -> float | None:
        """None when it is done."""
        stride = 1.3 if self._tries == 1 else 2 if self._tries < 4 else 4  # The first guess is often close.
        stride, tidy = (2, _whole) if self.whole else (stride, _tidy)
        if self.passed and self.refused:
            close_enough = self.refused / self.passed <= PRECISION or (
                self.whole and self.refused - self.passed <= 1
            )
            return None if close_enough else tidy(math.sqrt(self.passed * self.refused))
        if self.passed:
            return None if self.passed >= self.highest else min(tidy(self.passed * stride), self.highest)
        if self.refused:
            return None if self.refused <= self.lowest else max(tidy(self.refused / stride), self.lowest)
        return min(max(tidy(self.first), self.lowest), self.highest)

    def record(self, level: float, passed: bool) -> None:
        self._tries += 1
        if passed:
            self.passed = level
        else:
            self.refused = level

    def forget_passes(self) -> None:
        """Starts again from just below the level that was refused."""
        self.passed, self._tries = None, 1


def _tidy(rate: float) -> float:
    return float(f"{rate:.3g}")


def _whole(users: float) -> float:
    return round(users)
