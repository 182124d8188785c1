"""What a capacity search varies. The search itself, with its retries and its care for limiters, is in finder.py."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from coordinator.run.context import Run
from coordinator.run.events import PhaseBegan
from coordinator.storm.campaign import Campaign
from coordinator.storm.capacity.outcome import Outcome, step_outcome
from coordinator.storm.capacity.search import Search
from coordinator.storm.merge import Merge
from coordinator.storm.options import CapacityOptions
from coordinator.storm.planning import Planned
from coordinator.storm.verdict import Judged
from workers.storm.delta import Tally
from workers.storm.plan import Load

_LONGEST_STEP_FACTOR = 6
BURST_SECS = 0.25


class Axis(ABC):
    """A level is a point on it: a rate, or a number of users."""

    def __init__(self, run: Run[CapacityOptions], planned: Planned, campaign: Campaign) -> None:
        self.run, self.options, self.planned, self.campaign = run, run.options, planned, campaign
        self.calls_in_deck = len(planned.plan.traffic.deck) * planned.plan.traffic.calls_per_turn
        self.limited_at: float | None = None
        """A level at which the server's rate limiter refused calls."""
        self.has_backlog = False
        """Whether the last load may have left the server a queue, although all its calls were answered."""
        self._phase = ""

    def begin(self, phase: str) -> None:
        self._phase = phase
        self.run.emit(PhaseBegan(phase))

    async def load(self, load: Load, should_stop: Callable[[Merge], bool] | None = None) -> Merge:
        return await self.campaign.load(load, self._phase, should_stop)

    def step_secs(self, for_every_tool: float) -> float:
        asked = self.options.step_secs
        return max(asked, min(for_every_tool, _LONGEST_STEP_FACTOR * asked))

    def outcome(self, judged: Judged, merge: Merge, secs: float) -> Outcome:
        return step_outcome(judged, merge, secs)

    @abstractmethod
    async def start(self) -> Search:
        """Decides where the search begins, and its bounds."""

    @abstractmethod
    async def approach(self, level: float) -> None:
        """Gets ready for a step. Nothing in it is judged."""

    @abstractmethod
    async def hold(self, level: float) -> tuple[Load, Merge]:
        """The measured step."""

    @abstractmethod
    async def burst(self, limited_at: float) -> Tally:
        """A moment of more load than a limiter allows."""

    @abstractmethod
    async def sample(self, level: float) -> Tally:
        """A few calls at this level's pace."""

    @abstractmethod
    async def trickle(self, passed: float | None) -> Tally:
        """A few calls at a pace that lets the server recover."""
