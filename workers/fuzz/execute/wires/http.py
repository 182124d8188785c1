"""Both HTTP transports, on the client's engines and so with the user's TLS, proxy and credentials."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace

from farm.client import Bearer, CallError, Failure, Http, Kind
from farm.client.http.base import HttpTransport, within_origin
from farm.client.http.responses import ResponseReader
from farm.client.http.standing_stream import StreamKeeper
from farm.client.http.streamable import StreamableTransport
from farm.client.transport import clock
from farm.protocol.headers import Headers
from farm.protocol.messages import as_text
from farm.protocol.resumption import FROM_THE_START, Resumption
from farm.protocol.sse import ServerSentEvent
from workers.fuzz.execute.transcript import Exchange
from workers.fuzz.execute.wires.wire import Wire, WireListener

_MAX_OPEN_STREAMS = 16


class _Response(ResponseReader):
    """Hands on events as they come, and tells when it is over."""

    def __init__(
        self,
        request: tuple[str, str, Headers, bytes],
        on_event: Callable[["_Response", ServerSentEvent], None],
        on_over: Callable[["_Response", bytes, Failure | None], None],
    ) -> None:
        super().__init__(*request)
        self.sent = clock()
        self._on_event, self._on_over = on_event, on_over

    def on_event(self, event: ServerSentEvent) -> None:
        self._on_event(self, event)

    def on_end(self, content: bytes) -> None:
        self._on_over(self, content, self.status_failure(content) if self.status >= 300 else None)

    def on_failure(self, failure: Failure) -> None:
        self._on_over(self, b"", failure)


class _HttpWire(Wire):
    def __init__(self, target: Http, bearer: Bearer, listener: WireListener) -> None:
        self._listener = listener
        if target.redirects_to:  # That URL lacks the user and password that the first may have held.
            target = replace(target, url=target.redirects_to, headers=target.all_headers())
        self._transport = StreamableTransport(target, bearer)


class StreamableWire(_HttpWire):
    has_responses = True

    def __init__(self, target: Http, bearer: Bearer, listener: WireListener) -> None:
        super().__init__(target, bearer, listener)
        self._open: dict[Exchange, _Response] = {}
        self._standing: StreamKeeper | None = None

    async def open(self) -> None:
        await self._transport.open()

    def set_revision(self, revision: str) -> None:
        self._transport.set_revision(revision)

    def send(self, exchange: Exchange, headers: Headers) -> None:
        # Streams that stay open after their reply must not pile up.
        for old in [old for old in self._open if old.reply is not None][:-_MAX_OPEN_STREAMS]:
            self.drop(old)
        self._start(exchange, "POST", _merged(self._transport, headers, exchange), exchange.body)

    async def listen(self, *, wait: bool) -> None:
        self._stop_listening()
        if self.has_session:
            self._standing = StreamKeeper(self._transport, self._listener.hear)
            if wait:
                await self._standing.wait_for_head()

    def join(self, other: Wire) -> None:
        if isinstance(other, StreamableWire) and other.has_session:
            self.has_session = True
            self._transport.begin_session(other._transport.session_id)

    def delete(self, exchange: Exchange) -> None:
        self._stop_listening()
        self._start(exchange, "DELETE", self._transport.headers)

    def drop(self, exchange: Exchange) -> None:
        if response := self._open.pop(exchange, None):
            response.close()

    async def close(self) -> None:
        for exchange in list(self._open):
            self.drop(exchange)
        self._stop_listening()
        await self._transport.close()

    def _stop_listening(self) -> None:
        if self._standing:
            self._standing.close()

    def _start(
        self,
        exchange: Exchange,
        method: str,
        headers: Headers,
        body: bytes = b"",
        place: Resumption = FROM_THE_START,
    ) -> None:
        def on_event(response: _Response, event: ServerSentEvent) -> None:
            self._note_head(exchange, response)
            if event.name == b"message":
                self._listener.hear(event.data, exchange)

        def on_over(response: _Response, content: bytes, failure: Failure | None) -> None:
            self._note_head(exchange, response)
            # The body of a bad status may be anything, such as a web framework's own JSON.
            if method != "DELETE" and response.status != 202 and (not failure or b'"jsonrpc"' in content):
                self._listener.hear(content, exchange)
            if not self._resume(exchange, response, place):
                self._open.pop(exchange, None)
                self._listener.end(exchange, failure)

        self._open[exchange] = _Response((method, self._transport.url, headers, body), on_event, on_over)
        self._transport.start(self._open[exchange])

    def _note_head(self, exchange: Exchange, response: _Response) -> None:
        if response.status and exchange.status is None:
            exchange.status = response.status
            media_type = response.response_headers.get("content-type", "").partition(";")[0]
            exchange.media_type = media_type.strip().lower()
            self._transport.note_status(response.status, response.sent)
            session = response.response_headers.get("mcp-session-id")
            if session and exchange.method == "initialize" and response.status < 300:
                self.has_session = True
                self._transport.begin_session(session)

    def _resume(self, exchange: Exchange, response: _Response, place: Resumption) -> bool:
        """Before 2026, a server may close a stream early and expect to be asked for the rest."""
        events = response.events
        if exchange.ended or exchange.cancelled or not self._transport.resumable or events is None:
            return False
        place = place.after(events)
        if not place.event_id:
            return False

        def ask() -> None:
            if exchange in self._open:
                self._start(exchange, "GET", (*self._transport.headers, *place.headers), place=place)

        asyncio.get_running_loop().call_later(place.delay_secs, ask)
        return True


class SseWire(_HttpWire):
    """HTTP+SSE, of 2024-11-05: every reply comes on one stream, whose first event names the URL to POST to."""

    def __init__(self, target: Http, bearer: Bearer, listener: WireListener) -> None:
        super().__init__(target, bearer, listener)
        self._endpoint: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._lost: Failure | None = None

    async def open(self) -> None:
        await self._transport.open()
        request = ("GET", self._transport.url, self._transport.headers, b"")
        self._transport.start(_Response(request, self._on_event, self._on_stream_over))
        await self._endpoint

    def send(self, exchange: Exchange, headers: Headers) -> None:
        def on_over(response: _Response, content: bytes, failure: Failure | None) -> None:
            self._transport.note_status(response.status, response.sent)
            if failure:
                exchange.status = response.status or None
                self._listener.end(exchange, failure)

        if self._lost:
            self._listener.end(exchange, self._lost)
        else:
            request = ("POST", self._endpoint.result(), _merged(self._transport, (), exchange), exchange.body)
            self._transport.start(_Response(request, lambda response, event: None, on_over))

    async def close(self) -> None:
        await self._transport.close()

    def _on_event(self, response: _Response, event: ServerSentEvent) -> None:
        if event.name == b"message":
            self._listener.hear(event.data)
        elif event.name == b"endpoint" and not self._endpoint.done():
            named = as_text(event.data).strip()
            self._endpoint.set_result(within_origin(response.url, named, "it names an endpoint at"))

    def _on_stream_over(self, response: _Response, content: bytes, failure: Failure | None) -> None:
        self._lost = failure or Failure(Kind.CONNECTION_LOST, "the server ended its event stream")
        self._listener.end_all(self._lost)
        with contextlib.suppress(asyncio.InvalidStateError):
            self._endpoint.set_exception(CallError(self._lost))


def _merged(transport: HttpTransport, mirrored: Headers, exchange: Exchange) -> Headers:
    changed = {name.lower() for name, _ in exchange.step.headers}
    kept = (header for header in (*transport.headers, *mirrored) if header[0].lower() not in changed)
    return (*kept, *((name, value) for name, value in exchange.step.headers if value is not None))
