"""The time that a run has, with --duration-secs."""

import contextlib
import math
import time
from collections.abc import Iterator

_STARTUP_SHARE = 0.2


class TimeBudget:
    def __init__(self, secs: float | None) -> None:
        self._secs = secs or math.inf
        self._deadline = time.monotonic() + self._secs

    @property
    def is_limited(self) -> bool:
        return math.isfinite(self._secs)

    @property
    def secs_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    def set_aside(self, secs: float) -> None:
        """For work after the sweep."""
        self._deadline -= secs

    @contextlib.contextmanager
    def starting(self) -> Iterator[None]:
        """A slow start, of the server or of Ray, is charged only in part, so that a short run tests something."""
        began = time.monotonic()
        yield
        self._deadline += max(0.0, time.monotonic() - began - _STARTUP_SHARE * self._secs)
