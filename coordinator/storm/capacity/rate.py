"""Capacity by rate: each step is an open loop."""

import asyncio
from dataclasses import replace

from coordinator.scenario.settings import MAX_RATE
from coordinator.storm import gates
from coordinator.storm.capacity.axis import BURST_SECS, Axis
from coordinator.storm.capacity.limiter import met_limiter
from coordinator.storm.capacity.search import Search
from coordinator.storm.merge import Merge
from workers.storm.delta import Tally
from workers.storm.plan import Load
from workers.storm.schedule import Stage

_PROBE_CALLERS = 32
_SAMPLE_CALLS = 4
_TRICKLE_RATE = 20.0
_BURST_FACTOR = 4
_JITTER_SECS = 0.05


class RateAxis(Axis):
    @property
    def _highest(self) -> float:
        return self.options.max_rate or MAX_RATE

    async def start(self) -> Search:
        """Warms the server up. Unless a rate is given, that is in a closed loop, which shows where to start."""
        options = self.options
        first = options.start_rate or (options.max_rate and options.max_rate / 2)
        self.begin("Warming up")
        if not first:
            merge = await self.load(
                Load(max(options.warmup_secs, 0.5), options.concurrency or _PROBE_CALLERS)
            )
            total = merge.total()
            served = (total.count - total.errors.total()) / (merge.elapsed_secs or 1)
            self.has_backlog = True
            if met_limiter(total):
                self.limited_at = max(served, 1.0)
            return Search(0.9 * served, min(1.0, self._highest), self._highest)
        if options.warmup_secs:
            await self.load(self._steady(options.warmup_secs, first))
        return Search(first, min(1.0, options.start_rate or 1.0, self._highest), self._highest)

    async def approach(self, level: float) -> None:
        if self.limited_at:
            await _pause(level, _JITTER_SECS)

    async def hold(self, level: float) -> tuple[Load, Merge]:
        load = replace(self._steady(self.step_secs(self.calls_in_deck / level), level), role="measured")
        self.has_backlog = True
        return load, await self.load(load, lambda merge: self._already_failed(merge, load.secs))

    async def burst(self, limited_at: float) -> Tally:
        rate = min(_BURST_FACTOR * limited_at, self._highest)
        return (await self.load(self._steady(max(BURST_SECS, 1 / rate), rate))).total()

    async def sample(self, level: float) -> Tally:
        await _pause(level, _JITTER_SECS)
        return await self._few_calls(level)

    async def trickle(self, passed: float | None) -> Tally:
        rate = min(self._highest, _TRICKLE_RATE)
        await _pause(rate)
        return await self._few_calls(rate)

    async def _few_calls(self, rate: float) -> Tally:
        calls = min(self.calls_in_deck, _SAMPLE_CALLS)  # One broken tool is no outage.
        return (await self.load(self._steady(calls / rate, rate))).total()

    def _steady(self, secs: float, rate: float) -> Load:
        return Load(secs, self.options.concurrency, schedule=self.planned.schedule([Stage(secs, rate)]))

    def _already_failed(self, merge: Merge, secs: float) -> bool:
        """Ends a step that no later call can save, which spares the server and the user's time."""
        done = min(1.0, len(merge.timeline) / secs)
        rows = enumerate(self.planned.plan.traffic.rows)
        return done < 1 and any(
            gates.beyond_hope(merge.rows[row], self.planned.limits.of(name), done) for row, name in rows
        )


async def _pause(rate: float, extra_secs: float = 0) -> None:
    """A phase ends with its last call, so the gap before the next is ours to keep."""
    await asyncio.sleep(1 / rate + extra_secs)
