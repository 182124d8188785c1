"""The measured phase of a storm, with the server watched before, during and after it."""

import asyncio
import contextlib
import functools
import math
import operator
from collections.abc import Callable, Sequence

from coordinator.reports.storm.report import DRIFT_GATES, Drift, Gate
from coordinator.run.context import Run
from coordinator.run.events import PhaseBegan
from coordinator.storm.campaign import Campaign
from coordinator.storm.merge import Merge, with_usage
from coordinator.storm.options import StormOptions
from coordinator.storm.soak.drift import RowSampler, drift_gates, drift_warnings, find_drift
from coordinator.storm.soak.server_watch import ServerWatch
from coordinator.storm.soak.trend import FEWEST_READINGS
from farm.client import FarmError, Stdio
from workers.storm.census import Census
from workers.storm.delta import ServerUsage
from workers.storm.plan import Load
from workers.storm.schedule import Stage
from workers.storm.worker import StormWorker

_COOLDOWN_SHARE, _SHORTEST_COOLDOWN_SECS, _LONGEST_COOLDOWN_SECS = 0.1, 3.0, 60.0
_LAST_READINGS = 3
_WARM_SECS = 300
_MAY_BE_WARMING = (
    "In so short a run, a runtime that is still growing its heap looks like a leak. "
    "To be sure, run it again with --warmup-secs, or for longer."
)


def steady_seconds(
    options: StormOptions, secs: float, stages: Sequence[Stage], census: Census | None
) -> range:
    """The longest time for which the load stays the same. Under a ramp, any server's figures climb."""
    end = math.inf if options.requests else secs
    spans = [(0.0, end)]
    if census:
        ramps = [ramp for ramp in census.ramps() if ramp.before == ramp.after > 0]
        spans = [(ramp.start, end if options.requests else ramp.start + ramp.secs) for ramp in ramps]
    elif stages:
        spans, start = [], 0.0
        for stage in stages:
            spans += [(start, start + stage.secs)] if stage.rate == stage.final_rate > 0 else []
            start += stage.secs
    start, end = max(spans, key=lambda span: span[1] - span[0], default=(0, 0))
    steady = range(math.ceil(start), int(min(end + 1e-6, 2**62)))
    if options.max_drift is not None and len(steady) < FEWEST_READINGS:
        raise FarmError(
            f"--max-drift needs at least {FEWEST_READINGS} s of steady load, and this run has {len(steady)}."
        )
    return steady


class Soak:
    def __init__(
        self,
        run: Run[StormOptions],
        campaign: Campaign,
        watch: ServerWatch | None,
        rows: Sequence[str],
        steady: range,
    ) -> None:
        self.drift: list[Drift] = []
        self.cooldown_secs = 0.0
        self._run, self._campaign, self._watch, self._rows, self._steady = run, campaign, watch, rows, steady
        self._sampler = RowSampler(rows, steady)

    async def measure(self, load: Load, should_stop: Callable[[Merge], bool]) -> Merge:
        self._run.listeners.append(self._sampler)
        async with self._watch.recording() if self._watch else contextlib.nullcontext():
            merge = await self._campaign.load(load, "Storming", should_stop)
        if self._watch:
            usage = self._watch.by_second(merge.started)
            merge.timeline[:] = [with_usage(point, usage.get(point.second)) for point in merge.timeline]
        return merge

    async def judge(self, merge: Merge, *, cut_short: bool) -> list[Gate]:
        """Lets the server cool down first, if that is asked for. Teardown must be over by then."""
        run, options = self._run, self._run.options
        points = merge.timeline[self._steady.start : min(self._steady.stop, int(merge.elapsed_secs))]
        cooled = None
        if not (self._watch or isinstance(run.target, Stdio)):
            if options.max_drift is not None or options.cooldown_secs:
                unseen = (
                    "The server's memory cannot be seen from here, so only latency is judged. Give --scrape."
                )
                run.warn("memory-not-watched", unseen)
        elif not cut_short:
            cooled = await self._cool_down(merge.elapsed_secs)
        idle = self._watch.idle if self._watch else None
        self.drift = find_drift(points, self._sampler, len(self._rows), idle, cooled)
        for warning in drift_warnings(self.drift, len(points)):
            run.warn(warning.code, warning.message)
        gates = [] if options.max_drift is None else list(drift_gates(self.drift, options.max_drift))
        is_cold = options.warmup_secs + len(points) < _WARM_SECS
        if is_cold and any(gate.name == DRIFT_GATES["memory_mb"] and not gate.passed for gate in gates):
            run.warn("short-soak", _MAY_BE_WARMING)
        return gates

    async def _cool_down(self, load_secs: float) -> ServerUsage | None:
        """The least that the server holds at the end of it."""
        secs = self._run.options.cooldown_secs
        if secs is None and self._run.options.max_drift is not None:
            secs = min(max(_SHORTEST_COOLDOWN_SECS, _COOLDOWN_SHARE * load_secs), _LONGEST_COOLDOWN_SECS)
        if not secs:
            return None
        self._run.emit(PhaseBegan(f"Cooling down for {secs:,.0f} s"))
        await self._campaign.pool.each(lambda handle: handle.call(StormWorker.hang_up))
        gap, readings = min(1.0, secs / 10), []
        for pause in (secs - gap * (_LAST_READINGS - 1), *[gap] * (_LAST_READINGS - 1)):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._run.interrupted.wait(), pause)
                return None
            readings.append(await self._read())
        self.cooldown_secs = secs
        return min(filter(None, readings), key=lambda usage: usage.rss_bytes, default=None)

    async def _read(self) -> ServerUsage | None:
        if self._watch:
            return await self._watch.read()
        usages = await self._campaign.pool.each(lambda handle: handle.call(StormWorker.server_usage))
        return functools.reduce(operator.add, usages) if usages and all(usages) else None
