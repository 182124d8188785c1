"""What Streamable HTTP keeps between calls: the revision, the session of the older ones, and open streams."""

import contextlib
from abc import abstractmethod

from farm.client.bearer import Bearer
from farm.client.http.base import HttpTransport
from farm.client.http.responses import ResponseReader
from farm.client.http.standing_stream import StreamKeeper
from farm.client.target import Http
from farm.client.transport import Call, clock
from farm.errors import CallError
from farm.protocol.headers import Headers
from farm.protocol.messages import PROGRESS, progress_token, read_messages
from farm.protocol.requests import Request
from farm.protocol.revisions import MODERN

_SESSION = "Mcp-Session-Id"
_REVISION = "MCP-Protocol-Version"
_MIN_LINGERING_STREAMS = 16


class SessionState(HttpTransport):
    def __init__(self, target: Http, bearer: Bearer) -> None:
        super().__init__(target, bearer)
        self.calls: set[Call] = set()
        """Those that have an exchange."""
        self.resumable = False
        self._session_since = 0
        self._lingering: dict[ResponseReader, None] = {}
        self._standing: StreamKeeper | None = None

    @abstractmethod
    def _call_with_id(self, request_id: int) -> Call | None: ...

    @property
    def session_id(self) -> str | None:
        return self._protocol_headers.get(_SESSION)

    def headers_for(self, request: Request) -> Headers:
        if request.method == "initialize":
            return tuple(header for header in self.headers if header[0] not in (_SESSION, _REVISION))
        return self.headers + request.headers

    def set_revision(self, revision: str) -> None:
        self.resumable = revision != MODERN
        self._set_header(_REVISION, revision)

    def begin_session(self, session_id: str | None) -> None:
        self._session_since = clock()
        self._set_header(_SESSION, session_id if session_id and session_id.isprintable() else None)

    def has_session(self, headers: Headers) -> bool:
        """Whether a request with these headers was, or one sent just before them may have been, in one."""
        return self.handshake is not None and (self._session_lost or any(n == _SESSION for n, _ in headers))

    def lose_session(self, sent: int) -> None:
        if sent >= self._session_since:  # Otherwise it speaks of a session that is already replaced.
            self._note_session_lost()
            self.abandon_session()

    def abandon_session(self) -> None:
        self._stop_listening()
        self._set_header(_SESSION, None)

    async def end_session(self) -> None:
        self._stop_listening()
        if self.session_id is not None:
            with contextlib.suppress(CallError):
                await self._deliver("DELETE", self.url)
            self._set_header(_SESSION, None)

    async def listen(self, subscription: Request | None, *, expects_requests: bool) -> None:
        self._stop_listening()
        if self._closed or not (subscription or self.session_id):
            return
        post = (subscription.headers, subscription.body(next(self._ids))) if subscription else None
        on_lost = None if post else self.lose_session
        self._standing = StreamKeeper(self, self._hear_between_calls, on_lost, post)
        if expects_requests and not post:
            await self._standing.wait_for_head()
        with contextlib.suppress(CallError):
            await self._engine.warm(1)  # The stream took the connection that the first call would have had.

    def stream_lingers(self, exchange: ResponseReader) -> None:
        """A stream still open after its reply usually ends soon. Those that don't must not pile up."""
        self._lingering[exchange] = None
        if len(self._lingering) > max(_MIN_LINGERING_STREAMS, self._warmed):
            oldest = next(iter(self._lingering))
            del self._lingering[oldest]
            oldest.close()

    def stream_ended(self, exchange: ResponseReader) -> None:
        self._lingering.pop(exchange, None)

    def _hear_between_calls(self, data: bytes) -> None:
        try:
            messages = read_messages(data)
        except CallError:
            self.on_stray(data)
            return
        for message, raw in messages:
            if message.method != PROGRESS:
                self.serve(message)
            elif (token := progress_token(raw)) and (call := self._call_with_id(token)):
                call.progressed(clock())

    def _stop_listening(self) -> None:
        if self._standing is not None:
            self._standing.close()
            self._standing = None

    def _set_header(self, name: str, value: str | None) -> None:
        if value is None:
            self._protocol_headers.pop(name, None)
        else:
            self._protocol_headers[name] = value
        self._refresh_headers()
