"""The one interface to every transport. It uses callbacks, since a future for each call halves the load."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from typing import Any

from farm.errors import CallError, Failure, Kind
from farm.jsontext import JsonObject
from farm.protocol import requests
from farm.protocol.messages import Message
from farm.protocol.requests import Request

clock = time.monotonic_ns

CLOSED = Failure(Kind.CONNECTION_LOST, "the client was closed")

_RENEWAL_PAUSE_SECS = 0.1


def timed_out(waited_secs: float) -> Failure:
    return Failure(Kind.TIMEOUT, f"no reply within {waited_secs * 1000:g} ms")


class Call:
    """A request in flight. Unless it is abandoned, exactly one of `answered` and `failed` follows."""

    __slots__ = ("carrier", "id", "request", "sent")

    request: Request
    sent: int
    """When it was sent, by `clock`. The sender sets this and `request`; the transport sets the rest."""
    id: int
    carrier: Any

    def answered(self, message: Message, raw: bytes, now: int) -> None:
        raise NotImplementedError

    def failed(self, failure: Failure) -> None:
        """May run inside `send`, so it must not send again at once."""
        raise NotImplementedError

    def is_familiar(self, message: Message, raw: bytes) -> bool:
        """Whether all but a little of it is as in a reply that was within the limits."""
        return False

    def progressed(self, now: int) -> None:
        """A progress notification came for it."""

    def resume(self, transport: "Transport", waited: int) -> None:
        """It waited that many nanoseconds for a new session. They are the handshake's time, not its own."""
        self.sent += waited
        transport.send(self)


class _SessionWait(Call):
    """Waits in line with the calls that need a new session, and sends nothing."""

    __slots__ = ("outcome",)

    def __init__(self) -> None:
        self.outcome: asyncio.Future[Failure | None] = asyncio.get_running_loop().create_future()

    def failed(self, failure: Failure | None) -> None:
        if not self.outcome.done():
            self.outcome.set_result(failure)

    def resume(self, transport: "Transport", waited: int) -> None:
        self.failed(None)


class Transport(ABC):
    name: str
    engine: str | None = None
    handshake_grace_secs = 0.0
    """How long a cancelled handshake is still heard, to learn which session must be ended."""

    def __init__(self) -> None:
        self.answer: Callable[[str], JsonObject | None] = lambda method: None
        """Gives the result for a server's own request."""
        self.on_stray: Callable[[bytes], None] = lambda raw: None
        """Hears what the server sent that is neither a request, a notification nor an awaited reply."""
        self.handshake: Callable[[], Awaitable[None]] | None = None
        """Starts a new session after the server has dropped the last."""
        self.on_session_lost: Callable[[], None] = lambda: None
        self.on_renewal: Callable[[Failure | None, int], None] = lambda failure, began: None
        """Hears how each handshake for a new session ended, and when it began."""
        self.streams = 0
        """How many times the server has granted it the stream that stays open between calls."""
        self.on_stream: Callable[[], None] | None = None
        self._loop = asyncio.get_running_loop()
        self._ids = requests.request_ids()
        self._tasks: set[asyncio.Task[None]] = set()
        self._session_lost = False
        self._held: dict[Call, int] = {}
        """The calls that wait for a new session, and since when."""
        self._renewing = self._closed = False

    @property
    def resent(self) -> int:
        """How many calls were sent again, in the belief that their connection had been closed as idle."""
        return 0

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    def send(self, call: Call) -> None:
        """Starts a call. While `_session_lost`, it must go to `_hold`."""

    @abstractmethod
    async def post(self, body: bytes) -> None:
        """Sends a notification or a response. Raises CallError."""

    @abstractmethod
    def _withdraw(self, call: Call) -> Failure | None: ...

    async def notify(self, body: bytes) -> None:
        """Like `post`, for a notification that some servers answer with an error."""
        await self.post(body)

    def send_handshake(self, call: Call) -> None:
        """Like `send`, for the call that starts a session and so cannot wait for one."""
        self.send(call)

    def abandon(self, call: Call, waited_secs: float) -> Failure:
        """Cancels a call that took too long, and gives the best account of why."""
        if self._held.pop(call, None):
            return Failure(
                Kind.TIMEOUT, f"no new session within {waited_secs * 1000:g} ms", in_handshake=True
            )
        return self._withdraw(call) or timed_out(waited_secs)

    @property
    def session_id(self) -> str | None:
        """What the server calls this session, on transports where it names one."""
        return None

    @property
    def session_lost(self) -> bool:
        return self._session_lost

    async def wait_for_session(self, timeout_secs: float) -> None:
        """For a caller that times its calls itself, once `session_lost`. Raises CallError."""
        self._hold(wait := _SessionWait())
        try:
            await asyncio.wait([wait.outcome], timeout=timeout_secs)
        finally:
            if not wait.outcome.done():
                wait.failed(self.abandon(wait, timeout_secs))
        if failure := wait.outcome.result():
            raise CallError(failure)

    def set_revision(self, revision: str) -> None:  # noqa: B027
        """For transports that put it in a header."""

    async def warm(self, connections: int) -> None:  # noqa: B027
        """Opens connections ahead, on transports that have any."""

    async def prepare_session(self) -> None:  # noqa: B027
        """For transports that need more than a handshake to start a session."""

    async def listen(self, subscription: Request | None, *, expects_requests: bool) -> None:  # noqa: B027
        """For transports that need a stream of its own to hear the server between calls."""

    def abandon_session(self) -> None:  # noqa: B027
        """Forgets the session without telling the server, as a client that is killed does."""

    def note_stream(self) -> None:
        self.streams += 1
        if self.on_stream:
            self.on_stream()

    async def end_session(self) -> None:  # noqa: B027
        """For transports on which the server keeps a session until it is told."""

    async def close(self) -> None:
        await self._stop_work()

    async def _stop_work(self) -> None:
        self._closed = self._session_lost = True  # So `send` needs no check of its own.
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._fail_held(CLOSED)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def serve(self, message: Message) -> None:
        """Answers a server's own request. A notification needs nothing."""
        if message.id is not None and message.method is not None:
            self.post_soon(requests.response(message.id, self.answer(message.method)))

    @abstractmethod
    def post_soon(self, body: bytes) -> None:
        """Like `post`, where nobody needs to know whether it arrived."""

    def _note_session_lost(self) -> None:
        if not self._session_lost:
            self._session_lost = True
            self.on_session_lost()

    def _hold(self, call: Call) -> None:
        if self._closed:
            call.failed(CLOSED)
            return
        self._held[call] = clock()
        if not self._renewing:
            self._renewing = True
            self.spawn(self._renew_session())

    async def _renew_session(self) -> None:
        """One handshake serves all the calls that wait for it."""
        assert self.handshake is not None
        try:
            while self._held:
                began = clock()
                try:
                    await self.handshake()
                except CallError as error:
                    self.on_renewal(error.failure, began)
                    self._fail_held(replace(error.failure, in_handshake=True))
                else:
                    self.on_renewal(None, began)
                    self._session_lost = False
                    held, self._held = self._held, {}
                    for call, since in held.items():
                        call.resume(self, clock() - since)
                await asyncio.sleep(_RENEWAL_PAUSE_SECS)
        finally:
            self._renewing = False

    def _fail_held(self, failure: Failure) -> None:
        held, self._held = self._held, {}
        for call in held:
            call.failed(failure)
