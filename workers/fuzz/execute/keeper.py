"""Keeps a server ready for the next case: launches it again, or waits until it is back."""

import asyncio
import bisect
import contextlib
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from farm.client import Bearer, FarmError, Http, Kind
from farm.client.http.launching import launch_at_url
from farm.client.process import ServerProcess
from farm.client.target import with_launch
from farm.protocol.headers import Mirrors
from farm.upstream.messages import UpstreamExchange
from workers.calls import Scope, new_tag
from workers.fuzz.cases.steps import CHECK, Caller, Step
from workers.fuzz.execute.callers import NoSuchCaller, as_caller
from workers.fuzz.execute.interpreter import Interpreter
from workers.fuzz.execute.leftovers import Leftovers
from workers.fuzz.execute.processes import LocalServer, local_server
from workers.fuzz.execute.session import RawSession
from workers.fuzz.execute.spare import SpareServer
from workers.fuzz.execute.throttle import Throttle
from workers.fuzz.execute.transcript import INTERNAL_ERROR_CODE, Exchange, Transcript
from workers.fuzz.execute.wires.wire import LOG_BYTES
from workers.fuzz.instrument.link import AgentLink
from workers.fuzz.instrument.observer import Observer
from workers.worker import Access

_LAUNCHES = 3
_AGENT_SLOWDOWN = 4
_GRACE_SECS = 1.0
_LEAST_LAUNCH_SECS = 1.0  # A spare is not waited for, but the next one takes a core.
_POLL_SECS = 0.05
_MAX_RETIRED = 64


class ServerGone(FarmError):
    """It cannot be launched or reached any more."""


class OutOfTime(Exception):
    """The run's time was up, and a timeout more, before the case was over."""


class ServerKeeper:
    def __init__(
        self, access: Access, bearer: Bearer, mirrors: Mapping[str, Mirrors], restart_wait_secs: float
    ) -> None:
        self.shared = access.target.launch is None
        """Others use this server too, and we cannot restart it."""
        self.starts_clean = bool(access.target.launch and access.target.launch.is_contained)
        """Nothing that one server was sent is left for the next."""
        self.launch_secs = 0.0
        """How long the last one was waited for."""
        self.timeout_secs = access.timeout_secs
        self.generation = 0
        """Goes up whenever the server may have lost its state."""
        self.used = False
        """A case has been played since then."""
        self.deadline = math.inf
        """When the run is to end, by the monotonic clock."""
        self.observer: Observer | None = None
        """With one, a launched server gets an agent."""
        self.usual_secs = access.timeout_secs
        """The longest that an ordinary call takes, as far as that is known."""
        self.latest: Transcript | None = None
        """Of the last case, if the present server has had it."""
        self._uses_agent, self._has_agent, self._has_served = True, False, False
        self._first_scope = Scope(worker_tag=new_tag())
        self._throttle = Throttle()
        self._called: set[str] = set()
        """The tools that have made requests of the present server's upstream."""
        self.leftovers = Leftovers()
        self.spare = SpareServer(self._open_session)
        self._access, self._bearer, self._mirrors = access, bearer, mirrors
        self._on_http = isinstance(access.target, Http)
        self._listening: ServerProcess | None = None
        """A server that we launched at a URL, which its sessions share."""
        self._agent: AgentLink | None = None
        self._restart_wait_secs = restart_wait_secs
        self._main: RawSession | None = None
        self._local: LocalServer | None = None
        """The processes that answered when the main session was opened, if we can see them."""
        self._live: list[RawSession] = []
        # Deleting a session can itself crash a server, so that waits for the end or for a step that says so.
        self._retired: list[RawSession] = []

    async def play(
        self,
        steps: Sequence[Step],
        patience_secs: float | None = None,
        scope: Scope | None = None,
        *,
        may_give_up: bool = False,
    ) -> Transcript:
        """A `patience_secs` of a timeout or more is waited out, with no shortcut. `scope` is an earlier case's.

        Raises ServerGone, OutOfTime, and CallError at a limit of our own. If it `may_give_up`, it raises
        LaunchIsQuicker at a rate limit that earlier cases have used up.
        """
        secs = self.deadline - time.monotonic() + self.timeout_secs + _GRACE_SECS
        if secs <= 0:
            raise OutOfTime
        if may_give_up and self.starts_clean and self.used:
            self._throttle.launch_secs = max(self.launch_secs, _LEAST_LAUNCH_SECS)
        try:
            async with asyncio.timeout(secs if math.isfinite(secs) else None):
                transcript = await self._play(steps, patience_secs, scope)
                if transcript.serving and any(map(_needs_another_try, transcript.exchanges)):
                    transcript = await self._play(steps, patience_secs, scope)
        except TimeoutError:
            await self.reset()
            raise OutOfTime from None
        finally:
            self._throttle.launch_secs = math.inf
        return transcript

    @property
    def time_is_up(self) -> bool:
        return time.monotonic() > self.deadline

    @property
    def process(self) -> ServerProcess | None:
        return self._main.wire.process if self._main else None

    async def ready(self) -> RawSession:
        deadline, launches = time.monotonic() + self._restart_wait_secs, 0
        while self._main is None:
            began, why = time.monotonic(), await self._open_main()
            launches, self.launch_secs = launches + 1, time.monotonic() - began
            if self._main is None:
                if time.monotonic() > deadline if self.shared else launches >= _LAUNCHES:
                    raise ServerGone(self._bearer.redact.excerpt(why))
                await asyncio.sleep(min(_POLL_SECS * launches, 0.5))
        return self._main

    async def adopt(self, process: ServerProcess) -> None:
        """Goes on with a server on stdio that another client has greeted, which saves a launch."""
        session = RawSession(self._access.target, self._bearer, self._mirrors)
        session.wire.process = process
        session.follow_another_client()
        await session.wire.open()
        self._live.append(session)
        await self._make_main(session, None)

    async def reset(self) -> None:
        """The next case gets a new server, or a new session of one that we did not launch."""
        self._main, self.used, self.latest = None, False, None
        self._called.clear()
        self.generation += 1
        await self._stop_listening()
        await self._retire(list(self._live))

    async def use_agent(self, wanted: bool) -> None:
        """A change takes a new server."""
        if self.observer and wanted != self._uses_agent:
            self._uses_agent = wanted
            await asyncio.gather(self.spare.close(), self.reset())

    async def close(self) -> None:
        self._main = None
        await self._stop_listening()
        await asyncio.gather(self.spare.close(), *(session.close() for session in self._take_sessions()))

    async def _play(
        self, steps: Sequence[Step], patience_secs: float | None, scope: Scope | None
    ) -> Transcript:
        # On stdio its first step would only end the server that had been made ready for it.
        starts_its_own = (
            bool(steps) and steps[0] == Step("connect", session=steps[0].session) and self._has_served
        )
        own = await self._launch_or_none() if starts_its_own and not self._on_http else None
        main, unclaimed = own or await self.ready(), [own] if own else []

        async def connect(caller: Caller) -> RawSession:
            return unclaimed.pop() if unclaimed else await self._connect(caller)

        self.used = True
        patience = (patience_secs or self.timeout_secs) + self._has_agent * _AGENT_SLOWDOWN * self.usual_secs
        confirming = (patience_secs or 0) >= self.timeout_secs
        interpreter = Interpreter(
            self._access, main, connect, self._throttle, patience, confirming, scope or self._first_scope
        )
        mark = main.wire.process.walls_mark() if main.wire.process else 0
        first = main.wire.process.upstream if main.wire.process else None
        requests_before = first.requests if first else 0
        try:
            transcript = await interpreter.play(steps, self._local)
        finally:
            self.leftovers.note(steps, interpreter.scope)
        if process := (self._live[-1] if self._live else main).wire.process:
            transcript = _with_walls(transcript, process, mark if process is main.wire.process else 0)
            upstream = process.upstream
            if upstream and (requests := upstream.since(requests_before if upstream is first else 0)):
                transcript = _with_upstream(transcript, requests)
                transcript = replace(transcript, called_before=frozenset(self._called))
                self._called.update(str(each.step.calls) for each in transcript.exchanges if each.upstream)
        if self.observer and self._has_agent:
            transcript = replace(
                transcript, inside=await self.observer.look(busy=self._is_spoiled(transcript))
            )
        self.latest = transcript
        if own or not interpreter.kept_main or self._is_spoiled(transcript):
            await self.reset()
            if own and transcript.exit and not own.has_answered:
                await self.ready()  # If it cannot start any more, that is not this case's doing.
        elif len(self._live) > 1:
            await self._retire([session for session in self._live if session is not main])
        return transcript

    async def _launch_or_none(self) -> RawSession | None:
        with contextlib.suppress(FarmError, TimeoutError):
            return await self._connect()
        return None

    def _is_spoiled(self, transcript: Transcript) -> bool:
        heard = (*transcript.exchanges, transcript.check) if transcript.check else transcript.exchanges
        return not transcript.serving or any(map(_spoils_its_session, heard))

    async def _open_main(self) -> str:
        """Returns why it failed, if it did."""
        try:
            session = await self._connect()
        except (FarmError, TimeoutError) as error:
            await self._stop_listening()
            await self._retire(list(self._live))
            return str(error) or "it does not answer"
        return await self._make_main(session, Step("handshake"))

    async def _make_main(self, session: RawSession, greeting: Step | None) -> str:
        async def play(step: Step) -> Transcript:
            patience_secs = max(self.timeout_secs, 1.0)
            return await Interpreter(
                self._access, session, self._connect, self._throttle, patience_secs
            ).play([step])

        outcome = (await play(greeting)).last if greeting else None
        greeted = outcome is None or outcome.succeeded
        if greeted:
            outcome = (await play(CHECK)).check
            if outcome and outcome.error.get("code") == INTERNAL_ERROR_CODE:  # Its way to say "unknown".
                session.check_method = "tools/list"
                outcome = (await play(CHECK)).check
        assert outcome
        if greeted and outcome.shows_service and outcome.reply and not outcome.blocked:
            if isinstance(target := self._access.target, Http):
                self._local = await asyncio.to_thread(local_server, target.url)
            else:
                await self.spare.prepare()
            agent = self._agent or session.agent
            self._has_agent = bool(self.observer and agent and await self.observer.attach(agent))
            self._main, self._has_served = session, True
            return ""
        if not self._on_http:
            await self.spare.give_up(session)
        await self._stop_listening()
        await self._retire([session])
        return outcome.failure.message if outcome.failure else outcome.text or f"HTTP {outcome.status}"

    async def _connect(self, caller: Caller = "") -> RawSession:
        if caller and not self._on_http:
            raise NoSuchCaller
        if not self._on_http and self._live:
            await self.reset()
        # A session that is closed within a case is no longer ours to end.
        self._live = [session for session in self._live if not session.closed]
        session = await (self._open_session(caller) if self._on_http else self.spare.take())
        self._live.append(session)
        return session

    async def _open_session(self, caller: Caller = "") -> RawSession:
        (target, bearer), agent = as_caller(caller, self._access, self._bearer), None
        if target.launch and not self._listening and self.observer and self._uses_agent:
            agent = AgentLink(self.observer.own)
            target = with_launch(target, await agent.open(target.launch))
        if target.launch and not self._listening and isinstance(target, Http):
            self._agent, agent = agent, None
            secs = self._access.connect_timeout_secs
            self._listening = await launch_at_url(target, secs, bearer.redact, LOG_BYTES)
        session = RawSession(target, bearer, self._mirrors, agent)
        session.wire.process = self._listening
        try:
            await asyncio.wait_for(session.wire.open(), self._access.connect_timeout_secs)
        except BaseException:
            await session.close()
            raise
        return session

    async def _stop_listening(self) -> None:
        """Its sessions end with it, so that none is deleted at the server after it."""
        process, agent, self._listening, self._agent = self._listening, self._agent, None, None
        if process:
            await process.stop(0)
            await asyncio.gather(*(session.close() for session in self._take_sessions()))
        if agent:
            agent.close()

    def _take_sessions(self) -> list[RawSession]:
        sessions, self._live, self._retired = self._live + self._retired, [], []
        return sessions

    async def _retire(self, sessions: list[RawSession]) -> None:
        for session in sessions:
            if session.wire.has_responses and not session.closed:
                self._retired.append(session)
            else:
                await session.close()
            with contextlib.suppress(ValueError):
                self._live.remove(session)
        while len(self._retired) > _MAX_RETIRED:
            await self._retired.pop(0).close()


def _with_walls(transcript: Transcript, process: ServerProcess, mark: int) -> Transcript:
    said = (
        "".join([each.text[:2000] for each in transcript.exchanges if not each.succeeded]) + transcript.stderr
    )
    refusals = process.refusals_since(mark, said)
    if refusals or process.was_blocked:
        return replace(transcript, refusals=refusals, blocked_before=process.was_blocked)
    return transcript


def _with_upstream(transcript: Transcript, requests: Sequence[UpstreamExchange]) -> Transcript:
    """A request belongs to the latest message that was sent before it."""
    times = [exchange.sent for exchange in transcript.exchanges]
    for each in requests:
        if after := bisect.bisect(times, each.at):
            owner = transcript.exchanges[after - 1]
            owner.upstream = (*owner.upstream, each)
    return replace(transcript, upstream=requests)


def _spoils_its_session(exchange: Exchange) -> bool:
    if exchange.method == "initialize" and not exchange.step.session:
        return True
    if exchange.failure is None:
        return exchange.lost_its_session
    still_busy = exchange.failed_by(Kind.TOO_LARGE) or (
        exchange.failed_by(Kind.TIMEOUT) and not exchange.unread
    )
    return still_busy or exchange.dropped or exchange.lost_its_session


def _needs_another_try(exchange: Exchange) -> bool:
    """A dropped request is a suspect. One too large to be that may only have met another worker's crash."""
    cut_off = exchange.failed_by(Kind.CONNECTION_LOST) and exchange.reply_is_due and not exchange.dropped
    unheard = exchange.step.action == "request" and (cut_off or exchange.failed_by(Kind.CONNECT))
    return unheard or exchange.lost_its_session
