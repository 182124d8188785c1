"""Finding the highest rate that passes the gates."""

import time
from dataclasses import dataclass, replace
from itertools import pairwise

from coordinator.pool import local_cores
from coordinator.reports.common import FORMAT, Exit
from coordinator.reports.storm.report import CapacityReport, CapacityRun, CapacityStep
from coordinator.run import Run
from coordinator.storm import figures, gates
from coordinator.storm.campaign import Campaign, open_campaign
from coordinator.storm.merge import Merge
from coordinator.storm.options import MAX_RATE, CapacityOptions
from coordinator.storm.planning import Planned, plan_storm
from coordinator.storm.scenario import read_scenario
from coordinator.storm.search import Search
from coordinator.storm.verdict import Judged, judge
from farm.client import FarmError, Kind
from workers.storm.plan import Load
from workers.storm.schedule import Stage
from workers.storm.sessions import UNREACHABLE

DEFAULT_MAX_ERROR_RATE = 1.0
"""Without it, a server that sheds load with quick refusals would pass any rate."""

_PROBE_CALLERS = 32
_DRAIN_SECS = 30.0
_DRAIN_LOOK_SECS = 0.2
# A rate 1.5% over what a server can do adds 15 ms of queue each second. A short step may end before that
# reaches a gate, but a longer run would not.
_QUEUE_GROWTH_MS = 15


@dataclass(frozen=True, slots=True)
class _Tried:
    step: CapacityStep
    judged: Judged


async def run_capacity(run: Run) -> CapacityReport:
    options = run.options
    assert isinstance(options, CapacityOptions)
    scenario = read_scenario(options.scenario) if options.scenario else None
    flags = (options.threshold_p95_ms, options.threshold_p99_ms, options.max_error_rate)
    if flags == (None, None, None) and not (scenario and (scenario.limits.for_all or scenario.limits.by_row)):
        raise FarmError(
            "Capacity is the highest rate that passes the gates, so give one: --threshold-p95-ms X."
        )
    async with run.active():
        planned = await plan_storm(run, options, scenario)
        for_all = {gates.ERROR_RATE: DEFAULT_MAX_ERROR_RATE, **planned.limits.for_all}
        planned = replace(planned, limits=replace(planned.limits, for_all=for_all))
        # Half the cores, since the server is often on the same machine.
        async with open_campaign(run, planned.plan, local_cores() // 2 or 1, options.concurrency) as campaign:
            return await _CapacityJob(run, options, planned, campaign).search()


class _CapacityJob:
    def __init__(self, run: Run, options: CapacityOptions, planned: Planned, campaign: Campaign) -> None:
        self._run, self._options, self._planned, self._campaign = run, options, planned, campaign
        self._tried: list[_Tried] = []
        self._began = time.monotonic()
        traffic = planned.plan.traffic
        self._calls_in_deck = len(traffic.deck) * traffic.calls_per_turn

    async def search(self) -> CapacityReport:
        options = self._options
        highest = options.max_rate or MAX_RATE
        lowest = min(1.0, options.start_rate or 1.0, highest)
        search = Search(await self._first_guess(), lowest, highest)
        gone = None
        while (rate := search.next_rate()) and not (gone or self._must_end):
            tried = await self._try(rate)
            if tried.step.outcome == "inconclusive" and not tried.judged.total.dropped and not self._must_end:
                await self._drain()
                tried = await self._try(rate)  # It may have been one stall of ours.
            if not self._must_end:
                search.record(rate, tried.step.outcome == "passed")
                if tried.step.outcome != "passed" and search.next_rate():
                    gone = await self._drain()
        return self._report(search, gone)

    @property
    def _must_end(self) -> bool:
        pool = self._campaign.pool
        return self._run.interrupted.is_set() or len(pool.alive) < len(pool.handles)

    async def _first_guess(self) -> float:
        """Warms the server up. Unless a rate is given, that is in a closed loop, which shows where to start."""
        options = self._options
        given = options.start_rate or (options.max_rate and options.max_rate / 2)
        self._run.listener.progress("Warming up")
        if given:
            if secs := options.warmup_secs:
                await self._load(
                    Load(secs, options.concurrency, schedule=self._planned.schedule([Stage(secs, given)]))
                )
            return given
        merge = await self._load(Load(max(options.warmup_secs, 0.5), options.concurrency or _PROBE_CALLERS))
        total = merge.total()
        await self._drain()
        return 0.9 * (total.count - total.errors.total()) / (merge.elapsed_secs or 1)

    async def _load(self, load: Load) -> Merge:
        return await self._campaign.load(load, lambda merge: False)

    async def _try(self, rate: float) -> _Tried:
        secs = max(self._options.step_secs, min(self._calls_in_deck / rate, 6 * self._options.step_secs))
        load = Load(secs, self._options.concurrency, schedule=self._planned.schedule([Stage(secs, rate)]))
        self._run.listener.progress(f"Trying {rate:,.12g} calls/s")
        merge = await self._campaign.load(load, lambda merge: self._already_failed(merge, secs))
        judged = judge(self._campaign, self._planned, load, merge)
        outcome, reason = _outcome(judged, merge, secs)
        if self._run.interrupted.is_set():
            outcome, reason = "inconclusive", "interrupted"
        total = figures.row_of("total", judged.total, merge.elapsed_secs)
        step = CapacityStep(
            rate=rate,
            outcome=outcome,
            reason=reason,
            duration_s=merge.elapsed_secs,
            total=total,
            gates=judged.gates,
        )
        self._run.note(f"{rate:>10,.12g} calls/s  {outcome}" + (f": {reason}" if reason else ""))
        self._tried.append(_Tried(step, judged))
        return self._tried[-1]

    def _already_failed(self, merge: Merge, secs: float) -> bool:
        """Ends a step that no later call can save, which spares the server and the user's time."""
        done = min(1.0, len(merge.timeline) / secs)
        rows = enumerate(self._planned.plan.traffic.rows)
        return done < 1 and any(
            gates.beyond_hope(merge.rows[row], self._planned.limits.of(name), done) for row, name in rows
        )

    async def _drain(self) -> str | None:
        """Makes single calls until they stop getting quicker. Returns why not, if the server stays away."""
        deadline, last_mean = time.monotonic() + _DRAIN_SECS, None
        while not self._must_end:
            self._run.listener.progress("Letting the server drain")
            merge = await self._load(Load(_DRAIN_LOOK_SECS, 1))
            total = merge.total()
            trouble = [kind for kind in (Kind.TIMEOUT, "http-429", *UNREACHABLE) if total.errors[kind]]
            mean = total.latency.mean or 0.0
            if not trouble and last_mean is not None and mean >= 0.7 * last_mean:
                break
            last_mean = None if trouble else mean
            if Kind.SERVER_EXITED in trouble or time.monotonic() > deadline:
                return total.samples[trouble[0]] if trouble and total.errors.total() == total.count else None
        return None

    def _report(self, search: Search, gone: str | None) -> CapacityReport:
        run, pool = self._run, self._campaign.pool
        by_rate = {tried.step.rate: tried for tried in self._tried}
        best, bound = by_rate.get(search.passed or 0), by_rate.get(search.refused or 0)
        code, limited_by, limit = self._conclude(best, bound, gone)
        for tried in filter(None, (best, bound)):
            for warning in tried.judged.warnings:
                run.warn(warning.code, f"At {tried.step.rate:,.12g} calls/s: {warning.message}")
        if best is None:
            verdict = f"No rate passed. {limit}"
        else:
            verdict = f"Capacity: {'' if limited_by == 'gate' else 'at least '}{best.step.rate:,.12g} calls/s. {limit}"
        return CapacityReport(
            format=FORMAT,
            kind="capacity",
            exit_code=int(code),
            verdict=verdict,
            server=self._planned.survey.server,
            run=CapacityRun(
                seed=self._options.seed,
                actors=len(pool.handles),
                nodes=pool.nodes,
                step_s=self._options.step_secs,
                duration_s=time.monotonic() - self._began,
                http_engine=self._planned.survey.http_engine,
                complete=code in (Exit.PASSED, Exit.FAILED),
            ),
            capacity_rps=search.passed,
            limited_by=limited_by,
            limit=limit,
            steps=[tried.step for tried in self._tried],
            tools=[figures.row_of(n, t, best.step.duration_s) for n, t in best.judged.rows.items()]
            if best
            else [],
            skipped_tools=self._planned.skipped,
            warnings=run.warnings,
        )

    def _conclude(self, best: _Tried | None, bound: _Tried | None, gone: str | None) -> tuple[Exit, str, str]:
        if self._run.interrupted.is_set():
            return Exit.INTERRUPTED, "interrupted", "The search was interrupted."
        if self._must_end:
            return Exit.INCOMPLETE, "generator", "An actor was lost."
        if bound is None:
            return Exit.PASSED, "max-rate", "That is --max-rate."
        at = f"At {bound.step.rate:,.12g} calls/s"
        if gone:
            return Exit.INCOMPLETE, "server-gone", f"{at}, the server stopped serving: {gone}."
        if bound.step.outcome == "inconclusive":
            return Exit.INCOMPLETE, "generator", f"{at}, {bound.step.reason}."
        return Exit.PASSED if best else Exit.FAILED, "gate", f"{at}, {bound.step.reason}."


def _outcome(judged: Judged, merge: Merge, secs: float) -> tuple[str, str | None]:
    if judged.failed_gates:
        return "failed", judged.failed_gates[0].describe()
    if judged.server_gone:
        return "failed", "the server stopped serving"
    if judged.our_fault:
        return "inconclusive", judged.our_fault
    medians = [point.p50_ms or 0.0 for point in merge.timeline[: int(secs)]]
    if len(medians) >= 3 and all(earlier < later for earlier, later in pairwise(medians)):
        growth = min((medians[-1] - medians[0]) / (len(medians) - 1), medians[-1] - medians[-2])
        if growth > _QUEUE_GROWTH_MS:
            return "failed", f"the server fell behind, and its queue grew by {growth:,.0f} ms a second"
    return "passed", None
