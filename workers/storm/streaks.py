"""Keeping the calls that went wrong last, which show whether a server or a tool has stopped serving."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from farm.client import Failure
from workers.storm.delta import STREAK_KEPT, Ending, Streak, Tally, is_unanswered
from workers.storm.histogram import Histogram
from workers.storm.schedule import NANOS

SHORTEST_SILENCE = 25_000_000
"""In nanoseconds."""


class Streaks:
    """Calls are taken in the order of their sending. In that of their ending, timeouts always come last."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        self.last_slow = 0
        self.load_ends: float = math.inf
        """After that no calls are sent, so a silence is no freeze."""
        self._tallies = tallies
        self._last_refusal = 0
        self._unanswered: deque[int] = deque(maxlen=STREAK_KEPT)
        self._failed: defaultdict[int, deque[int]] = defaultdict(lambda: deque(maxlen=STREAK_KEPT))
        self._latest_kind: dict[int, str] = {}
        self._why_unanswered = ""
        self._silences, self._last_slow_end = Histogram(), 0

    def note_slow_end(self, sent: int, now: int, stalled_between: Callable[[int, int], int]) -> None:
        """Quick calls are not told of, so the latest sending that got an answer stands for their ends."""
        since, self._last_slow_end = max(sent, self._last_slow_end), now
        if now - since >= SHORTEST_SILENCE and since < self.load_ends:
            since = max(since, self.last_answered)
            if (silence := now - since - stalled_between(since, now)) >= SHORTEST_SILENCE:
                self._silences.record(silence // 1000)

    def note_error(self, tally: Tally, kind: str, sent: int) -> None:
        self._failed[id(tally)].append(sent)
        self._latest_kind[id(tally)] = kind
        if is_unanswered(kind):
            self.note_unanswered(sent, tally.samples[kind])
        elif sent > self._last_refusal:
            self._last_refusal = sent

    def note_unanswered(self, sent: int, why: str) -> None:
        self._unanswered.append(sent)
        self._why_unanswered = why

    @property
    def last_answered(self) -> int:
        return max(self._last_refusal, *(tally.last_success for tally in self._tallies))

    @property
    def unanswered(self) -> list[int]:
        """When each call was sent that came after the last one answered."""
        answered = self.last_answered if self._unanswered else 0
        return [sent for sent in self._unanswered if sent > answered]

    def ending(self, start: int, look: Failure | None) -> Ending:
        def secs(moment: int) -> float | None:
            return max(0, moment - start) / NANOS if moment else None

        def streak(good: int, bad: Sequence[int], why: str) -> Streak:
            return Streak(secs(good), tuple((sent - start) / NANOS for sent in bad if sent > good), why)

        rows = {
            row: streak(
                tally.last_success,
                self._failed.get(id(tally), ()),
                tally.samples.get(self._latest_kind.get(id(tally), ""), ""),
            )
            for row, tally in enumerate(self._tallies)
            if tally.last_success or id(tally) in self._failed
        }
        server = streak(self.last_answered, self._unanswered, self._why_unanswered)
        return Ending(server, rows, secs(self.last_slow), look, self._silences)
