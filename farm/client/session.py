"""One conversation with a server, in one revision: the handshake, and awaited requests."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeAlias

from farm.client.buffers import OUT_OF_MEMORY
from farm.client.transport import Call, Transport, clock, timed_out
from farm.errors import CallError, Failure, Kind
from farm.jsontext import Json, JsonObject
from farm.protocol import requests
from farm.protocol.catalog import ServerInfo
from farm.protocol.headers import Headers, without_mirrors
from farm.protocol.messages import Message, Reply, as_object
from farm.protocol.requests import Request
from farm.protocol.revisions import LEGACY, MODERN
from farm.protocol.rounds import TASKS_EXTENSION, Rounds, as_task

Answers: TypeAlias = Mapping[str, JsonObject]
"""The result to give when a server asks for input, by method, such as `elicitation/create`."""

OnProgress: TypeAlias = Callable[[int], None]
"""Is told the time of each progress notification."""

_CANCEL_SECS = 5.0


class AwaitedCall(Call):
    __slots__ = ("_future", "_on_progress", "ended")

    def __init__(self, request: Request, on_progress: OnProgress | None = None) -> None:
        self._on_progress = on_progress
        self.request, self.sent, self.ended = request, clock(), 0
        self._future: asyncio.Future[tuple[Message, bytes] | Failure] = (
            asyncio.get_running_loop().create_future()
        )

    def answered(self, message: Message, raw: bytes, now: int) -> None:
        self._settle((message, raw), now)

    def failed(self, failure: Failure) -> None:
        self._settle(failure, clock())

    def progressed(self, now: int) -> None:
        if self._on_progress and not self.ended:
            self._on_progress(now)

    def _settle(self, outcome: tuple[Message, bytes] | Failure, now: int) -> None:
        self.ended = now
        if not self._future.done():
            self._future.set_result(outcome)

    def _expire(self, transport: Transport, timeout_secs: float) -> None:
        if not self.ended:
            self.failed(transport.abandon(self, timeout_secs))

    async def reply(self, transport: Transport, timeout_secs: float) -> Reply:
        timer = asyncio.get_running_loop().call_later(timeout_secs, self._expire, transport, timeout_secs)
        try:
            outcome = await self._future
        finally:
            timer.cancel()
            if not self.ended:
                transport.abandon(self, timeout_secs)
        if isinstance(outcome, Failure):
            raise CallError(outcome)
        try:
            return Reply.read(*outcome)
        except MemoryError:
            raise CallError(OUT_OF_MEMORY) from None


class Session:
    def __init__(self, transport: Transport, answers: Answers, handshake_secs: float) -> None:
        self.transport = transport
        self.revision = MODERN
        self.task_tools: frozenset[str] = frozenset()
        """Those that must be asked to run as tasks."""
        self.longest_wait_secs = 0.0
        """For any call."""
        self._answers = answers
        self._capabilities: JsonObject = {method.partition("/")[0]: {} for method in answers}
        self._handshake_secs = handshake_secs
        transport.answer = lambda method: {} if method == "ping" else answers.get(method)

    def prepare(self, method: str, params: JsonObject | None = None, headers: Headers = ()) -> Request:
        calls_tool = method == "tools/call"
        if calls_tool and self.task_tools and params and str(params.get("name")) in self.task_tools:
            params = params | as_task(self.longest_wait_secs)
        return requests.build_request(
            self.revision, method, params, self._capabilities, headers, progress=calls_tool
        )

    async def send(
        self, request: Request, timeout_secs: float, on_progress: OnProgress | None = None
    ) -> Reply:
        call = AwaitedCall(request, on_progress)
        self.transport.send(call)
        return await call.reply(self.transport, timeout_secs)

    async def complete(
        self,
        method: str,
        params: JsonObject | None,
        headers: Headers,
        timeout_secs: float,
        on_progress: OnProgress | None = None,
    ) -> Reply:
        """Sends a request, and whatever else the server needs before it gives the final reply."""
        self.longest_wait_secs = max(self.longest_wait_secs, timeout_secs)
        request, sent = self.prepare(method, params, headers), clock()
        reply = await self.send(request, timeout_secs, on_progress)
        if reply.ok and not request.is_task:
            return reply
        return await self.follow(request, reply, sent, timeout_secs, on_progress)

    async def follow(
        self, request: Request, reply: Reply, sent: int, timeout_secs: float, on_progress: OnProgress | None
    ) -> Reply:
        """Takes a call from its first reply through rounds of input, or its task, to its last."""
        rounds, deadline = (
            Rounds(request.method, request.params, self._answers.get),
            sent + timeout_secs * 1e9,
        )
        try:
            while follow_up := rounds.after(reply.message):
                if follow_up.wait_secs:
                    await asyncio.sleep(min(follow_up.wait_secs, (deadline - clock()) / 1e9))
                if (left := (deadline - clock()) / 1e9) <= 0.001:
                    raise CallError(timed_out(timeout_secs))
                own = request.param_headers
                mirrored = own if follow_up.method == request.method else without_mirrors(own)
                following = self.prepare(follow_up.method, follow_up.params, mirrored)
                reply = await self.send(following, left, on_progress)
        except CallError as error:
            self._cancel_task(rounds)
            if (
                error.failure.kind == Kind.SESSION_EXPIRED
            ):  # The call has begun, so it must not be sent again.
                raise CallError(replace(error.failure, kind=Kind.CONNECTION_LOST)) from None
            raise (
                CallError(timed_out(timeout_secs)) if error.failure.kind == Kind.TIMEOUT else error
            ) from None
        except asyncio.CancelledError:
            self._cancel_task(rounds)
            raise
        if (outcome := rounds.outcome(reply.message)) is not reply.message:
            reply = Reply.of(outcome, reply.size)
        if reply.failure_kind is Kind.INPUT_REQUIRED:
            self._cancel_task(rounds)
        return reply

    async def discover(self) -> Reply:
        self.transport.set_revision(MODERN)
        request = requests.build_request(MODERN, "server/discover", None, self._capabilities)
        return await self.send(request, self._handshake_secs)

    def adopt_modern(self, discovered: Reply) -> ServerInfo:
        self.revision = MODERN
        if TASKS_EXTENSION in as_object(as_object(discovered.result.get("capabilities")).get("extensions")):
            self._capabilities["extensions"] = {TASKS_EXTENSION: {}}
        meta = as_object(discovered.result.get("_meta"))
        about = meta.get("io.modelcontextprotocol/serverInfo") or discovered.result.get("serverInfo")
        return self._describe(about, discovered)

    async def initialize(self, revision: str, timeout_secs: float | None = None) -> ServerInfo:
        """Starts a session of an older revision: the one asked for, or another that the server prefers."""
        timeout_secs = timeout_secs or self._handshake_secs
        try:
            await asyncio.wait_for(self.transport.prepare_session(), timeout_secs)
        except TimeoutError:
            raise CallError(Failure(Kind.TIMEOUT, "its event stream named no endpoint")) from None
        params = {
            "protocolVersion": revision,
            "capabilities": self._capabilities,
            "clientInfo": requests.CLIENT_INFO,
        }
        call = AwaitedCall(requests.build_request(revision, "initialize", params))
        self.transport.set_revision(revision)  # A DELETE must not bear the revision of the probe.
        reply = await self._shake_hands(call, timeout_secs)
        if reply.failure_kind:
            raise CallError(Failure(reply.failure_kind, f"it refused the handshake: {reply.describe()}"))
        agreed = reply.result.get("protocolVersion")
        if agreed not in LEGACY:
            raise CallError(
                Failure(Kind.BAD_REPLY, f"it answered the handshake with the unknown revision {agreed!r}")
            )
        self.revision = agreed
        self.transport.set_revision(agreed)
        await self.transport.notify(requests.notification("notifications/initialized"))
        self.transport.handshake = self._renew
        return self._describe(reply.result.get("serverInfo"), reply)

    async def listen(self, server: ServerInfo) -> None:
        """Holds the stream on which the server may speak between calls, as the official clients do."""
        wanted = requests.subscription(server.capabilities) if self.revision == MODERN else None
        subscription = self.prepare("subscriptions/listen", wanted) if wanted else None
        await self.transport.listen(subscription, expects_requests=bool(self._answers))

    async def _shake_hands(self, call: AwaitedCall, timeout_secs: float) -> Reply:
        self.transport.send_handshake(call)
        answer = asyncio.create_task(call.reply(self.transport, timeout_secs))
        try:
            await asyncio.wait([answer])
        except asyncio.CancelledError:
            await asyncio.wait([answer], timeout=self.transport.handshake_grace_secs)
            raise
        finally:
            answer.cancel()
            await asyncio.gather(answer, return_exceptions=True)
        return answer.result()

    async def _renew(self) -> None:
        await self.transport.end_session()  # One that an earlier, failed handshake left.
        await self.listen(await self.initialize(self.revision))

    def _describe(self, about: Json, reply: Reply) -> ServerInfo:
        name, version = (str(as_object(about).get(key) or "")[:200] for key in ("name", "version"))
        capabilities = as_object(reply.result.get("capabilities"))
        return ServerInfo(name or "unnamed", version, self.revision, self.transport.name, capabilities)

    def _cancel_task(self, rounds: Rounds) -> None:
        async def cancel(request: Request) -> None:
            with contextlib.suppress(CallError):
                await self.send(request, _CANCEL_SECS)

        if follow_up := rounds.cancellation:
            self.transport.spawn(cancel(self.prepare(follow_up.method, follow_up.params)))
