"""Waiting for a rate limit to lift, for as long as that helps."""

import math
from collections import Counter

from farm.meaning.rate_limits import asked_wait_secs
from workers.fuzz.execute.transcript import Exchange

_LONGEST_WAIT_SECS = 40.0
_FIRST_PAUSE_SECS, _LONGEST_PAUSE_SECS = 0.1, 10.0


class LaunchIsQuicker(Exception):
    """A new server would be up before this one's rate limit lifts."""


class Throttle:
    def __init__(self) -> None:
        self.launch_secs = math.inf
        """What a new server costs, while one would do as well as this."""
        self._waited: Counter[str] = Counter()
        """By tool: the milliseconds spent waiting since it last served a call."""

    def pause_after(self, exchange: Exchange, attempt: int) -> float | None:
        """How long to wait before sending it again. None where that is not called for, or has not helped.

        Raises LaunchIsQuicker.
        """
        if not (self._waited or exchange.rate_limited):
            return None
        name = str(exchange.step.calls or exchange.method)
        if not exchange.rate_limited:
            if exchange.succeeded or attempt:
                del self._waited[name]
            return None
        secs = max(_secs_asked(exchange), min(_FIRST_PAUSE_SECS * 2**attempt, _LONGEST_PAUSE_SECS))
        if self._waited[name] / 1000 + secs > self.launch_secs:
            del self._waited[name]
            raise LaunchIsQuicker
        if self._waited[name] / 1000 + secs > _LONGEST_WAIT_SECS:
            self._waited[name] = int(1000 * _LONGEST_WAIT_SECS)
            return None
        self._waited[name] += int(1000 * secs)
        return secs


def _secs_asked(exchange: Exchange) -> float:
    if exchange.failure and exchange.failure.retry_after:
        return exchange.failure.retry_after
    return asked_wait_secs(exchange.text)
