"""Plays the steps of one case, and writes down what happens. Each action is the method of its name."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile

from farm.client import FarmError, Kind, Reply
from farm.jsontext import Json
from farm.protocol import requests
from farm.protocol.revisions import LEGACY, MODERN
from farm.schema.values import replaced
from farm.upstream.simulation import Simulation
from workers.calls import Scope
from workers.calls.templates import as_json, as_text
from workers.fuzz.cases.messages import handshake_params
from workers.fuzz.cases.steps import CHECK, Caller, Step
from workers.fuzz.execute.callers import NoSuchCaller
from workers.fuzz.execute.churn import Churn
from workers.fuzz.execute.files import Snapshot
from workers.fuzz.execute.growth import FEWEST_REPEATS, Growth
from workers.fuzz.execute.links import CaseScope
from workers.fuzz.execute.mishaps import fault_for
from workers.fuzz.execute.outlasting import outlast
from workers.fuzz.execute.overlap import Overlap
from workers.fuzz.execute.pages import lists_in, next_page
from workers.fuzz.execute.processes import LocalServer
from workers.fuzz.execute.sender import Sender
from workers.fuzz.execute.session import RawSession
from workers.fuzz.execute.throttle import Throttle
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.worker import Access

_EXIT_SECS = 3.0
_WATCH_SECS = 0.05
_WINDING_UP_SECS = 1.5
_AFTER_A_HANG_SECS = 0.5


class Interpreter:
    def __init__(
        self,
        access: Access,
        main: RawSession,
        connect: Callable[[Caller], Awaitable[RawSession]],
        throttle: Throttle,
        patience: float,
        confirming: bool = False,
        scope: Scope | None = None,
    ) -> None:
        self._sender, self._overlap = Sender(access, throttle, patience, confirming), Overlap(patience)
        self._new_session = connect
        self._main, self._sessions, self._opened = main, {0: main}, [main]
        self._exchanges: list[Exchange] = []
        self._latest_check: Exchange | None = None
        self._local: LocalServer | None = None
        self._growths: list[Growth] = []
        self._unfinished: str | None = None
        self._outlived_input = False
        self._failing: Simulation | None = None
        self.scope = CaseScope(scope or ())
        self._writes: list[tuple[CaseScope, Exchange]] = []
        """The marked writes so far, each with its own variables."""

    @property
    def kept_main(self) -> bool:
        """The session that it was given is still the one to go on with."""
        return self._sessions.get(0) is self._main

    async def play(self, steps: Sequence[Step], local: LocalServer | None = None) -> Transcript:
        """`local` is the processes that should still be there afterwards."""
        started, self._local = time.monotonic(), local
        self._main.wire.take_stderr()  # An earlier case's.
        try:
            for step in steps:
                await self._perform(step)
                if not self._serving:
                    break
        finally:
            self._end_mishap()
        await self._check_if_in_doubt()
        # A worker may be retired at any time, but not while it holds a request, and not on demand.
        dropped = CHECK in steps and any(exchange.dropped for exchange in self._exchanges)
        was_replaced = local is not None and (local.has_lost_a_process if dropped else local.has_ended)
        overheard = [session.take_overheard() for session in self._opened]
        for session in self._opened:
            session.end_case()
        wire = self._sessions[0].wire if 0 in self._sessions else None
        if wire and not wire.owns_server and (was_replaced or not self._serving):
            await wire.wait_for_exit(_AFTER_A_HANG_SECS)  # Its port closes before its exit is known.
        return Transcript(
            self._main.revision,
            self._exchanges,
            junk=[line for each in overheard for line in each.junk],
            unwanted=[reply for each in overheard for reply in each.unwanted],
            notices=[notice for each in overheard for notice in each.notices],
            asked=self._sender.was_asked or any(each.asked for each in overheard),
            stderr=self._main.redact(wire.take_stderr()) if wire else "",
            exit=wire.exit.message if wire and wire.exit else None,
            replaced=was_replaced,
            check=self._latest_check,
            outlived_input=self._outlived_input,
            growths=self._growths,
            unfinished=self._unfinished,
            secs=time.monotonic() - started,
            scope=self.scope,
        )

    @property
    def _serving(self) -> bool:
        return self._latest_check is None or self._latest_check.shows_service

    async def _perform(self, step: Step) -> None:
        if step.action != "connect" and step.session not in self._sessions:
            return  # It could not be opened, which the next check will show.
        await getattr(self, f"_{step.action.replace('-', '_')}")(step)

    async def _request(self, step: Step, scope: CaseScope | None = None) -> None:
        """Sends a request and waits for its reply, giving the input that the server asks for."""
        scope = self._scope_for(step) if scope is None else scope
        send = self._send_watched if step.watch else self._sender.complete
        exchange = await send(self._sessions[step.session], step, scope.params_of(step))
        scope.save_from(exchange)
        self._record(exchange, scope)

    async def _send_watched(self, session: RawSession, step: Step, params: Json) -> Exchange:
        if (process := session.wire.process) is None:
            return await self._sender.complete(session, step, params)
        before = Snapshot(process.written_folders)
        process.stderr_since(process.stderr_total)  # It takes in what is still in the pipe.
        mark = process.stderr_total
        exchange = await self._sender.complete(session, step, params)
        exchange.logged = session.redact(process.stderr_since(mark))
        exchange.files = Snapshot(process.written_folders).since(before)
        return exchange

    async def _fallback(self, step: Step) -> None:
        """Sends a request only if the last one was refused."""
        if (last := self._exchanges[-1] if self._exchanges else None) and last.reply:
            said = self._sender.access.error_text.in_reply(Reply.of(last.reply, 0), last.params)
            if not last.succeeded or said is not None:
                await self._request(step)

    async def _pages(self, step: Step) -> None:
        """Asks for up to `count` pages of a list, from the first."""
        params, items = self.scope.params_of(step), 0
        for number in _turns(step):
            self._exchanges.append(
                page := await self._sender.complete(self._sessions[step.session], step, params)
            )
            items += (new := max(map(len, lists_in(page).values()), default=0))
            if not (step.paging and page.succeeded and new):
                return
            if (value := next_page(step.paging, page, number, items)) is None:
                return
            value = as_text(value) if step.paging.is_text else as_json(value)
            params = replaced(params, ("arguments", step.paging.argument), value)

    async def _series(self, step: Step) -> None:
        """Sends `count` requests in turn."""
        for _ in _turns(step):
            await self._request(step)
            if self._exchanges[-1].reply is None:
                return

    async def _follow_up(self, step: Step) -> None:
        """Sends a request for each marked write that succeeded, with that write's names and ids."""
        for scope, write in self._writes:
            if write.succeeded:
                scope.save_from(write)  # One that was started has not been read yet.
                await self._request(step, scope)
                if self._exchanges[-1].reply is None:
                    return

    def _scope_for(self, step: Step) -> CaseScope:
        return self.scope.for_a_write(step, len(self._writes))

    def _record(self, exchange: Exchange, scope: CaseScope) -> None:
        self._exchanges.append(exchange)
        if scope is not self.scope:
            exchange.wrote = scope.marker_in(exchange.step)
            if exchange.step.action != "follow-up":
                self._writes.append((scope, exchange))

    async def _start(self, step: Step) -> None:
        """Sends `count` requests without waiting for their replies, or fewer if they would be too much work."""
        session = self._sessions[step.session]
        if step.mishap:
            if not (session.wire.process and (upstream := session.wire.process.upstream)):
                self._unfinished = "it takes a launched server in the sandbox, whose upstream is simulated"
                return
            self._failing, upstream.fault = upstream, fault_for(step.mishap)
        for _ in range(self._overlap.affordable(step, self._exchanges[-1] if self._exchanges else None)):
            scope = self._scope_for(step)
            self._record(exchange := self._overlap.start(session, step, scope.params_of(step)), scope)
            # Marked writes are few, and must overlap however quick they are.
            if not (session.wire.owns_server or exchange.wrote or await self._overlap.make_room()):
                return

    async def _raw(self, step: Step) -> None:
        """Sends `text` as it is."""
        session = self._sessions[step.session]
        exchange = session.raw(step, step.text.encode("utf-8", "surrogateescape"))
        self._exchanges.append(exchange)
        if step.expect == "reply":
            await self._sender.wait(session, exchange)
        else:
            await self._sender.glance(session, exchange)

    async def _settle(self, step: Step) -> None:
        """Waits for the started requests, for as long as replies keep coming."""
        await self._overlap.settle()

    async def _outlast(self, step: Step) -> None:
        """Gives the call that was started last `secs` to stop making requests, and then ends its mishap."""
        for _, call in self._overlap.started[-1:] if self._failing else ():
            if step.secs and self._failing:
                await outlast(call, self._failing, step.secs, partial(self._cancel, step))
            self._end_mishap()
            await call.wait(_WINDING_UP_SECS)

    def _end_mishap(self) -> None:
        if self._failing:
            self._failing.recover()
            self._failing = None

    async def _wait(self, step: Step) -> None:
        """Waits for `secs`, or until the server is gone."""
        wire = self._sessions[step.session].wire
        deadline = time.monotonic() + step.secs
        if wire.owns_server:
            await wire.wait_for_exit(step.secs)
            return
        # A supervisor could have an HTTP server back before a long wait is over.
        while (left := deadline - time.monotonic()) > _WATCH_SECS and self._serving:
            await asyncio.sleep(_WATCH_SECS)
            await self._check(CHECK)
        if self._serving:
            await asyncio.sleep(max(0, left))

    async def _cancel(self, step: Step) -> None:
        """Cancels the request that was started last, in the way of the revision and transport."""
        for session, exchange in self._overlap.started[-1:]:
            if session.revision == MODERN and session.wire.has_responses:
                await self._drop(step)
            else:
                exchange.cancelled = True
                await self._sender.notify(session, requests.cancellation(exchange.id))

    async def _drop(self, step: Step) -> None:
        """Hangs up on the request that was started last."""
        for session, exchange in self._overlap.started[-1:]:
            exchange.cancelled = True
            session.wire.drop(exchange)

    async def _connect(self, step: Step) -> None:
        """Opens a session with no handshake. On stdio that is a new server, in place of the last."""
        try:
            session = await self._new_session(step.caller)
        except NoSuchCaller:
            self._unfinished = "it takes --http, and --identities with two users"
            return
        except (FarmError, TimeoutError):
            return
        if step.revision:
            session.speak(step.revision)
        self._opened.append(session)
        self._sessions[step.session] = session
        if session.wire.owns_server:
            self._sessions[0] = session

    async def _join(self, step: Step) -> None:
        """Goes on in the session numbered `id`, with its own credentials. Without one, its steps are left out."""
        session, other = self._sessions[step.session], self._sessions.get(int(step.id or 0))
        session.wire.set_revision(session.revision)
        if other and other.wire.has_session:
            session.wire.join(other.wire)
        else:
            self._set_aside(step.session)

    def _set_aside(self, number: int) -> None:
        self._sessions[-number] = self._sessions.pop(number)

    async def _handshake(self, step: Step) -> None:
        """Starts the session, in the revisions that have one. If it may be refused, and is, its steps are left out."""
        session = self._sessions[step.session]
        if session.revision != MODERN:
            asking = Step("request", "initialize", session=step.session, expect=step.expect)
            exchange = await self._sender.call(session, asking, handshake_params(session.revision))
            self._exchanges.append(exchange)
            if not exchange.succeeded:
                if step.expect == "survival":
                    self._set_aside(step.session)
                return
            if session.revision != self._main.revision and exchange.result.get("protocolVersion") in LEGACY:
                session.speak(exchange.result["protocolVersion"])
        session.wire.set_revision(session.revision)
        if session.revision != MODERN:
            await self._sender.notify(session, requests.notification("notifications/initialized"))
            await session.wire.listen(wait=session is self._main)

    async def _delete(self, step: Step) -> None:
        """Deletes the session. If the server has none or will not, the session's later steps are left out."""
        is_deleted = await self._sender.delete(self._sessions[step.session])
        for _, started in self._overlap.started:
            started.cancelled = True
        if not is_deleted:
            self._set_aside(step.session)

    async def _close_input(self, step: Step) -> None:
        """Closes a launched server's standard input, and waits for it to exit."""
        wire = self._sessions[step.session].wire
        if wire.owns_server and not wire.exit:
            wire.close_input()
            self._outlived_input = not await wire.wait_for_exit(_EXIT_SECS)
            self._sessions.clear()

    async def _churn(self, step: Step) -> None:
        """Opens and ends short sessions, and measures a server on this machine meanwhile."""
        self._note(await self._churn_for(step).sessions())

    async def _repeat(self, step: Step) -> None:
        """Sends one request again and again, and measures a server on this machine meanwhile."""
        self._note(await self._churn_for(step).calls(self.scope.params_of(step)))

    def _churn_for(self, step: Step) -> Churn:
        session = self._sessions[step.session]
        process = session.wire.process
        pid = self._local.listener if self._local else process.pid if process else None
        return Churn(step, session, pid, partial(self._new_session, ""), self._sender)

    def _note(self, growth: Growth) -> None:
        self._growths.append(growth)
        if growth.footprints and growth.repeats < FEWEST_REPEATS:
            self._unfinished = "the server was too slow, or refused too soon, for its growth to be measured"

    async def _check(self, step: Step) -> None:
        """Asks whether the server still serves."""
        session = self._sessions[step.session]
        secs = self._sender.patience
        if any(e.reply_is_due and e.failed_by(Kind.TIMEOUT) for e in self._exchanges):
            secs = min(secs, _AFTER_A_HANG_SECS)  # The verdict is in, and this only adds to its description.
        asking = Step("check", session.check_method, session=step.session, secs=secs)
        self._latest_check = await self._sender.call(session, asking, None)
        if self._latest_check.failed_by(Kind.CONNECTION_LOST):  # One of its workers may just have retired.
            self._latest_check = await self._sender.call(session, asking, None)

    async def _check_if_in_doubt(self) -> None:
        troubled = [e for e in self._exchanges if e.failure or e.failed_inside]
        check = self._latest_check
        if troubled and self._serving and (check is None or check.sent < troubled[-1].sent):
            await self._perform(CHECK)


def _turns(step: Step) -> Iterator[int]:
    """From 1 to its `count`, while its time lasts."""
    deadline = time.monotonic() + (step.overtime_secs or math.inf)
    return takewhile(lambda _: time.monotonic() < deadline, range(1, step.count + 1))
