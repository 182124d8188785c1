"""Finding the most users that pass the gates. Users stay from step to step, and only the difference moves."""

import time
from dataclasses import dataclass

from coordinator.reports.common import FORMAT, Exit
from coordinator.reports.storm.report import CapacityReport, CapacityRun, CapacityStep
from coordinator.reports.text import plural, shorten, timestamp
from coordinator.run.context import Run
from coordinator.run.events import PhaseBegan, StepJudged
from coordinator.scenario.settings import MAX_USERS
from coordinator.storm import figures
from coordinator.storm.campaign import Campaign
from coordinator.storm.capacity.outcome import conclude_search, step_outcome
from coordinator.storm.capacity.search import Search
from coordinator.storm.merge import Merge
from coordinator.storm.options import CapacityOptions
from coordinator.storm.planning import Planned
from coordinator.storm.users import check_identities
from coordinator.storm.verdict import Judged, judge, reach_of
from workers.storm.census import Census, UserStage, stagger_secs
from workers.storm.delta import HANDSHAKE_ROW
from workers.storm.plan import Habits, Load, Role

_FIRST_USERS = 10
_SHORTEST_SETTLING_SECS = 0.5
_RECOVERY_SECS = 30.0
_LONGEST_STEP_FACTOR = 6
_BUSY = 0.9


@dataclass(frozen=True, slots=True)
class _Held:
    step: CapacityStep
    judged: Judged
    details: figures.Details


class UserSearch:
    def __init__(
        self, run: Run[CapacityOptions], planned: Planned, campaign: Campaign, habits: Habits
    ) -> None:
        self._run, self._options, self._planned, self._campaign = run, run.options, planned, campaign
        self._habits = habits
        self._held: dict[float | None, _Held] = {}
        self._present = 0
        self._began = time.monotonic()

    async def search(self) -> CapacityReport:
        options = self._options
        search = Search(options.start_users or _FIRST_USERS, 1, options.max_users or MAX_USERS, whole=True)
        gone = None
        while (users := search.next_rate()) and not (gone or self._must_end):
            await self._bring(int(users))
            if self._must_end:
                break
            held = await self._hold(int(users))
            if self._must_end:
                break
            search.record(users, held.step.outcome == "passed")
            if held.step.outcome == "inconclusive" and held.judged.uncalled and not search.passed:
                break  # Fewer users would reach fewer tools still.
            if held.step.outcome != "passed" and (held.judged.total.unanswered or held.judged.server_stop):
                gone = await self._recover(int(search.passed or 1))
        return self._report(search, gone)

    @property
    def _must_end(self) -> bool:
        return self._run.interrupted.is_set() or self._campaign.lost_actors > 0

    async def _load(self, phase: str, present: int, *stages: UserStage, role: Role = "warmup") -> Merge:
        census = Census(stages, present)
        self._present = stages[-1].final_users
        self._run.emit(PhaseBegan(phase))
        return await self._campaign.load(Load(census.secs, None, users=census, role=role), phase)

    async def _bring(self, users: int) -> None:
        """Nothing is judged until they are all there."""
        present, ramp_secs = min(users, self._present), self._options.ramp_secs
        if ramp_secs is None or users == present:
            ramp_secs = stagger_secs(users - present, float("inf"))
        settling = UserStage(max(self._options.warmup_secs, _SHORTEST_SETTLING_SECS), users)
        await self._load(
            f"Bringing {plural(users, 'user')}", present, UserStage(ramp_secs, present, users), settling
        )

    async def _hold(self, users: int) -> _Held:
        planned, step_secs = self._planned, self._options.step_secs
        calls_in_deck = len(planned.plan.traffic.deck) * planned.plan.traffic.calls_per_turn
        for_every_tool = (
            2
            * self._habits.think_secs[1]
            * max(calls_in_deck / users, planned.plan.traffic.calls_per_turn - 1)
        )
        secs = max(step_secs, min(for_every_tool, _LONGEST_STEP_FACTOR * step_secs))
        merge = await self._load(
            f"Trying {plural(users, 'user')}", users, UserStage(secs, users), role="measured"
        )
        judged = judge(
            planned.plan,
            planned.limits,
            Load(secs, None),
            merge,
            lost_actors=self._campaign.lost_actors,
            reach=planned.reach,
        )
        outcome, reason = (
            ("inconclusive", "interrupted")
            if self._run.interrupted.is_set()
            else _outcome(judged, merge, secs)
        )
        total = figures.row_of("total", judged.total, merge.elapsed_secs)
        step = CapacityStep(
            users=users,
            rate=round(total.throughput_rps or 0, 3),
            outcome=outcome,
            reason=reason,
            duration_s=merge.elapsed_secs,
            total=total,
            gates=judged.gates,
            started_at=timestamp(merge.started_at) if merge.started_at else None,
        )
        self._run.emit(StepJudged(step))
        self._held[users] = _Held(step, judged, figures.details(merge, planned.plan.traffic.rows))
        return self._held[users]

    async def _recover(self, users: int) -> str | None:
        """Keeps few users until all their calls are answered. Returns why not, if the server stays away."""
        deadline = time.monotonic() + _RECOVERY_SECS
        while not self._must_end:
            stage = UserStage(max(1.0, min(self._habits.think_secs[1], _RECOVERY_SECS)), users)
            merge = await self._load("Letting the server recover", min(users, self._present), stage)
            tally = merge.total()
            if not tally.count:
                tally = merge.rows[HANDSHAKE_ROW]
            if not tally.unanswered:
                break
            if time.monotonic() > deadline:
                why = next(iter(tally.samples.values()), "")
                return f"the server stopped serving: {why}" if tally.unanswered == tally.count else None
        return None

    def _report(self, search: Search, gone: str | None) -> CapacityReport:
        run, pool = self._run, self._campaign.pool
        best, bound = self._held.get(search.passed), self._held.get(search.refused)
        code, limited_by, limit = conclude_search(
            run, self._campaign.lost_actors, bound.step if bound else None, gone, passed=bool(best)
        )
        for held in filter(None, (best, bound)):
            for warning in held.judged.warnings:
                run.warn(warning.code, f"At {plural(int(held.step.load), 'user')}: {warning.message}")
        check_identities(run, int(search.refused or search.passed or 0))
        verdict = (
            f"Not even one user passed. {limit}"
            if limited_by == "gate"
            else f"No number of users passed. {limit}"
        )
        if best:
            at_least = "" if limited_by == "gate" else "at least "
            verdict = f"Capacity: {at_least}{plural(int(best.step.load), 'user')}. {limit}"
        shown = best or bound
        return CapacityReport(
            format=FORMAT,
            kind="capacity",
            exit_code=int(code),
            verdict=f"{verdict} {reach_of(shown.judged) if shown else ''}".rstrip(),
            server=self._planned.survey.server,
            run=CapacityRun(
                seed=self._options.seed,
                actors=len(pool.handles),
                nodes=pool.nodes,
                step_s=self._options.step_secs,
                by="users",
                think_ms=self._habits.think_ms,
                duration_s=time.monotonic() - self._began,
                http_engine=self._planned.survey.http_engine,
                complete=code in (Exit.PASSED, Exit.FAILED),
            ),
            capacity_rps=None,
            capacity_users=best.step.users if best else None,
            limited_by=limited_by,
            limit=limit,
            steps=[held.step for held in self._held.values()],
            tools=figures.tool_rows(best.judged.rows, best.step.duration_s, self._planned.reach)
            if best
            else [],
            skipped_tools=self._planned.skipped,
            warnings=run.warnings,
            **(shown.details if shown else figures.Details()),
        )


def _outcome(judged: Judged, merge: Merge, secs: float) -> tuple[str, str | None]:
    handshakes, users = merge.rows[HANDSHAKE_ROW], merge.users
    if (shut_out := users.arrived - users.admitted) and handshakes.errors:
        ((kind, _),) = handshakes.errors.most_common(1)
        why = shorten(handshakes.samples[kind], 160).rstrip(".")
        return "failed", f"the server refused a session to {plural(shut_out, 'user')}: {why}"
    outcome, reason = step_outcome(judged, merge, secs)
    efforts = (share.effort for share in merge.shares.values())
    if outcome == "passed" and any(effort.cpu_secs > _BUSY * effort.wall_secs for effort in efforts):
        return "inconclusive", "the generator was too busy to keep its users' pace; add actors"
    return outcome, reason
