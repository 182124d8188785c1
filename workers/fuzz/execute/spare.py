"""A server launched ahead of need, so that a restart does not wait for its start-up."""

import contextlib
from collections.abc import Awaitable, Callable

from farm.client import FarmError
from workers.fuzz.execute.session import RawSession


class SpareServer:
    def __init__(self, launch: Callable[[], Awaitable[RawSession]]) -> None:
        self._launch = launch
        self._spare: RawSession | None = None
        self._launches = 0
        self.is_wanted = True
        """Not where two cannot run at once, nor where other servers keep the cores busy meanwhile."""

    async def take(self) -> RawSession:
        """A server that has been sent nothing. The one before it must have been stopped."""
        spare, self._spare = self._spare, None
        self._launches += 1
        if spare and not spare.wire.exit:
            return spare
        if spare:
            await self.give_up(spare)
        return await self._launch()

    async def prepare(self) -> None:
        """Once a restart has been needed, and the server in use has all that it takes at start-up."""
        if self._spare is None and self._launches > 1 and self.is_wanted:
            with contextlib.suppress(FarmError, TimeoutError):
                self._spare = await self._launch()

    async def give_up(self, failed: RawSession) -> None:
        """It needs a port or a lock that only one can have."""
        self.is_wanted = False
        await failed.close()

    async def close(self) -> None:
        if spare := self._spare:
            self._spare = None
            await spare.close()
