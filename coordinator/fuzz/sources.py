"""Where the tools' cases come from. The other source is `GuidedSearch`."""

from collections.abc import Sequence
from typing import Protocol

from coordinator.fuzz.queues import CaseQueue
from coordinator.pool import Pool
from workers.fuzz.contract import Draw, FuzzWorker, Round


class CaseSource(Protocol):
    async def next_round(self, pool: Pool[FuzzWorker], secs_left: float) -> Round:
        """Asked for once the last has been played. One with no draws ends the sweep."""


class PlainCases:
    """Each tool's systematic pass and its random cases, all in one round."""

    def __init__(self, queues: Sequence[CaseQueue]) -> None:
        self._draws = tuple(Draw(queue.name, range(queue.most_plain)) for queue in queues)

    async def next_round(self, pool: Pool[FuzzWorker], secs_left: float) -> Round:
        draws, self._draws = self._draws, ()
        return Round((), (), draws)
