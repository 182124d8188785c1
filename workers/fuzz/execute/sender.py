"""Sends one request as a client would: it waits out a rate limit, gives input, and follows a task."""

import asyncio
import itertools
import time
from functools import partial

from farm.client import CallError, Kind
from farm.jsontext import Json, JsonObject
from farm.protocol.messages import as_object
from farm.protocol.revisions import MODERN
from farm.protocol.rounds import TASKS_EXTENSION, FollowUp, Rounds, as_task
from workers.fuzz.cases.messages import ANSWERS, CAPABILITIES
from workers.fuzz.cases.steps import Step
from workers.fuzz.execute.session import UNANSWERED, RawSession
from workers.fuzz.execute.throttle import Throttle
from workers.fuzz.execute.transcript import Exchange
from workers.fuzz.execute.unread import wait_unless_unread
from workers.worker import Access

_GLANCE_SECS = 0.03
_TAKES_TASKS: JsonObject = {
    "io.modelcontextprotocol/clientCapabilities": CAPABILITIES | {"extensions": {TASKS_EXTENSION: {}}}
}


class Sender:
    def __init__(self, access: Access, throttle: Throttle, patience: float, confirming: bool) -> None:
        self.access, self._throttle = access, throttle
        self.patience, self.confirming = patience, confirming
        self.was_asked = False
        """A reply asked for input."""

    async def complete(self, session: RawSession, step: Step, params: Json) -> Exchange:
        """Goes through every round that the server asks for."""
        params = self._allowing_a_task(session, step, params)
        exchange = await self.call(session, step, params)
        rounds = Rounds(step.method, params, partial(_answer, step.answer))
        while exchange.reply and (follow_up := rounds.after(exchange.reply)):
            if follow_up.method != step.method:
                await self._follow_task(session, exchange, follow_up, rounds)
                break
            await asyncio.sleep(follow_up.wait_secs)
            exchange = await self.call(session, step, follow_up.params)
        self.was_asked |= rounds.asked
        return exchange

    async def call(self, session: RawSession, step: Step, params: Json) -> Exchange:
        for attempt in itertools.count():
            exchange = session.request(step, params)
            await self.wait(session, exchange)
            if exchange.failure and exchange.failure.kind == Kind.OUR_LIMIT:
                raise CallError(exchange.failure)
            if (pause := self._throttle.pause_after(exchange, attempt)) is None:
                break
            await asyncio.sleep(pause)
        return exchange

    async def notify(self, session: RawSession, message: bytes) -> None:
        await self.glance(session, session.raw(UNANSWERED, message))

    async def delete(self, session: RawSession) -> bool:
        """Returns whether the server ended the session."""
        exchange = Exchange(Step("delete"), None, b"")
        if session.wire.has_session:
            session.expect(exchange)
            session.wire.delete(exchange)
            await self.wait(session, exchange)
        return (exchange.status or 500) < 300

    async def wait(self, session: RawSession, exchange: Exchange) -> None:
        starting = session.wire.owns_server and not session.has_answered
        secs = self.access.connect_timeout_secs if starting else exchange.step.secs or self.patience
        await wait_unless_unread(session, exchange, secs, in_full=self.confirming)

    async def glance(self, session: RawSession, exchange: Exchange) -> None:
        """Waits for a message that need not be answered: on HTTP for its status, and otherwise a moment."""
        if session.wire.has_responses:
            await exchange.wait(min(self.patience, 1.0 + exchange.step.secs))
        elif exchange.step is not UNANSWERED or not session.wire.owns_server:
            await exchange.wait(exchange.step.secs or _GLANCE_SECS)

    async def _follow_task(
        self, session: RawSession, call: Exchange, follow_up: FollowUp | None, rounds: Rounds
    ) -> None:
        async def send(request: FollowUp) -> Exchange:
            step = Step("request", request.method, session=call.step.session)
            return await self.call(session, step, self._allowing_a_task(session, step, request.params))

        last, deadline = call, time.monotonic() + (call.step.secs or self.patience)
        while follow_up and (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(follow_up.wait_secs, left))
            last = await send(follow_up)
            follow_up = rounds.after(last.reply) if last.reply else None
        # Oracles see the call as it was sent, with the task's outcome. A task may take long, which is no hang.
        call.status, call.failure, call.secs = last.status, last.failure, time.monotonic() - call.sent
        if follow_up or last.reply is None:
            call.reply, call.result, call.succeeded = None, {}, False
            call.cancelled = bool(follow_up) or (
                last.method == "tasks/result" and last.failed_by(Kind.TIMEOUT)
            )
        else:
            call.take(rounds.outcome(last.reply) | {"id": as_object(call.reply).get("id")}, last.heard)
        if call.cancelled and (cancellation := rounds.cancellation):
            await send(cancellation)

    def _allowing_a_task(self, session: RawSession, step: Step, params: Json) -> Json:
        """What the case itself says stays as it is."""
        if not isinstance(params, dict) or not (
            step.method == "tools/call" or step.method.startswith("tasks/")
        ):
            return params
        if session.revision == MODERN:
            return params | {"_meta": _TAKES_TASKS | as_object(params.get("_meta"))}
        tools = self.access.task_tools
        return (
            params | as_task(self.patience) | params if tools and str(params.get("name")) in tools else params
        )


def _answer(odd: Json, method: str) -> Json:
    if odd is None:
        return ANSWERS.get(method)
    return odd if (result := as_object(odd).get("result")) is None else result
