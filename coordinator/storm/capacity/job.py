"""Finding the highest rate that passes the gates."""

import asyncio
import time
from dataclasses import dataclass, replace

import msgspec

from coordinator.pool import local_cores
from coordinator.reports.common import FORMAT, Exit
from coordinator.reports.storm.report import CapacityReport, CapacityRun, CapacityStep
from coordinator.reports.text import timestamp
from coordinator.run.context import Run
from coordinator.run.events import PhaseBegan, StepJudged
from coordinator.scenario.identities import scenario_of
from coordinator.scenario.settings import MAX_RATE, MAX_USERS
from coordinator.storm import figures, gates
from coordinator.storm.campaign import Campaign, open_campaign
from coordinator.storm.capacity.limiter import is_rate_limit, met_limiter, rate_limited
from coordinator.storm.capacity.outcome import conclude_search, step_outcome
from coordinator.storm.capacity.search import Search
from coordinator.storm.capacity.users import UserSearch
from coordinator.storm.merge import Merge
from coordinator.storm.options import CapacityOptions
from coordinator.storm.planning import Planned, plan_storm
from coordinator.storm.publishing import published
from coordinator.storm.users import assign_sessions, habits_of, refuse_habits
from coordinator.storm.verdict import Judged, judge, reach_of
from farm.client import FarmError, Kind
from workers.storm.delta import is_unanswered
from workers.storm.plan import Load
from workers.storm.schedule import Stage

DEFAULT_MAX_ERROR_RATE = 1.0
"""Without it, a server that sheds load with quick refusals would pass any rate."""

_PROBE_CALLERS = 32
_DRAIN_SECS = 30.0
_DRAIN_LOOK_CALLS = 4
_DRAIN_RATE = 20.0
_SPENDING_FACTOR = 4
_SPENDING_LOOK_SECS = 0.25
_JITTER_SECS = 0.05
_LIMITED_FOR_GOOD = (
    "a rate limiter began to refuse every call ({}). If it counts over a longer time than a step, "
    "raise --step-secs to match"
)


@dataclass(frozen=True, slots=True)
class _Tried:
    step: CapacityStep
    judged: Judged
    details: figures.Details

    @property
    def worth_another_try(self) -> bool:
        """Whether one stall of ours may be all that spoilt it."""
        judged = self.judged
        return self.step.outcome == "inconclusive" and not (judged.total.dropped or judged.uncalled)


@published
async def run_capacity(run: Run[CapacityOptions]) -> CapacityReport:
    options = run.options
    scenario = scenario_of(run, options.scenario)
    habits = habits_of(run, scenario, options.max_users or MAX_USERS) if options.by == "users" else None
    if not habits:
        refuse_habits(options, "--by users")
    flags = (
        options.threshold_p95_ms,
        options.threshold_p99_ms,
        options.threshold_first_progress_ms,
        options.max_error_rate,
    )
    if set(flags) == {None} and not (scenario and (scenario.limits.for_all or scenario.limits.by_row)):
        raise FarmError(
            "Capacity is the highest rate that passes the gates, so give one: --threshold-p95-ms X."
        )
    async with run.active(), plan_storm(run, options, scenario) as planned:
        planned = await assign_sessions(run, planned, habits)
        for_all = {gates.ERROR_RATE: DEFAULT_MAX_ERROR_RATE, **planned.limits.for_all}
        planned = replace(planned, limits=replace(planned.limits, for_all=for_all))
        # Half the cores, since the server is often on the same machine.
        async with open_campaign(run, planned, local_cores() // 2 or 1, options.concurrency) as campaign:
            job = (
                UserSearch(run, planned, campaign, habits)
                if habits
                else _CapacityJob(run, options, planned, campaign)
            )
            report = await job.search()
            setup_calls = planned.reach.calls + await campaign.tear_down()
            return msgspec.structs.replace(
                report,
                run=msgspec.structs.replace(
                    report.run, setup_calls=setup_calls, started_at=timestamp(run.started_at)
                ),
            )


class _CapacityJob:
    def __init__(
        self, run: Run[CapacityOptions], options: CapacityOptions, planned: Planned, campaign: Campaign
    ) -> None:
        self._run, self._options, self._planned, self._campaign = run, options, planned, campaign
        self._tried: list[_Tried] = []
        self._phase = ""
        self._began = time.monotonic()
        self._limited_at: float | None = None
        """A rate at which the server's rate limiter refused calls."""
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
            if tried.worth_another_try and not self._must_end:
                await self._drain()
                tried = await self._try(rate)
            if self._must_end:
                break
            search.record(rate, tried.step.outcome == "passed")
            if tried.step.outcome == "passed":
                continue
            if tried.step.outcome == "inconclusive" and tried.judged.uncalled and not search.passed:
                break  # A lower rate would reach fewer tools still.
            if not self._limited_at and met_limiter(tried.judged.total):
                self._limited_at = rate
                self._doubt_passes(search)
            if search.next_rate() or tried.judged.server_stop:
                gone = await self._drain()
        return self._report(search, gone)

    def _doubt_passes(self, search: Search) -> None:
        search.forget_passes()
        for place, tried in enumerate(self._tried):
            if tried.step.outcome == "passed":
                why = "it may have passed on the rate limiter's allowance for bursts"
                step = msgspec.structs.replace(tried.step, outcome="inconclusive", reason=why)
                self._tried[place] = replace(tried, step=step)

    async def _spend_allowance(self, limited_at: float) -> None:
        """A limiter saves up for bursts, on which a short step would pass a rate that a longer run would not."""
        options = self._options
        rate = min(_SPENDING_FACTOR * limited_at, options.max_rate or MAX_RATE)
        load = self._steady(max(_SPENDING_LOOK_SECS, 1 / rate), rate)
        deadline = time.monotonic() + options.step_secs
        self._begin("Using up the rate limiter's allowance")
        while not self._must_end and time.monotonic() < deadline:
            if rate_limited((await self._load(load)).total()):
                break

    async def _await_admission(self, rate: float) -> None:
        """Keeps to `rate` until the limiter lets calls in again, or a step would fail at its start at any rate."""
        load = self._steady(min(self._calls_in_deck, _DRAIN_LOOK_CALLS) / rate, rate)
        deadline, admitted = time.monotonic() + self._options.step_secs, False
        while not self._must_end:
            await asyncio.sleep(1 / rate + _JITTER_SECS)
            if admitted or time.monotonic() > deadline:
                break
            admitted = not rate_limited((await self._load(load)).total())

    @property
    def _must_end(self) -> bool:
        pool = self._campaign.pool
        return self._run.interrupted.is_set() or len(pool.alive) < len(pool.handles)

    async def _first_guess(self) -> float:
        """Warms the server up. Unless a rate is given, that is in a closed loop, which shows where to start."""
        options = self._options
        given = options.start_rate or (options.max_rate and options.max_rate / 2)
        self._begin("Warming up")
        if given:
            if secs := options.warmup_secs:
                await self._load(self._steady(secs, given))
            return given
        merge = await self._load(Load(max(options.warmup_secs, 0.5), options.concurrency or _PROBE_CALLERS))
        total = merge.total()
        served = (total.count - total.errors.total()) / (merge.elapsed_secs or 1)
        if met_limiter(total):
            self._limited_at = max(served, 1.0)
        await self._drain()
        return 0.9 * served

    def _steady(self, secs: float, rate: float) -> Load:
        return Load(secs, self._options.concurrency, schedule=self._planned.schedule([Stage(secs, rate)]))

    def _begin(self, phase: str) -> None:
        self._phase = phase
        self._run.emit(PhaseBegan(phase))

    async def _load(self, load: Load) -> Merge:
        return await self._campaign.load(load, self._phase)

    async def _try(self, rate: float) -> _Tried:
        if self._limited_at:
            await self._spend_allowance(self._limited_at)
            await self._await_admission(rate)
        secs = max(self._options.step_secs, min(self._calls_in_deck / rate, 6 * self._options.step_secs))
        load = replace(self._steady(secs, rate), role="measured")
        self._begin(f"Trying {rate:,.12g} calls/s")
        merge = await self._campaign.load(load, self._phase, lambda merge: self._already_failed(merge, secs))
        judged = judge(
            self._planned.plan,
            self._planned.limits,
            load,
            merge,
            lost_actors=self._campaign.lost_actors,
            reach=self._planned.reach,
        )
        outcome, reason = step_outcome(judged, merge, secs)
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
            started_at=timestamp(merge.started_at) if merge.started_at else None,
        )
        self._run.emit(StepJudged(step))
        self._tried.append(_Tried(step, judged, figures.details(merge, self._planned.plan.traffic.rows)))
        return self._tried[-1]

    def _already_failed(self, merge: Merge, secs: float) -> bool:
        """Ends a step that no later call can save, which spares the server and the user's time."""
        done = min(1.0, len(merge.timeline) / secs)
        rows = enumerate(self._planned.plan.traffic.rows)
        return done < 1 and any(
            gates.beyond_hope(merge.rows[row], self._planned.limits.of(name), done) for row, name in rows
        )

    async def _drain(self) -> str | None:
        """Makes a few calls at a time until they stop getting quicker. Returns why not, if the server stays away."""
        deadline, last_mean = time.monotonic() + max(_DRAIN_SECS, self._options.step_secs), None
        calls = min(self._calls_in_deck, _DRAIN_LOOK_CALLS)  # One broken tool is no outage.
        rate = min(self._options.max_rate or MAX_RATE, _DRAIN_RATE)
        while not self._must_end:
            self._begin("Letting the server drain")
            await asyncio.sleep(1 / rate)  # A phase ends with its last call, so the next gap is ours to keep.
            total = (await self._load(self._steady(calls / rate, rate))).total()
            # Once every tool has been seen to work, a refusal of any kind is trouble.
            worked = any(tried.step.outcome == "passed" for tried in self._tried)
            trouble = [
                kind for kind in +total.errors if worked or is_unanswered(kind) or is_rate_limit(kind, total)
            ]
            away = trouble and sum(total.errors[kind] for kind in trouble) == total.count
            if not away:
                mean = total.latency.mean or 0.0
                # A limiter keeps no queue, and saves up again while we wait.
                if self._limited_at or (last_mean is not None and mean >= 0.7 * last_mean):
                    break
                last_mean = mean
            if Kind.SERVER_EXITED in trouble or time.monotonic() > deadline:
                if away and met_limiter(total):
                    return _LIMITED_FOR_GOOD.format(total.samples[trouble[0]])
                gone = away or Kind.SERVER_EXITED in trouble
                return f"the server stopped serving: {total.samples[trouble[0]]}" if gone else None
        return None

    def _report(self, search: Search, gone: str | None) -> CapacityReport:
        run, pool = self._run, self._campaign.pool
        by_rate = {tried.step.rate: tried for tried in self._tried}
        best, bound = by_rate.get(search.passed or 0), by_rate.get(search.refused or 0)
        code, limited_by, limit = conclude_search(
            run, self._campaign.lost_actors, bound.step if bound else None, gone, passed=bool(best)
        )
        for tried in filter(None, (best, bound)):
            for warning in tried.judged.warnings:
                run.warn(warning.code, f"At {tried.step.rate:,.12g} calls/s: {warning.message}")
        if best is None:
            verdict = f"No rate passed. {limit}"
        else:
            verdict = f"Capacity: {'' if limited_by == 'gate' else 'at least '}{best.step.rate:,.12g} calls/s. {limit}"
        if judged := best or bound:
            verdict = f"{verdict} {reach_of(judged.judged)}".rstrip()
        shown = best or (self._tried[-1] if self._tried else None)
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
            tools=figures.tool_rows(best.judged.rows, best.step.duration_s, self._planned.reach)
            if best
            else [],
            skipped_tools=self._planned.skipped,
            warnings=run.warnings,
            **(shown.details if shown else figures.Details()),
        )
