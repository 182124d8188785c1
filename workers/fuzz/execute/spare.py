"""A server launched ahead of need, so that a restart does not wait for its start-up."""

import contextlib
import math
from collections.abc import Awaitable, Callable
from enum import Enum

from farm.client import FarmError
from workers.fuzz.execute.session import RawSession


class Spares(Enum):
    """When to keep one, as the number of launches that it waits for."""

    ALWAYS = 1
    AFTER_A_RESTART = 2
    NEVER = math.inf


class SpareServer:
    def __init__(self, launch: Callable[[], Awaitable[RawSession]]) -> None:
        self.session: RawSession | None = None
        self.policy = Spares.AFTER_A_RESTART
        self._launch = launch
        self._launches = 0

    async def take(self) -> RawSession:
        """A server that has been sent nothing. The one before it must have been stopped."""
        spare = self.release()
        self._launches += 1
        if spare and not spare.wire.exit:
            return spare
        if spare:
            await self.give_up(spare)
        return await self._launch()

    def release(self) -> RawSession | None:
        spare, self.session = self.session, None
        return spare

    async def prepare(self, now: bool = False) -> None:
        """Once the server in use has all that it takes at start-up."""
        is_due = self._launches >= self.policy.value or (now and self.policy is not Spares.NEVER)
        if self.session is None and is_due:
            with contextlib.suppress(FarmError, TimeoutError):
                self.session = await self._launch()

    async def give_up(self, failed: RawSession) -> None:
        """It needs a port or a lock that only one can have."""
        self.policy = Spares.NEVER
        await failed.close()

    async def close(self) -> None:
        if spare := self.release():
            await spare.close()
