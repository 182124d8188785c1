"""The response to one call on Streamable HTTP: a JSON body, or events until the one with the call's id."""

import asyncio

from farm.client.http.base import MAX_REDIRECTS
from farm.client.http.responses import ResponseReader
from farm.client.http.session_state import SessionState
from farm.client.transport import Call, clock
from farm.errors import CallError, Failure, Kind
from farm.protocol.messages import PROGRESS, Message, as_text, read_messages
from farm.protocol.resumption import FROM_THE_START, Resumption
from farm.protocol.sessions import is_lost_session
from farm.protocol.sse import ServerSentEvent


class CallExchange(ResponseReader):
    def __init__(
        self, transport: SessionState, call: Call, resumed: Resumption = FROM_THE_START, url: str = ""
    ) -> None:
        if resumed.event_id is None:
            headers = transport.headers_for(call.request)
            super().__init__("POST", url or transport.url, headers, call.request.body(call.id))
        else:
            super().__init__("GET", url or transport.url, transport.headers + resumed.headers)
        call.carrier = self
        self.on_cookies = transport.keep_cookies
        self.redirects = 0
        self._transport = transport
        self._call: Call | None = call
        self._resumed = resumed
        self._resuming: asyncio.TimerHandle | None = None
        self._unreadable: Failure | None = None
        self._reply: tuple[Message, bytes, int] | None = None

    def abandon(self) -> Failure | None:
        self._call = None
        if self._resuming:
            self._resuming.cancel()
        self.close()
        return self._unreadable

    def begin(self, status: int, headers: dict[str, str]) -> None:
        super().begin(status, headers)
        if self._call is not None:
            self._transport.note_status(status, self._call.sent)
            if self._call.request.method == "initialize" and status < 300 and self.method == "POST":
                self._transport.begin_session(headers.get("mcp-session-id"))

    def on_event(self, event: ServerSentEvent) -> None:
        if event.name == b"endpoint" and self._call is not None:
            # Some HTTP+SSE servers open their stream for a POST too, where 405 is due.
            raise CallError(Failure(Kind.BAD_REPLY, "this is the stream of an HTTP+SSE server", 405))
        if event.name != b"message" or self._call is None:
            return
        try:
            self._read(event.data)
        except CallError as error:
            if error.failure.kind != Kind.BAD_REPLY:
                raise
            self._unreadable = error.failure  # The reply may still follow.
            self._transport.on_stray(event.data)
        if self._reply is not None:
            # The stream's end is usually in the same read. Waiting for that frees the connection for the
            # next call; the reply's time has been taken already.
            asyncio.get_running_loop().call_soon(self._answer_with_stream_open)

    def on_end(self, content: bytes) -> None:
        call = self._call
        if call is None or self._reply is not None:
            self._transport.stream_ended(self)
            self._answer()
        elif self.status >= 300:
            self._on_bad_status(call, content)
        elif self.events is not None:
            ended = Failure(Kind.CONNECTION_LOST, "the event stream ended before the reply")
            self.on_failure(self._unreadable or ended)
        elif not content.strip():
            raise CallError(Failure(Kind.BAD_REPLY, f"HTTP {self.status} with no reply in it", self.status))
        else:
            self._read(content)
            if not self._answer():
                raise CallError(Failure(Kind.BAD_REPLY, f"not a reply to this call: {as_text(content)}"))

    def on_failure(self, failure: Failure) -> None:
        self._transport.stream_ended(self)
        if self._answer() or self._call is None:
            return
        if failure.kind == Kind.CONNECTION_LOST and self.events is not None and self._transport.resumable:
            place = self._resumed.after(self.events)
            if place.event_id is not None:
                self._resuming = asyncio.get_running_loop().call_later(place.delay_secs, self._resume, place)
                return
        call, self._call = self._call, None
        self._transport.calls.discard(call)
        call.failed(failure)

    def _read(self, data: bytes) -> None:
        assert self._call is not None
        now = clock()
        for message, raw in read_messages(data):
            # On its own response, an error is this call's whatever id it bears.
            ours = str(message.id) == str(self._call.id) or message.error is not None
            if message.method == PROGRESS:
                self._call.progressed(now)
            elif message.method is not None:
                self._transport.serve(message)
            elif ours and self._reply is None:
                self._reply = (message, raw, now)
            else:
                self._transport.on_stray(raw)

    def _answer(self) -> bool:
        call, reply = self._call, self._reply
        if call is None or reply is None:
            return False
        self._call = self._reply = None
        self._transport.calls.discard(call)
        call.answered(*reply)
        return True

    def _answer_with_stream_open(self) -> None:
        if self._call is not None:
            self._transport.stream_lingers(self)
            self._answer()

    def _on_bad_status(self, call: Call, content: bytes) -> None:
        if self.redirects < MAX_REDIRECTS and (url := self._transport.redirected(self)):
            self._follow_with(CallExchange(self._transport, call, self._resumed, url), self.redirects + 1)
            return
        failure = self.status_failure(content)
        error = _json_rpc_error(content) if self.status in (400, 404) else None
        if self._transport.has_session(self.headers) and is_lost_session(self.status, as_text(content)):
            self._transport.lose_session(call.sent)
            # A call that is being resumed did run, so it must not look safe to send again.
            kind = Kind.SESSION_EXPIRED if self.method == "POST" else Kind.CONNECTION_LOST
            failure = self._transport.with_cause(Failure(kind, failure.message, self.status))
        elif error is not None:
            self._reply = (*error, clock())
        self.on_failure(failure)

    def _resume(self, place: Resumption) -> None:
        assert self._call is not None
        self._follow_with(CallExchange(self._transport, self._call, place), self.redirects)

    def _follow_with(self, following: "CallExchange", redirects: int) -> None:
        self._call, following.redirects = None, redirects
        self._transport.start(following)


class StreamRemainder(ResponseReader):
    """What is left of a stream whose reply the connection has read by itself."""

    def __init__(self, transport: SessionState) -> None:
        super().__init__("POST", transport.url, ())
        self._transport = transport
        transport.stream_lingers(self)

    def on_end(self, content: bytes) -> None:
        self._transport.stream_ended(self)

    def on_failure(self, failure: Failure) -> None:
        self._transport.stream_ended(self)


def _json_rpc_error(content: bytes) -> tuple[Message, bytes] | None:
    try:
        message, raw = read_messages(content)[0]
    except CallError:
        return None
    return (message, raw) if message.jsonrpc and isinstance(message.error, dict) else None
