"""`--against`: loading a baseline and the target in turn, in short slices of the same calls."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from coordinator.compare.judging import conclude
from coordinator.compare.paired import FEWEST_PAIRS, Pairs
from coordinator.reports.common import Exit, SkippedTool
from coordinator.reports.comparison import SERVED, TYPICAL, Change, Comparison
from coordinator.run.context import Run
from coordinator.storm.against.slices import JoinedSlices
from coordinator.storm.campaign import Campaign
from coordinator.storm.gates import ERROR_RATE
from coordinator.storm.merge import Merge
from coordinator.storm.options import StormOptions
from coordinator.storm.outages import Stop, server_stop
from coordinator.storm.planning import Planned
from coordinator.target.survey import Survey, surveying
from farm.client import FarmError, Stdio, Target
from workers.storm.delta import Tally
from workers.storm.plan import Load, Role, Traffic
from workers.storm.schedule import Stage

_SHORTEST_SLICE_SECS = 0.1
_MOST_PAIRS = 300
_FEWEST_TURNS = 2
_MOST_DOUBT_PCT = 20
"""A run that cannot rule out a slowdown this far past the tolerance has shown nothing."""
_GATES_ON_SLICES = (
    "The target rests while the baseline is loaded, so no queue has time to grow. "
    "Whether it carries this load for long is for a storm without --against to show."
)


async def plan_against(run: Run[StormOptions], planned: Planned) -> tuple[Planned, Survey | None]:
    """Looks at the baseline, if there is one, and leaves out of the plan what only the target can do."""
    if (target := run.options.against) is None:
        return planned, None
    if isinstance(target, Stdio) and planned.plan.sessions != "shared":
        raise FarmError(
            f"Sessions per {planned.plan.sessions} need HTTP: a launched baseline has just the one."
        )
    if planned.launched:  # Both start afresh, so that neither is the warmer.
        await planned.launched.close()
    baseline = await _survey(run, target)
    traffic = _for_tools(planned.plan.traffic, {tool.name for tool in baseline.tools})
    if not traffic.deck:
        raise FarmError("Nothing to compare: the baseline has none of the tools to be called.")
    new = [row for row in planned.plan.traffic.rows if row not in traffic.rows]
    skipped = planned.skipped + [SkippedTool(row, "the baseline lacks it") for row in new]
    spoken = [f"{each.protocol} over {each.transport}" for each in (baseline.server, planned.survey.server)]
    if spoken[0] != spoken[1]:
        run.warn(
            "different-settings",
            f"The baseline speaks {spoken[0]} and the target {spoken[1]}, so a change may not be the server's doing.",
        )
    if any(planned.limits.of(row).keys() - {ERROR_RATE} for row in traffic.rows):
        run.warn("gates-on-slices", _GATES_ON_SLICES)
    return replace(
        planned, plan=replace(planned.plan, traffic=traffic), skipped=skipped, launched=None
    ), baseline


async def _survey(run: Run[StormOptions], target: Target) -> Survey:
    """It gets the target's credentials, and a launched one the target's sandbox."""
    run.redact.add(*target.secrets())
    baseline = copy.copy(run)
    try:
        if isinstance(target, Stdio) and (ours := run.target.launch) and ours.sandbox:
            target = await run.installed(replace(target, sandbox=ours.sandbox, allow_hosts=ours.allow_hosts))
        baseline.target = target
        async with surveying(baseline) as (found, _):
            return found
    except FarmError as error:
        raise FarmError(f"--against: {error}") from None


def _for_tools(traffic: Traffic, tools: set[str]) -> Traffic:
    """Without the flows that call any other."""
    kept = {
        place: flow
        for place, flow in enumerate(traffic.flows)
        if all(step.method != "tools/call" or step.variants[0].get("name") in tools for step in flow.steps)
    }
    places = {old: new for new, old in enumerate(kept)}
    rows = {old: new for new, old in enumerate(sorted({s.row for flow in kept.values() for s in flow.steps}))}
    return replace(
        traffic,
        rows=tuple(traffic.rows[row] for row in rows),
        flows=tuple(
            replace(flow, steps=tuple(replace(s, row=rows[s.row]) for s in flow.steps))
            for flow in kept.values()
        ),
        deck=tuple(places[flow] for flow in traffic.deck if flow in places),
    )


@dataclass(frozen=True, slots=True)
class _Side:
    role: Role
    slices: JoinedSlices
    launched: bool

    def stop(self, *, open_loop: bool) -> Stop | None:
        return server_stop(self.slices.merge, launched=self.launched, open_loop=open_loop)


class Interleaver:
    def __init__(
        self, run: Run[StormOptions], campaign: Campaign, planned: Planned, baseline: Survey
    ) -> None:
        self._run, self._campaign, self._planned, self._baseline = run, campaign, planned, baseline
        self._traffic, self._rate = planned.plan.traffic, run.options.rate
        workers = [handle.index for handle in campaign.pool.alive]
        self._old = _Side("baseline", JoinedSlices(workers), isinstance(baseline.access.target, Stdio))
        self._new = _Side("measured", JoinedSlices(workers), isinstance(run.target, Stdio))
        self._pairs = Pairs(run.options.tolerance)

    async def load(self, whole: Load, should_stop: Callable[[Merge], bool]) -> Merge:
        """Both servers share `whole.secs`. Returns the target's result."""
        began, first_turn = time.monotonic(), 0
        turns = self._turns_for(whole, 0, None)
        target = self._new.slices.merge
        overdue = began + whole.secs + self._planned.plan.access.timeout_secs
        while time.monotonic() < began + whole.secs and not self._must_end:
            load, merges = self._slice(whole, turns, first_turn), {}
            # Each goes first in turn, so that a trend in the machine's speed favours neither.
            for side in (self._old, self._new)[:: -1 if self._pairs.count % 2 else 1]:
                merges[side.role] = merge = await self._campaign.load(
                    replace(load, role=side.role), None, lambda _: time.monotonic() > overdue, side.slices.add
                )
                side.slices.end_slice(merge.elapsed_secs)
                side.slices.merge.started_at = side.slices.merge.started_at or merge.started_at
            if self._run.interrupted.is_set() or self._campaign.lost_actors:
                break
            old, new = merges["baseline"], merges["measured"]
            secs = None if self._rate else (old.elapsed_secs, new.elapsed_secs)
            self._pairs.add(self._rows(old), self._rows(new), secs)
            first_turn += turns
            turns = self._turns_for(whole, turns, max(old, new, key=lambda merge: merge.elapsed_secs))
            if len(target.timeline) > int(target.elapsed_secs - new.elapsed_secs):
                self._run.emit(target.interval("Storming the target", replace(whole, secs=whole.secs / 2)))
                if should_stop(target):
                    break
        self._old.slices.finish()
        return self._new.slices.finish()

    def comparison(self) -> Comparison:
        old, new = self._old.slices.merge, self._new.slices.merge
        old_stop, new_stop = (side.stop(open_loop=bool(self._rate)) for side in (self._old, self._new))
        changes = list(self._pairs.changes(self._rows(old), self._rows(new)))
        if new_stop and not old_stop:
            changes.insert(0, Change(None, SERVED, old.elapsed_secs, new_stop.at_secs, "worse"))
        before, after = (
            {tool.name for tool in found.tools} for found in (self._baseline, self._planned.survey)
        )
        tolerance = self._run.options.tolerance
        code, verdict = conclude(changes, tolerance, self._lacking(changes), len(before - after))
        if old_stop:  # Whatever looks worse beside a server that is gone.
            code, verdict = (
                Exit.INCOMPLETE,
                f"Cannot tell: the baseline {old_stop.describe()}: {old_stop.why}",
            )
        return Comparison(
            exit_code=int(code),
            verdict=verdict,
            compared="storm",
            tolerance_pct=tolerance,
            old=self._baseline.server,
            new=self._planned.survey.server,
            changes=changes,
            only_in_old=sorted(before - after),
            only_in_new=sorted(after - before),
            warnings=[],
            pairs=self._pairs.count,
        )

    @property
    def _must_end(self) -> bool:
        # While it runs, only a server that is plainly gone: one that hangs may yet come back.
        gone = any(
            share.ending and share.ending.look and side.stop(open_loop=bool(self._rate))
            for side in (self._old, self._new)
            for share in side.slices.merge.shares.values()
        )
        return gone or self._run.interrupted.is_set() or self._campaign.lost_actors > 0

    def _lacking(self, changes: list[Change]) -> str | None:
        if (pairs := self._pairs.count) < FEWEST_PAIRS:
            return f"only {pairs} pairs of slices fitted in the run, and it takes {FEWEST_PAIRS}; raise --duration-secs"
        typical = next(change for change in changes if change.tool is None and change.metric == TYPICAL)
        if typical.worst_case is None:
            return "too few calls succeeded on both servers"
        if typical.doubt > self._run.options.tolerance + _MOST_DOUBT_PCT:
            worst = typical.change_to(typical.worst_case)
            return f"the run is too noisy to rule out latency {worst}; raise --duration-secs"
        return None

    def _rows(self, merge: Merge) -> dict[str, Tally]:
        return {name: merge.rows[row] for row, name in enumerate(self._traffic.rows)}

    def _turns_for(self, whole: Load, last_turns: int, slower: Merge | None) -> int:
        """A slice is a count of turns, and not a time, so that the slower server gets the same calls."""
        secs = max(_SHORTEST_SLICE_SECS, whole.secs / 2 / _MOST_PAIRS)
        if self._rate:
            return max(_FEWEST_TURNS, round(secs * self._rate / self._traffic.calls_per_turn))
        fitting = last_turns * secs / slower.elapsed_secs if slower and slower.elapsed_secs else 0
        return max(whole.concurrency or 1, round(min(fitting, 4 * last_turns)))

    def _slice(self, whole: Load, turns: int, first_turn: int) -> Load:
        traffic = self._traffic
        steps = [len(traffic.flows[flow].steps) for flow in traffic.deck_from(first_turn)]
        rounds, rest = divmod(turns, len(steps))
        load = replace(whole, requests=rounds * sum(steps) + sum(steps[:rest]), first_turn=first_turn)
        if not self._rate:
            return load
        secs = turns * traffic.calls_per_turn / self._rate
        return replace(load, secs=secs, schedule=self._planned.schedule([Stage(secs, self._rate)]))
