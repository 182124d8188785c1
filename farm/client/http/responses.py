"""Reading an HTTP response, whichever engine carries it: encodings, limits, events and bad statuses."""

import asyncio
import contextlib
import re
import time
import zlib
from abc import abstractmethod
from collections.abc import Callable
from email.utils import parsedate_to_datetime

from farm.client.buffers import BUFFERS, OUT_OF_MEMORY
from farm.client.http.engine import HttpExchange
from farm.errors import CallError, Failure, Kind
from farm.protocol.headers import Headers
from farm.protocol.limits import MAX_MESSAGE_BYTES, TOO_LARGE
from farm.protocol.messages import as_text
from farm.protocol.sse import EventParser, ServerSentEvent

_INFLATE_STEP = 1 << 20
_BYTES_PER_LINE = 64  # What a line of an event stream counts for: parsing millions would stall the loop.
_BYTES_PER_MEMBER = 4096  # And a member of a gzip stream.
_GZIP_START = b"\x1f"
_LONGEST_WAIT_SECS = 86_400.0
_MARKUP = re.compile(r"<[^<>]*>")


class ResponseReader(HttpExchange):
    """Hands on the events of a successful event stream as they come, and any other body whole."""

    on_cookies: Callable[[str, str], None] | None = None
    """Set by the transport: hears the `set-cookie` header, and the URL that gave it."""
    _buffered = 0

    def __init__(self, method: str, url: str, headers: Headers, body: bytes = b"") -> None:
        self.method, self.url, self.headers, self.body = method, url, headers, body
        self.status = 0
        self.response_headers: dict[str, str] = {}
        self.events: EventParser | None = None
        self._content = bytearray()
        self._is_compressed = False
        self._inflater: zlib._Decompress | None = None
        self._over = False

    def __del__(self) -> None:
        BUFFERS.left += self._buffered  # A closing engine drops its exchanges without a word.

    def on_event(self, event: ServerSentEvent) -> None:
        """May raise CallError."""

    @abstractmethod
    def on_end(self, content: bytes) -> None:
        """May raise CallError."""

    @abstractmethod
    def on_failure(self, failure: Failure) -> None: ...

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.status, self.response_headers = status, headers
        if self.on_cookies and "set-cookie" in headers:
            self.on_cookies(headers["set-cookie"], self.url)
        if status < 300 and headers.get("content-type", "").lower().startswith("text/event-stream"):
            self.events = EventParser()
        self._is_compressed = headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate")

    def feed(self, chunk: bytes) -> None:
        try:
            (self._inflate if self._is_compressed else self._take)(chunk)
        except zlib.error as error:
            self._give_up(Failure(Kind.BAD_REPLY, f"its compressed body is damaged: {error}"))
        except CallError as error:
            self._give_up(error.failure)
        except MemoryError:
            self._give_up(OUT_OF_MEMORY)

    def end(self) -> None:
        content = self._content
        if self._finish():
            try:
                self.on_end(bytes(content))
            except CallError as error:
                self.on_failure(error.failure)
            except MemoryError:
                self.on_failure(OUT_OF_MEMORY)

    def broke(self, failure: Failure) -> None:
        if self._finish():
            self.on_failure(failure)

    def close(self) -> None:
        """Stops listening, and closes the connection if it is still ours."""
        if self._finish():
            self._let_go()

    def status_failure(self, content: bytes) -> Failure:
        text = as_text(content)
        if "html" in self.response_headers.get("content-type", ""):
            text = _MARKUP.sub(" ", text)
        if challenge := self.response_headers.get("www-authenticate"):
            text = f"(WWW-Authenticate: {challenge}) {text}"  # First, since a long page gets cut short.
        message = f"HTTP {self.status} {text}".strip()
        wait = _seconds_from_now(self.response_headers.get("retry-after", ""))
        return Failure(f"http-{self.status}", message, self.status, wait, content)

    def _inflate(self, chunk: bytes) -> None:
        """In steps, so that a small body cannot inflate far past the limit before that is noticed."""
        budget, part = MAX_MESSAGE_BYTES, b""
        while chunk or part:
            if self._inflater is None or self._inflater.eof:
                if self._inflater and chunk[:1] != _GZIP_START:
                    return  # Padding, and not a further member.
                # Some servers send deflate without its zlib wrapper, and fetch tells by this byte.
                is_wrapped = chunk[:1] == _GZIP_START or chunk[0] & 0x0F == 8
                self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32 if is_wrapped else -zlib.MAX_WBITS)
                budget -= _BYTES_PER_MEMBER
            part = self._inflater.decompress(chunk, _INFLATE_STEP)
            chunk = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
            lines = 0 if self.events is None else part.count(b"\n") + part.count(b"\r")
            if (budget := budget - max(len(part), lines * _BYTES_PER_LINE)) < 0:
                raise CallError(TOO_LARGE)
            self._take(part)

    def _finish(self) -> bool:
        was_over, self._over = self._over, True
        self._content = bytearray()  # Its call may be kept long after.
        if self.events is not None:
            self.events.discard()
        self._hold(0)
        return not was_over

    def _let_go(self) -> None:
        self.events = None
        self.drop()

    def _give_up(self, failure: Failure) -> None:
        if self._finish():
            self._let_go()
            self.on_failure(failure)

    def _take(self, data: bytes) -> None:
        if self._over:
            return
        if (parser := self.events) is not None:
            events = parser.feed(data)
            self._hold(parser.buffered)
            for event in events:
                self.on_event(event)
            return
        if len(self._content) + len(data) > MAX_MESSAGE_BYTES:
            raise CallError(TOO_LARGE)
        self._hold(len(self._content) + len(data))
        self._content += data

    def _hold(self, size: int) -> None:
        if size != self._buffered:
            BUFFERS.take(size - self._buffered)
            self._buffered = size


class Receipt(ResponseReader):
    """The response to something that expects no reply: any 2xx status will do."""

    def __init__(self, method: str, url: str, headers: Headers, body: bytes = b"") -> None:
        super().__init__(method, url, headers, body)
        self.outcome: asyncio.Future[Failure | None] = asyncio.get_running_loop().create_future()

    def begin(self, status: int, headers: dict[str, str]) -> None:
        super().begin(status, headers)
        if self.events is not None:  # It may never end.
            self._settle(None)
            self.close()

    def on_end(self, content: bytes) -> None:
        self._settle(None if self.status < 300 else self.status_failure(content))

    def on_failure(self, failure: Failure) -> None:
        self._settle(failure)

    def _settle(self, failure: Failure | None) -> None:
        if not self.outcome.done():
            self.outcome.set_result(failure)


def _seconds_from_now(retry_after: str) -> float | None:
    if retry_after.isdecimal():
        return min(float(retry_after), _LONGEST_WAIT_SECS)
    with contextlib.suppress(ValueError, OverflowError):
        return min(max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time()), _LONGEST_WAIT_SECS)
    return None
