"""The stream that a client holds open to hear the server between calls: a GET, or `subscriptions/listen`."""

import asyncio
import contextlib
import random
from collections.abc import Callable

from farm.client.http.base import MAX_REDIRECTS, REDIRECTS, HttpTransport
from farm.client.http.responses import ResponseReader
from farm.client.transport import clock
from farm.errors import CallError, Failure
from farm.protocol.headers import Headers
from farm.protocol.messages import as_text, read_messages
from farm.protocol.resumption import FROM_THE_START
from farm.protocol.sessions import is_lost_session
from farm.protocol.sse import ServerSentEvent

_HEAD_SECS = 1.0
_LONGEST_PAUSE_SECS = 8.0
_TRIES_BEFORE_THE_FIRST_STREAM = 3
_WORTH_ANOTHER_TRY = (0, 401, 408, 409, 429, 502, 503, 504)


class StandingStream(ResponseReader):
    """One connection of it. While it is open it costs no task and no timer."""

    def __init__(self, owner: "StreamKeeper", method: str, url: str, headers: Headers, body: bytes) -> None:
        super().__init__(method, url, headers, body)
        self.sent = clock()
        self.redirects = 0
        self.refused = False
        """It is a subscription, whose reply is an error."""
        self._owner = owner

    def begin(self, status: int, headers: dict[str, str]) -> None:
        super().begin(status, headers)
        self._owner.began(self)

    def on_event(self, event: ServerSentEvent) -> None:
        if event.name == b"message":
            if self.method == "POST" and b'"error"' in event.data:
                with contextlib.suppress(CallError):
                    self.refused |= any(message.error is not None for message, _ in read_messages(event.data))
            self._owner.hear(event.data)

    def on_end(self, content: bytes) -> None:
        self._owner.ended(self, content)

    def on_failure(self, failure: Failure) -> None:
        self._owner.ended(self, b"")


class StreamKeeper:
    """Opens the stream, and again whenever it ends, unless the server turns out to offer none."""

    __slots__ = (
        "_failures",
        "_head",
        "_on_lost",
        "_place",
        "_post",
        "_stream",
        "_timer",
        "_transport",
        "_was_open",
        "hear",
    )

    def __init__(
        self,
        transport: HttpTransport,
        hear: Callable[[bytes], None],
        on_lost: Callable[[int], None] | None = None,
        post: tuple[Headers, bytes] | None = None,
    ) -> None:
        """`on_lost` is told when a request was sent that found the session gone. Without `post`, it is a GET."""
        self.hear = hear
        self._transport, self._on_lost, self._post = transport, on_lost, post
        self._place = FROM_THE_START
        self._was_open = False
        self._failures = 0
        self._timer: asyncio.TimerHandle | None = None
        self._head: asyncio.Future[None] | None = None
        self._open()

    async def wait_for_head(self) -> None:
        """What a server sends before it has the stream is lost. Some send no head until they have an event."""
        if not (self._stream.status or self._failures):
            self._head = asyncio.get_running_loop().create_future()
            await asyncio.wait([self._head], timeout=_HEAD_SECS)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._stream.close()
        self._stop_waiting()

    def began(self, stream: StandingStream) -> None:
        self._transport.note_status(stream.status, stream.sent)
        if stream.events is not None:
            self._was_open, self._failures = True, 0
            self._transport.note_stream()
        if stream.status not in REDIRECTS:
            self._stop_waiting()

    def ended(self, stream: StandingStream, content: bytes) -> None:
        with contextlib.suppress(CallError):  # It leads to another origin.
            if stream.redirects < MAX_REDIRECTS and (url := self._transport.redirected(stream)):
                self._open(url)
                self._stream.redirects = stream.redirects + 1
                return
        self._stop_waiting()
        if stream.refused:
            return
        if stream.events is None:
            self._failures += 1
        elif self._post is None:
            self._place = self._place.after(stream.events)
        if not self._was_open:
            # A web framework with no route for it answers 404, which says nothing of the session.
            if stream.status not in _WORTH_ANOTHER_TRY or self._failures >= _TRIES_BEFORE_THE_FIRST_STREAM:
                return
        elif self._on_lost and is_lost_session(stream.status, as_text(content)):
            self._on_lost(stream.sent)
            return
        elif stream.status == 400:
            self._place = FROM_THE_START  # It no longer has the events since then.
        pause = max(self._place.delay_secs, min(2.0 ** min(self._failures - 1, 9), _LONGEST_PAUSE_SECS))
        # Real clients lose their streams together, but are not in step to the millisecond.
        self._timer = asyncio.get_running_loop().call_later(pause * random.uniform(1, 1.25), self._open)

    def _open(self, url: str = "") -> None:
        transport, (headers, body) = self._transport, self._post or (self._place.headers, b"")
        self._timer = None
        self._stream = StandingStream(
            self, "POST" if self._post else "GET", url or transport.url, transport.headers + headers, body
        )
        transport.start(self._stream)

    def _stop_waiting(self) -> None:
        if self._head is not None:
            self._head.set_result(None)
            self._head = None
