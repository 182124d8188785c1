"""Joining one server's slices of load into one result, as if they had followed each other with no gap."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import count

from coordinator.storm.merge import Merge
from coordinator.storm.outages import joined
from workers.storm.delta import STREAK_KEPT, Delta, Ending, Second, Streak


class JoinedSlices:
    def __init__(self, workers: Iterable[int]) -> None:
        self.merge = Merge(workers)
        self._secs = 0.0
        self._numbers = count(1)
        # A Merge closes a second once every worker has told of it, so each is held until it is whole.
        self._held = {worker: defaultdict[int, Second](Second) for worker in self.merge.shares}
        self._endings = {worker: Ending() for worker in self.merge.shares}

    def add(self, worker: int, delta: Delta) -> None:
        """A delta of the slice that is running."""
        for second, figures in delta.seconds.items():
            held = self._held[worker][int(self._secs + second)]
            peak = max(held.sessions.peak, figures.sessions.peak)
            held.add(figures)
            held.sessions.peak, held.sessions.open = peak, figures.sessions.open
            held.trouble = None  # Its times are from the slice's start.
        if delta.ending:
            self._endings[worker] = _continued(self._endings[worker], delta.ending, self._secs)
        self._pass_on(worker, replace(delta, seconds={}))

    def end_slice(self, secs: float) -> None:
        self._secs += secs
        for worker, held in self._held.items():
            whole = {
                second: held.pop(second, Second())
                for second in range(len(self.merge.timeline), int(self._secs))
            }
            self._pass_on(worker, Delta(0, seconds=whole))

    def finish(self) -> Merge:
        for worker, held in self._held.items():
            self._pass_on(worker, Delta(0, seconds=dict(held)))
            self.merge.retire(worker)
        return self.merge

    def _pass_on(self, worker: int, delta: Delta) -> None:
        number, ending = next(self._numbers), self._endings[worker]
        self.merge.add(
            worker, replace(delta, number=number, elapsed_secs=self._secs, final=False, ending=ending)
        )


def _continued(earlier: Ending, later: Ending, later_began: float) -> Ending:
    def shifted(secs: float | None) -> float | None:
        return None if secs is None else later_began + secs

    def continued(first: Streak, then: Streak) -> Streak:
        then = Streak(shifted(then.last_good), tuple(later_began + sent for sent in then.bad), then.why)
        both = joined([first, then])
        return replace(both, bad=both.bad[-STREAK_KEPT:])

    rows = {row: continued(earlier.rows.get(row, Streak(None)), streak) for row, streak in later.rows.items()}
    last_slow = shifted(later.last_slow) or earlier.last_slow
    earlier.silences.add(later.silences)
    server = continued(earlier.server, later.server)
    return Ending(server, earlier.rows | rows, last_slow, later.look, earlier.silences)
