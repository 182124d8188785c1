"""Users who are thinking. The event loop's timers tick in milliseconds, so all who wake in one share a timer."""

import asyncio
from collections.abc import Callable

from workers.storm.crowd import User


class Naps:
    def __init__(self, wake: Callable[[User], None]) -> None:
        """`wake` must clear the user's `wakes_at`. Clearing it sooner calls the nap off."""
        self._wake, self._loop = wake, asyncio.get_running_loop()
        self._ticks: dict[int, tuple[asyncio.TimerHandle, list[User]]] = {}

    def add(self, user: User, secs: float) -> None:
        user.wakes_at = tick = round((self._loop.time() + secs) * 1000)
        if tick in self._ticks:
            self._ticks[tick][1].append(user)
        else:
            self._ticks[tick] = self._loop.call_later(secs, self._ring, tick), [user]

    def clear(self) -> None:
        for timer, _ in self._ticks.values():
            timer.cancel()
        self._ticks.clear()

    def _ring(self, tick: int) -> None:
        for user in self._ticks.pop(tick)[1]:
            if user.wakes_at == tick:
                self._wake(user)
