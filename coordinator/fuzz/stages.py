"""The order in which the checks run, and how they share a limited time. No I/O."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from coordinator.fuzz.queues import CaseQueue
from coordinator.fuzz.workload import Workload

_UPSTREAM_SHARE, _CONTRACT_SHARE, _HARMLESS_SHARE, _VARIED_SHARE = 0.4, 0.25, 0.3, 0.1
_TELLING_SHARE, _PROTOCOL_SHARE, _ENVELOPE_SHARE, _CONCURRENCY_SHARE, _TOOLS_SHARE = 0.7, 0.3, 0.2, 0.15, 0.5
_MOST_KEPT_BACK = 0.7


@dataclass(eq=False)
class Stage:
    queues: Sequence[CaseQueue]
    share: float = 1
    """Of the time that is left when it begins. Its clock runs while any worker is on it."""
    keeps_back: float = 0
    """Seconds that are no part of that, since later stages need them."""
    on_first_worker: bool = False
    """Its cases read back what they write, or measure the server, so no other case may reach that."""
    draws: bool = False
    """Its queues are the tools', which the source of cases fills round by round."""
    only_telling: bool = False
    """It ends once each queue has had its most telling cases."""
    _secs_left: float | None = None
    _jobs: int = 0
    _since: float = 0

    def secs_left(self, of_the_run: float) -> float:
        if self.only_telling and not any(queue.is_short(timed=True) for queue in self.queues):
            return 0
        if self._secs_left is None:
            return self.share * max(of_the_run - self.keeps_back, (1 - _MOST_KEPT_BACK) * of_the_run)
        return min(of_the_run, self._secs_left - (time.monotonic() - self._since if self._jobs else 0))

    @contextlib.contextmanager
    def working(self, secs_of_the_run: float) -> Iterator[None]:
        if self._secs_left is None:
            self._secs_left = self.secs_left(secs_of_the_run)
        if not self._jobs:
            self._since = time.monotonic()
        self._jobs += 1
        try:
            yield
        finally:
            self._jobs -= 1
            if not self._jobs:
                self._secs_left -= time.monotonic() - self._since


def stages_of(work: Workload, *, is_timed: bool, overlapping: bool) -> list[list[Stage]]:
    """Lists of stages, with a watch for delayed crashes after each. What does no harm comes first.

    If they are `overlapping`, a worker that has nothing to do in one stage goes on to the next.
    """
    careful = [*work.upstream, *work.contract, *work.harmless, *work.varied]
    if not is_timed:
        first = [*(Stage([queue], on_first_worker=True) for queue in careful), Stage(work.tools, draws=True)]
        then = [Stage(work.envelope), Stage(work.protocol), Stage(work.concurrency)]
        return [first + then] if overlapping else [first, then]
    # Each takes its share of the time that is left, and then whatever the others did not need.
    keeps_back = 0 if overlapping else work.telling_secs
    turns = [Stage(work.upstream, _UPSTREAM_SHARE, keeps_back, on_first_worker=True)]
    for queues, share in (
        (work.contract, _CONTRACT_SHARE),
        (work.harmless, _HARMLESS_SHARE),
        (work.varied, _VARIED_SHARE),
    ):
        for place, queue in enumerate(queues):
            turns.append(Stage([queue], share / (len(queues) - place), keeps_back, on_first_worker=True))
    rest = [Stage([queue], on_first_worker=True) for queue in careful]
    rough = [
        Stage(work.tools, _TELLING_SHARE, draws=True, only_telling=True),
        Stage(work.protocol, _PROTOCOL_SHARE),
        Stage(work.envelope, _ENVELOPE_SHARE),
        Stage(work.concurrency, _CONCURRENCY_SHARE),
        Stage(work.tools, draws=True, only_telling=True),
        Stage(work.tools, _TOOLS_SHARE, draws=True),
        Stage([*work.protocol, *work.envelope]),
    ]
    last = [Stage(work.concurrency), Stage(work.tools, draws=True)]
    return [turns + (rest + rough if overlapping else rough + rest) + last]
