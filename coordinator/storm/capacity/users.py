"""Capacity by users. They stay from step to step, and only the difference moves."""

from coordinator.reports.text import plural, shorten
from coordinator.run.context import Run
from coordinator.scenario.settings import MAX_USERS
from coordinator.storm.campaign import Campaign
from coordinator.storm.capacity.axis import BURST_SECS, Axis
from coordinator.storm.capacity.outcome import Outcome
from coordinator.storm.capacity.search import Search
from coordinator.storm.merge import Merge
from coordinator.storm.options import CapacityOptions
from coordinator.storm.planning import Planned
from coordinator.storm.verdict import Judged
from workers.storm.census import Census, UserStage, stagger_secs
from workers.storm.delta import HANDSHAKE_ROW, Tally
from workers.storm.plan import Habits, Load, Role

_FIRST_USERS = 10
_SHORTEST_SETTLING_SECS = 0.5
_LONGEST_SAMPLE_SECS = 30.0
_BURST_FACTOR = 2
_BUSY = 0.9


class UserAxis(Axis):
    def __init__(
        self, run: Run[CapacityOptions], planned: Planned, campaign: Campaign, habits: Habits
    ) -> None:
        super().__init__(run, planned, campaign)
        self._think_secs, self._most = habits.think_secs[1], run.options.max_users or MAX_USERS
        self._present = 0

    async def start(self) -> Search:
        return Search(self.options.start_users or _FIRST_USERS, 1, self._most, whole=True)

    async def approach(self, level: float) -> None:
        users = int(level)
        self.begin(f"Bringing {plural(users, 'user')}")
        await self._keep(users, max(self.options.warmup_secs, _SHORTEST_SETTLING_SECS))

    async def hold(self, level: float) -> tuple[Load, Merge]:
        pauses = max(self.calls_in_deck / level, self.planned.plan.traffic.calls_per_turn - 1)
        load = self._load_of(int(level), self.step_secs(2 * self._think_secs * pauses), "measured")
        return load, await self.load(load)

    async def burst(self, limited_at: float) -> Tally:
        return await self._keep(min(_BURST_FACTOR * int(limited_at), self._most), BURST_SECS)

    async def sample(self, level: float) -> Tally:
        return await self._keep(int(level), min(max(1.0, self._think_secs), _LONGEST_SAMPLE_SECS))

    async def trickle(self, passed: float | None) -> Tally:
        return await self.sample(passed or 1)

    async def _keep(self, users: int, secs: float) -> Tally:
        """Their calls, or their handshakes if nobody got as far as a call."""
        merge = await self.load(self._load_of(users, secs, "warmup"))
        return total if (total := merge.total()).count else merge.rows[HANDSHAKE_ROW]

    def _load_of(self, users: int, secs: float, role: Role) -> Load:
        """Any who are missing arrive first."""
        present, self._present = min(users, self._present), users
        stages = [UserStage(secs, users)]
        if users > present:
            ramp_secs = self.options.ramp_secs
            ramp_secs = stagger_secs(users - present, float("inf")) if ramp_secs is None else ramp_secs
            stages.insert(0, UserStage(ramp_secs, present, users))
        census = Census(tuple(stages), present)
        return Load(census.secs, None, users=census, role=role)

    def outcome(self, judged: Judged, merge: Merge, secs: float) -> Outcome:
        handshakes, users = merge.rows[HANDSHAKE_ROW], merge.users
        if (shut_out := users.arrived - users.admitted) and handshakes.errors:
            ((kind, _),) = handshakes.errors.most_common(1)
            why = shorten(handshakes.samples[kind], 160).rstrip(".")
            return "failed", f"the server refused a session to {plural(shut_out, 'user')}: {why}"
        outcome, reason = super().outcome(judged, merge, secs)
        efforts = (share.effort for share in merge.shares.values())
        if outcome == "passed" and any(effort.cpu_secs > _BUSY * effort.wall_secs for effort in efforts):
            return "inconclusive", "the generator was too busy to keep its users' pace; add actors"
        return outcome, reason
