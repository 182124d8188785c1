"""A worker's users. They outlast a phase of load, so that a capacity search need not bring them all again."""

import asyncio
import random
from collections import Counter
from collections.abc import Coroutine
from typing import Any

from farm.client import Client
from farm.client.transport import clock
from workers.storm.delta import UserTally
from workers.storm.dispatcher import NEVER
from workers.storm.plan import Habits
from workers.storm.schedule import NANOS
from workers.storm.sessions import Sessions, in_waves


class User:
    """While it thinks it costs no task."""

    __slots__ = ("calling", "client", "leaves_at", "row", "seat", "setbacks", "wakes_at", "wanted")

    def __init__(self, seat: int, row: int) -> None:
        self.seat, self.row = seat, row
        """`row` is that of its identity, before it wraps round."""
        self.client: Client | None = None
        self.wakes_at = 0
        """While it thinks: a millisecond of the event loop's clock."""
        self.calling = self.setbacks = 0
        self.leaves_at = NEVER
        self.wanted = True
        """False once its stage has no seat for it."""


class Crowd:
    def __init__(self, habits: Habits, identities: int, sessions: Sessions, rng: random.Random) -> None:
        self.habits, self.sessions, self.random = habits, sessions, rng
        self.seats: dict[int, User] = {}
        self.counts = UserTally()
        self._identities = identities
        self._visits: Counter[int] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()

    def seat(self, seat: int) -> User:
        self.seats[seat] = user = User(
            seat, row_of(seat, self._visits[seat], self.habits.seats, self._identities)
        )
        return user

    async def admit(self, user: User) -> None:
        """Gives it a session, or another in place of one that was lost, and lists the tools. Raises CallError."""
        if user.client is not None:
            await self.sessions.make_ready(user.client, self._time_listing)
            return
        user.client = await self.sessions.admit(user.row, self._time_listing)
        self.counts.admitted += 1
        if stay_secs := self.habits.stay_secs:
            user.leaves_at = clock() + int(self.random.uniform(*stay_secs) * NANOS)

    async def see_off(self, user: User, abandon_pct: float = 0) -> None:
        """Its seat is free only once its session is gone, or a limit for each user would refuse the next."""
        if user.client is not None:
            await self.sessions.dismiss(user.client, abandon=100 * self.random.random() < abandon_pct)
        self._visits[user.seat] += 1
        del self.seats[user.seat]

    async def keep_only(self, seats: range) -> None:
        """Between two phases."""
        if self._tasks:
            await asyncio.wait(self._tasks)
        leaving = [user for user in self.seats.values() if user.seat not in seats]
        await in_waves(map(self.see_off, leaving))
        self.counts = UserTally()
        self.sessions.carry_over()

    def take_counts(self) -> UserTally:
        taken, self.counts = self.counts, UserTally()
        taken.present = len(self.seats)
        return taken

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """A handshake or a farewell is not cut off with its phase, which would leave a session behind."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _time_listing(self, micros: int) -> None:
        self.counts.listing.record(micros)


def row_of(seat: int, visit: int, seats: int, identities: int) -> int:
    """Spare rows go to those who come later. No two seats share a row unless there are too few."""
    own = range(seat, identities, seats)
    return own[visit % len(own)] if own else seat
