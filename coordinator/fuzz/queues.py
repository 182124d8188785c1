"""A queue is one subject's cases, or one check's probes, in order.

What a case means depends on the faults found before it in its queue. Batches may run ahead, but they count
only in order, and only if they ran knowing all that came before. So the result is what one worker would get.
"""

import sys
from dataclasses import dataclass, field

from workers.fuzz.contract import FEWEST_CASES, Batch, BatchResult, CaseCounts, Draw, KnownFault, Suspect


@dataclass(eq=False)
class CaseQueue:
    name: str
    length: int
    batch_size: int
    varies_arguments: bool = False
    measures_memory: bool = False
    needs_every_case: bool = False
    """Each case looks at something of its own, so no other makes up for it."""
    known: tuple[KnownFault, ...] = ()
    counts: CaseCounts = field(default_factory=CaseCounts)
    done: int = 0
    """Cases before this index are counted."""
    owed: int = 0
    """Of a tool: the plain cases that are still to be drawn for it, if the clock does not decide."""
    most: int = sys.maxsize
    """`--iterations`."""
    most_plain: int = 0
    """What it gets in a run without guidance."""
    _telling_until: int = sys.maxsize
    """The index by which it has had its most telling cases. Guided ones are not among them."""
    suspect: Suspect | None = None
    """Holds the queue up until it has been examined."""
    _out: dict[int, tuple[Batch, BatchResult | None]] = field(default_factory=dict)

    @property
    def batches_out(self) -> int:
        return len(self._out)

    @property
    def finished(self) -> bool:
        return self.done >= self.length and self.suspect is None

    @property
    def has_batch(self) -> bool:
        return self.suspect is None and self._next_start() < self.length

    @property
    def planned(self) -> int:
        return self.length + max(0, min(self.owed, self.most - self.length))

    def is_short(self, timed: bool) -> bool:
        return self.done < (min(self._telling_until, self.planned) if timed else self.planned)

    def extend(self, draw: Draw) -> None:
        if draw.is_plain:
            self.owed -= len(draw.indices)
            if FEWEST_CASES - 1 in draw.indices:
                self._telling_until = self.length + FEWEST_CASES - draw.indices.start
        self.length += len(draw.indices)

    def take(self, secs_left: float) -> Batch:
        start = self._next_start()
        batch = Batch(
            self.name,
            range(start, min(start + self.batch_size, self.length)),
            self.known,
            secs_left,
            self.measures_memory,
        )
        self._out[start] = (batch, None)
        return batch

    def give_back(self, batch: Batch) -> None:
        if self._is_out(batch):
            del self._out[batch.indices.start]

    def receive(self, batch: Batch, outcome: BatchResult) -> None:
        if not self._is_out(batch):
            return
        self._out[batch.indices.start] = (batch, outcome)
        while self.done in self._out and (next_up := self._out[self.done][1]):
            planned = self._out.pop(self.done)[0]
            self.counts.add(next_up.counts)
            self.done, self.suspect = next_up.next_index, next_up.suspect
            if self.suspect or self.done != planned.indices.stop:
                self._out.clear()

    def learn(self, known: KnownFault) -> None:
        if known not in self.known:
            self.known += (known,)
            self._out.clear()

    def _is_out(self, batch: Batch) -> bool:
        return batch.indices.start in self._out and self._out[batch.indices.start][0] is batch

    def _next_start(self) -> int:
        start = self.done
        while start in self._out:
            batch, outcome = self._out[start]
            if outcome and outcome.suspect:
                return self.length  # Whatever ran after it would be thrown away.
            start = batch.indices.stop
        return start
