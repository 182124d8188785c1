"""Plays the steps of one case, and writes down what happens. Each action is the method of its name."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

from farm import jsontext
from farm.client import CallError, FarmError, Http, Kind
from farm.jsontext import Json, JsonObject
from farm.protocol import requests
from farm.protocol.messages import as_object
from farm.protocol.revisions import MODERN
from farm.schema.values import at, replaced
from workers.fuzz.conversation import ANSWERS, UNANSWERED, Conversation, handshake_params
from workers.fuzz.harvest import harvest
from workers.fuzz.processes import footprint_of, listener_of
from workers.fuzz.steps import CHECK, MARKER, Step
from workers.fuzz.transcript import Exchange, Transcript
from workers.fuzz.wires import StdioWire, StreamableWire
from workers.worker import Access

_GLANCE_SECS = 0.03
_EXIT_SECS = 3.0
_WATCH_SECS = 0.05
_AFTER_A_HANG_SECS = 0.5
_INPUT_ROUNDS = 3
_RATE_LIMIT_TRIES = 4
_LONGEST_RETRY_SECS = 10.0
_HTTP_CALLS_AT_ONCE = 32
# So that a short listen backlog, which drops connections, is not taken for a hang.
_HTTP_SPACING_SECS = 0.002
_CHURN_ROUNDS = 5
_SMALLEST_ROUND = 3
_CHURN_OVERTIME = 3
_BURST_SECS = 5.0
_BURST_BYTES = 32 << 20


class Player:
    def __init__(
        self,
        access: Access,
        main: Conversation,
        connect: Callable[[], Awaitable[Conversation]],
        patience: float,
    ) -> None:
        self.transcript = main.transcript = Transcript(main.revision)
        self.sessions = {0: main}
        self._access, self._new_session, self._patience = access, connect, patience
        self._started: list[tuple[Conversation, Exchange]] = []
        self._markers = 0
        self._backlog_secs = 0.0

    async def perform(self, step: Step) -> None:
        if step.action != "connect" and step.session not in self.sessions:
            return  # It could not be opened, which the next check will show.
        await getattr(self, f"_{step.action.replace('-', '_')}")(step)

    async def _request(self, step: Step) -> None:
        """Sends a request and waits for its reply, giving the input that the server asks for."""
        wire = self.sessions[step.session].wire
        if step.forbidden_by == "dead-session" and not (
            isinstance(wire, StreamableWire) and wire.has_session
        ):
            return  # A server that keeps no sessions has none to refuse.
        params = self._linked(step)
        exchange = await self._call(step, params)
        for _ in range(_INPUT_ROUNDS):
            if exchange.result.get("resultType") != "input_required":
                break
            self.transcript.asked = True
            exchange = await self._call(
                step, {**as_object(params), **_input_for(exchange.result, step.answer)}
            )
        self.transcript.exchanges.append(exchange)

    async def _start(self, step: Step) -> None:
        """Sends `count` requests without waiting for their replies, or fewer if they would be too much work."""
        session = self.sessions[step.session]
        template = jsontext.dumps(self._linked(step))
        count, before = step.count, self.transcript.last
        # The same call alone, just before, shows what one costs by now. Earlier cases may have made it dear.
        if before and before.step.action == "request" and before.step.params == step.params:
            affordable = (
                min(_BURST_BYTES / len(before.heard), _BURST_SECS / before.secs) if before.reply else 0
            )
            count = min(count, int(affordable))
            self._backlog_secs = 2 * count * before.secs
        for _ in range(count):
            self._markers += 1
            marker = MARKER.replace("0000", f"{self._markers:04}") if MARKER.encode() in template else ""
            params = jsontext.loads(template.replace(MARKER.encode(), marker.encode()))
            exchange = session.request(step, params, marker)
            self.transcript.exchanges.append(exchange)
            self._started.append((session, exchange))
            if isinstance(self._access.target, Http):
                await asyncio.sleep(_HTTP_SPACING_SECS)
                crowded = len(self._started) >= _HTTP_CALLS_AT_ONCE
                if crowded and not await self._while_replies_come(self._started[-_HTTP_CALLS_AT_ONCE][1]):
                    return

    async def _raw(self, step: Step) -> None:
        """Sends `text` as it is."""
        session = self.sessions[step.session]
        exchange = session.raw(step, step.text.encode("utf-8", "surrogateescape"))
        self.transcript.exchanges.append(exchange)
        if step.expect == "reply":
            await self._await(session, exchange)
        else:
            await self._glance(session, exchange)

    async def _settle(self, step: Step) -> None:
        """Waits for the started requests, for as long as replies keep coming."""
        for session, exchange in self._started:
            if exchange.reply_is_due and not await self._while_replies_come(exchange):
                session.give_up(exchange, self._patience)

    async def _wait(self, step: Step) -> None:
        """Waits for `secs`, or until the server is gone."""
        wire = self.sessions[step.session].wire
        deadline = time.monotonic() + step.secs
        if isinstance(wire, StdioWire):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(wire.process.exited.wait(), step.secs)
            return
        # A supervisor could have an HTTP server back before a long wait is over.
        while (left := deadline - time.monotonic()) > _WATCH_SECS and self.transcript.serving:
            await asyncio.sleep(_WATCH_SECS)
            await self._check(CHECK)
        if self.transcript.serving:
            await asyncio.sleep(max(0, left))

    async def _cancel(self, step: Step) -> None:
        """Cancels the request that was started last, in the way of the revision and transport."""
        for session, exchange in self._started[-1:]:
            if session.revision == MODERN and isinstance(session.wire, StreamableWire):
                await self._drop(step)
            else:
                exchange.cancelled = True
                await self._glance(session, session.raw(UNANSWERED, requests.cancellation(exchange.id)))

    async def _drop(self, step: Step) -> None:
        """Hangs up on the request that was started last."""
        for session, exchange in self._started[-1:]:
            exchange.cancelled = True
            session.wire.drop(exchange)

    async def _connect(self, step: Step) -> None:
        """Opens a session with no handshake. On stdio that is a new server, in place of the last."""
        with contextlib.suppress(FarmError, TimeoutError):
            session = await self._new_session()
            session.transcript = self.transcript
            self.sessions[step.session] = session
            if isinstance(session.wire, StdioWire):
                self.sessions[0] = session

    async def _handshake(self, step: Step) -> None:
        """Starts the session, in the revisions that have one."""
        session = self.sessions[step.session]
        if session.revision != MODERN:
            asking = Step("request", "initialize", session=step.session, expect=step.expect)
            exchange = await self._call(asking, handshake_params(session.revision))
            self.transcript.exchanges.append(exchange)
            if not exchange.succeeded:
                return
        if isinstance(session.wire, StreamableWire):
            session.wire.set_revision(session.revision)
        if session.revision != MODERN:
            await self._glance(
                session, session.raw(UNANSWERED, requests.notification("notifications/initialized"))
            )

    async def _delete(self, step: Step) -> None:
        """Deletes the session. If the server has none or will not, the session's later steps are left out."""
        session = self.sessions[step.session]
        exchange = Exchange(step, None, b"")
        if isinstance(session.wire, StreamableWire) and session.wire.has_session:
            session.expect(exchange)
            session.wire.delete(exchange)
            await self._await(session, exchange)
        for _, started in self._started:
            started.cancelled = True
        if (exchange.status or 500) >= 300:
            self.sessions[-step.session] = self.sessions.pop(step.session)

    async def _close_input(self, step: Step) -> None:
        """Closes a launched server's standard input, and waits for it to exit."""
        wire = self.sessions[step.session].wire
        if isinstance(wire, StdioWire) and not wire.exit:
            wire.process.close_input()
            await self._wait(Step("wait", secs=_EXIT_SECS))
            self.transcript.outlived_input = not wire.process.exited.is_set()
            self.sessions.clear()

    async def _churn(self, step: Step) -> None:
        """Runs rounds of up to `count` short sessions, and measures a server on this machine after each."""
        wire, target = self.sessions[0].wire, self._access.target
        pid = wire.process.pid if isinstance(wire, StdioWire) else None
        if isinstance(target, Http):
            pid = await asyncio.to_thread(listener_of, target.url)
        deadline = time.monotonic() + _CHURN_OVERTIME * step.secs
        for _ in range(_CHURN_ROUNDS if pid else 1):
            # Slow sessions make a round smaller. One that starts a process is slow, and likeliest to leak it.
            sessions, round_ends = 0, time.monotonic() + step.secs / _CHURN_ROUNDS
            while sessions < step.count and (sessions < _SMALLEST_ROUND or time.monotonic() < round_ends):
                if time.monotonic() > deadline:
                    self.transcript.unfinished = "sessions were too slow to measure their growth"
                    return
                if not await self._visit(step):
                    return
                sessions += 1
            await asyncio.sleep(0.1)  # For what is ended in the background.
            if pid and (footprint := footprint_of(pid, sessions)):
                self.transcript.footprints.append(footprint)

    async def _visit(self, step: Step) -> bool:
        """One short session. A launched server has only one, whose handshake is repeated."""
        number = int(isinstance(self._access.target, Http))
        if number:
            await self._connect(Step("connect", session=number))
        if number not in self.sessions:
            return False
        await self._handshake(Step("handshake", session=number, expect="survival"))
        exchange = await self._call(Step("request", step.method, session=number), step.params)
        if number:
            await self.sessions.pop(number).close()
        return exchange.reply is not None

    async def _check(self, step: Step) -> None:
        """Asks whether the server still serves."""
        session = self.sessions[step.session]
        secs = self._patience
        if any(e.reply_is_due and e.failed_by(Kind.TIMEOUT) for e in self.transcript.exchanges):
            secs = min(secs, _AFTER_A_HANG_SECS)  # The verdict is in, and this only adds to its description.
        asking = Step("check", session.check_method, session=step.session, secs=secs)
        self.transcript.check = await self._call(asking, None)
        if self.transcript.check.failed_by(Kind.CONNECTION_LOST):  # One of its workers may just have retired.
            self.transcript.check = await self._call(asking, None)

    async def check_if_in_doubt(self) -> None:
        troubled = [e for e in self.transcript.exchanges if e.failure or e.failed_inside]
        check = self.transcript.check
        if troubled and self.transcript.serving and (check is None or check.sent < troubled[-1].sent):
            await self.perform(CHECK)

    async def _call(self, step: Step, params: Json) -> Exchange:
        session = self.sessions[step.session]
        for attempt in range(_RATE_LIMIT_TRIES):
            exchange = session.request(step, params)
            await self._await(session, exchange)
            if exchange.failure and exchange.failure.kind == Kind.OUR_LIMIT:
                raise CallError(exchange.failure)
            if exchange.status != 429:
                break
            asked = exchange.failure and exchange.failure.retry_after
            await asyncio.sleep(min(asked or 0.1 * 2**attempt, _LONGEST_RETRY_SECS))
        return exchange

    async def _await(self, session: Conversation, exchange: Exchange) -> None:
        starting = isinstance(session.wire, StdioWire) and not session.has_answered
        secs = self._access.connect_timeout_secs if starting else exchange.step.secs or self._patience
        if not await exchange.wait(secs):
            session.give_up(exchange, secs)

    async def _glance(self, session: Conversation, exchange: Exchange) -> None:
        """Waits for a message that need not be answered: on HTTP for its status, and otherwise a moment."""
        if isinstance(session.wire, StreamableWire):
            await exchange.wait(min(self._patience, 1.0 + exchange.step.secs))
        elif exchange.step is not UNANSWERED or not isinstance(session.wire, StdioWire):
            await exchange.wait(exchange.step.secs or _GLANCE_SECS)

    async def _while_replies_come(self, exchange: Exchange) -> bool:
        """Waits for one of many requests. A server that is working through a queue has not hung."""
        while not exchange.ended:
            heard = max(session.last_heard for session in self.sessions.values())
            if (
                left := max(heard, self._started[-1][1].sent)
                + self._patience
                + self._backlog_secs
                - time.monotonic()
            ) <= 0:
                return False
            await exchange.wait(left)
        return True

    def _linked(self, step: Step) -> Json:
        params = step.params
        for link in step.links:
            path = ("arguments", *link.path)
            sources = [
                e for e in self.transcript.exchanges if e.succeeded and e.params.get("name") == link.source
            ]
            with contextlib.suppress(LookupError, TypeError, ValueError):
                if type(old := at(params, path)) is type(link.seen) and old == link.seen:
                    params = replaced(params, path, type(old)(harvest(sources[-1])[link.key]))
        return params


def _input_for(result: JsonObject, odd: Json) -> JsonObject:
    responses = {
        key: ANSWERS.get(str(as_object(asked).get("method"))) if odd is None else as_object(odd).get("result")
        for key, asked in as_object(result.get("inputRequests")).items()
    }
    return {"inputResponses": responses} | {key: result[key] for key in ("requestState",) if key in result}
