"""The requests of a case that were sent without waiting for their replies."""

import asyncio
import time

from farm import jsontext
from farm.jsontext import Json
from workers.fuzz.cases.steps import MARKER, Step
from workers.fuzz.execute.session import RawSession
from workers.fuzz.execute.transcript import Exchange

_HTTP_CALLS_AT_ONCE = 32
# So that a short listen backlog, which drops connections, is not taken for a hang.
_HTTP_SPACING_SECS = 0.002
_BURST_SECS = 5.0
_BURST_BYTES = 16 << 20


class Overlap:
    def __init__(self, patience: float) -> None:
        self.started: list[tuple[RawSession, Exchange]] = []
        self._patience, self._backlog_secs = patience, 0.0

    def affordable(self, step: Step, before: Exchange | None) -> int:
        """The same call alone, just before, shows what one costs by now. Earlier cases may have made it dear."""
        if not (before and before.step.action == "request" and before.step.params == step.params):
            return step.count
        most = min(_BURST_BYTES / len(before.heard), _BURST_SECS / before.secs) if before.reply else 0
        count = min(step.count, int(most))
        self._backlog_secs = 2 * count * before.secs
        return count

    def start(self, session: RawSession, step: Step, params: Json) -> Exchange:
        """With a number of its own in any MARKER."""
        template = jsontext.dumps(params)
        marker = MARKER.replace("0000", f"{len(self.started) + 1:04}") if MARKER.encode() in template else ""
        params = jsontext.loads(template.replace(MARKER.encode(), marker.encode()))
        self.started.append((session, exchange := session.request(step, params, marker)))
        return exchange

    async def make_room(self) -> bool:
        """For one more on HTTP. False if replies have stopped coming."""
        await asyncio.sleep(_HTTP_SPACING_SECS)
        is_crowded = len(self.started) >= _HTTP_CALLS_AT_ONCE
        return not is_crowded or await self._while_replies_come(self.started[-_HTTP_CALLS_AT_ONCE][1])

    async def settle(self) -> None:
        for session, exchange in self.started:
            if exchange.reply_is_due and not await self._while_replies_come(exchange):
                session.give_up(exchange, self._patience)

    async def _while_replies_come(self, exchange: Exchange) -> bool:
        """Waits for one of many requests. A server that is working through a queue has not hung."""
        while not exchange.ended:
            latest = max(self.started[-1][1].sent, *(session.last_heard for session, _ in self.started))
            if (left := latest + self._patience + self._backlog_secs - time.monotonic()) <= 0:
                return False
            await exchange.wait(left)
        return True
