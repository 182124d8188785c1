"""Under load, nothing says which call caused an upstream request. So afterwards each tool is called alone."""

import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from coordinator.pool import Handle
from farm.meaning.contents import holds_data
from workers.storm.backstage import Backstage, Seen
from workers.storm.lone_calls import LoneOutcome
from workers.storm.plan import Traffic, UpstreamFault
from workers.storm.worker import StormWorker

_ROUNDS = 3
_BUDGET_SECS, _REPEATING_SECS = 20, 3
_BACKLOG_SECS, _STRAGGLER_SECS = 0.1, 0.02
_TELLING_DELAY_SECS = 0.25


@dataclass(frozen=True, slots=True)
class LoneCall:
    outcome: LoneOutcome
    seen: Seen


class Prober:
    """Its methods may raise WorkerLost. `served` is the backstage of a server that the coordinator launched."""

    def __init__(
        self,
        handle: Handle[StormWorker],
        served: Backstage | None,
        traffic: Traffic,
        latency_secs: tuple[float, float],
    ) -> None:
        self._handle, self._served, self._traffic, self._latency_secs = handle, served, traffic, latency_secs

    async def look(self, quiet_secs: float = 0) -> Seen:
        if self._served:
            return await self._served.look(quiet_secs)
        return await self._handle.call(StormWorker.look_backstage, quiet_secs)

    async def survey(self) -> dict[int, list[LoneCall]]:
        """A few calls for each row, as far as the time goes."""
        calls: defaultdict[int, list[LoneCall]] = defaultdict(list)
        began = time.monotonic()
        await self.look(_BACKLOG_SECS + self._latency_secs[1])
        await self._prepare((0, 0))
        for variant in range(_ROUNDS):
            deadline = began + (_REPEATING_SECS if variant else _BUDGET_SECS)
            for number, flow in enumerate(self._traffic.flows):
                for place, step in enumerate(flow.steps):
                    if time.monotonic() > deadline:
                        break
                    if call := await self._call(number, place, variant):
                        calls[step.row].append(call)
                    if not (call and call.outcome.succeeded):
                        break
        await self._prepare(self._latency_secs)
        return dict(calls)

    async def hides(self, rows: Collection[int], kind: str) -> dict[int, bool]:
        """Whether each answers with success when its request fails. Those that it could not tell are left out."""
        found: dict[int, bool] = {}
        deadline = time.monotonic() + _BUDGET_SECS
        await self._prepare((0, 0))
        for number, flow in enumerate(self._traffic.flows):
            wanted = [
                place for place, step in enumerate(flow.steps) if step.row in rows and step.row not in found
            ]
            for place, step in enumerate(flow.steps[: max(wanted, default=-1) + 1]):
                good = await self._call(number, place, 0) if time.monotonic() < deadline else None
                if not (good and good.outcome.succeeded):
                    break
                if place in wanted and (hides := await self._hides(number, place, good, kind)) is not None:
                    found[step.row] = hides
        await self._prepare(self._latency_secs)
        return found

    async def _hides(self, flow: int, place: int, good: LoneCall, kind: str) -> bool | None:
        again = await self._call(flow, place, None)
        await self._prepare((_TELLING_DELAY_SECS,) * 2, UpstreamFault(kind))
        bad = await self._call(flow, place, None)
        await self._prepare((0, 0))
        if not (again and bad):
            return None
        # It passed the failure on, had a cache, or did not wait for the request, as with telemetry.
        if not (
            bad.outcome.succeeded and bad.seen.upstream.faulted and bad.outcome.secs >= _TELLING_DELAY_SECS
        ):
            return False
        usual, text = good.outcome.text, bad.outcome.text
        return not holds_data(text) or usual == again.outcome.text != text

    async def _call(self, flow: int, place: int, variant: int | None) -> LoneCall | None:
        await self.look()
        outcome = await self._handle.call(StormWorker.call_alone, flow, place, variant)
        return LoneCall(outcome, await self.look(_STRAGGLER_SECS)) if outcome else None

    async def _prepare(self, latency_secs: tuple[float, float], fault: UpstreamFault | None = None) -> None:
        if self._served:
            await self._served.prepare(latency_secs, fault)
        else:
            await self._handle.call(StormWorker.prepare_backstage, latency_secs, fault)
