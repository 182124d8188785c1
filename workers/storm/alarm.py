"""Waking at a due time. uvloop's timers tick in milliseconds, which would add to every latency."""

import asyncio
import ctypes
import os
import sys
import time
from collections.abc import Callable
from typing import Protocol

from farm.client.transport import clock
from workers.storm.schedule import NANOS

_ABSOLUTE = 1  # TFD_TIMER_ABSTIME
_SPIN_NANOS = 2_000_000
_IDLE_TURN_NANOS = 50_000


class Alarm(Protocol):
    spun_secs: float
    """CPU time spent only waiting, which is no sign of a shortage."""

    def set(self, due: int) -> None:
        """Rings at `due`, by `clock`, or at once if that is past. It must be set again, or cleared, when it rings."""

    def clear(self) -> None: ...

    def close(self) -> None: ...


def new_alarm(ring: Callable[[], None]) -> Alarm:
    return KernelAlarm(ring) if sys.platform == "linux" else SpinningAlarm(ring)


class KernelAlarm:
    """A timerfd: exact, and it leaves the core to the server while it waits."""

    def __init__(self, ring: Callable[[], None]) -> None:
        self.spun_secs = 0.0
        libc = ctypes.PyDLL(None, use_errno=True)  # These calls never block, so they keep the GIL.
        self._descriptor = libc.timerfd_create(time.CLOCK_MONOTONIC, os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._settime = libc.timerfd_settime
        self._when = (ctypes.c_long * 4)()  # struct itimerspec: an interval, then a time.
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._descriptor, ring)

    def set(self, due: int) -> None:
        self._when[2], self._when[3] = divmod(due, NANOS)
        self._settime(self._descriptor, _ABSOLUTE, self._when, None)  # This also silences it, with no read.

    def clear(self) -> None:
        self.set(0)

    def close(self) -> None:
        self._loop.remove_reader(self._descriptor)
        os.close(self._descriptor)


class SpinningAlarm:
    """Sleeps until shortly before the time, then keeps turning the event loop."""

    def __init__(self, ring: Callable[[], None]) -> None:
        self.spun_secs = 0.0
        self._ring = ring
        self._loop = asyncio.get_running_loop()
        self._waiting: asyncio.Handle | None = None

    def set(self, due: int) -> None:
        self.clear()
        self._wait(due, clock())

    def clear(self) -> None:
        if self._waiting:
            self._waiting.cancel()

    close = clear

    def _wait(self, due: int, now: int) -> None:
        if due - now > _SPIN_NANOS:
            self._waiting = self._loop.call_later((due - now - _SPIN_NANOS) / NANOS, self._look, due, 0)
        else:
            self._waiting = self._loop.call_soon(self._look, due, now)

    def _look(self, due: int, last_look: int) -> None:
        now = clock()
        if now >= due:
            self._ring()
            return
        if now - last_look < _IDLE_TURN_NANOS:
            self.spun_secs += (now - last_look) / NANOS
        self._wait(due, now)
