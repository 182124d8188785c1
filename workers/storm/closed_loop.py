"""The closed loop: a fixed number of callers, each starting its next call when its last one ends."""

import asyncio

from farm.client import Failure, Kind
from farm.client.transport import clock
from workers.storm.dispatcher import Caller, Crew, Dispatcher
from workers.storm.schedule import NANOS

_BACKED_OFF = (Kind.CONNECT, Kind.CONNECTION_LOST, Kind.SERVER_EXITED, Kind.OUR_LIMIT)
_FIRST_PAUSE_SECS = 0.002
_LONGEST_PAUSE_SECS = 0.25
_PAUSES_WITHOUT_SESSION = (0.25, 4.0)


class ClosedLoop(Dispatcher):
    def __init__(self, crew: Crew, start: int, end: int, timeout_secs: float, callers: int) -> None:
        super().__init__(crew, start, end, timeout_secs)
        self.keep_going_until = end
        self._working = callers
        self._resting: dict[Caller, asyncio.TimerHandle] = {}
        self._last_pause: dict[Caller, float] = {}
        self._retry_sent: dict[Caller, int | None] = {}
        """When each sent its first call after a pause; None while it is sending it."""

    def _begin(self) -> None:
        if not self._working:
            self._finish()
        for _ in range(self._working):
            self._go_on(self._hire())

    def _reuse(self, caller: Caller, failure: Failure | None) -> None:
        if failure is None:
            self._go_on(caller)
        else:
            pause = min(self._pause_after(caller, failure), (self.end - clock()) / NANOS + 0.001)
            self._resting[caller] = self._loop.call_later(max(0.0, pause), self._go_on, caller)

    def _on_stop(self) -> None:
        for caller, timer in list(self._resting.items()):
            timer.cancel()
            self._go_on(caller)

    def _go_on(self, caller: Caller) -> None:
        rested = self._resting.pop(caller, None) is not None
        if rested:
            self._retry_sent[caller] = None
        if clock() >= self.end or not caller.start(None):
            self._working -= 1
            self._crew.recorder.streaks.load_ends = 0
            if not self._working:
                self._finish()
        elif rested:
            self._retry_sent[caller] = caller.sent

    def _pause_after(self, caller: Caller, failure: Failure) -> float:
        """As a real client would: heed Retry-After, and don't spin on a server that is down or full."""
        if failure.retry_after is not None and (failure.retry_after or not failure.in_handshake):
            return min(failure.retry_after, self._timeout / NANOS)
        if failure.kind in _BACKED_OFF:
            first, longest = _FIRST_PAUSE_SECS, _LONGEST_PAUSE_SECS
        elif failure.in_handshake:
            first, longest = _PAUSES_WITHOUT_SESSION
        else:
            return 0.0
        again = self._retry_sent.get(caller, 0) in (None, caller.sent)  # No other call came between.
        last = self._last_pause.get(caller, 0.0) if again else 0.0
        self._last_pause[caller] = pause = min(max(2 * last, first), longest)
        return pause
