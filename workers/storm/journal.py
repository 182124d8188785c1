"""Single calls that a user may want to look up: the slowest, and for --calls-log all of them."""

import asyncio
import heapq
import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Protocol

import msgspec

from farm import jsontext
from farm.jsontext import Json, JsonObject
from farm.protocol.requests import Request
from farm.protocol.tracing import trace_id
from farm.redaction import Redactor
from workers.storm.schedule import NANOS

SLOWEST_KEPT = 10
MOST_LOGGED = 20_000
"""By each worker in each delta, which is usually a second. Past that, the log holds a sample."""
_MOST_ARGUMENT_BYTES = 2000
_ENCODED_AT_ONCE = 200


class Traceable(Protocol):
    """A call that has just ended."""

    @property
    def id(self) -> int: ...

    @property
    def request(self) -> Request: ...

    @property
    def session_id(self) -> str | None: ...


class LoggedCall(msgspec.Struct, frozen=True, gc=False):
    """A line of the log."""

    at: datetime
    """When it was sent."""
    tool: str
    ms: float
    error: str | None
    id: int
    session: str | None
    trace_id: str | None


@dataclass(frozen=True, slots=True)
class JournalPage:
    slowest: list[tuple[LoggedCall, Json]]
    """Those that have joined the slowest since the last page, each with its arguments."""
    log: bytes
    logged: int
    left_out: int


class _Noted(msgspec.Struct, order=True, gc=False):
    micros: int
    number: int
    row: int
    sent: int
    error: str | None
    id: int
    session: str | None
    request: Request


class Journal:
    def __init__(self, rows: Sequence[str], redact: Redactor, *, logs: bool) -> None:
        self.floor_micros = 0
        """A quicker call is of no interest."""
        self._rows, self._redact, self._logs = rows, redact, logs
        self._numbers, self._paged = count(), -1
        self._slowest: list[_Noted] = []
        self._log: list[_Noted] = []
        self._offered = 0
        self._epoch_at_zero = 0.0

    def set_clock(self, moment: int, epoch_secs: float) -> None:
        """Times are the coordinator's, since a worker's wall clock may be off."""
        self._epoch_at_zero = epoch_secs - moment / NANOS

    def note(self, row: int, call: Traceable, error: str | None, micros: int, sent: int) -> None:
        """It must cost little: while an open loop is falling behind, every call is the slowest so far."""
        noted = _Noted(micros, next(self._numbers), row, sent, error, call.id, call.session_id, call.request)
        if len(self._slowest) < SLOWEST_KEPT:
            heapq.heappush(self._slowest, noted)
        elif micros > self._slowest[0].micros:
            heapq.heapreplace(self._slowest, noted)
        if self._logs:
            self._offered += 1
            if self._offered <= MOST_LOGGED:
                self._log.append(noted)
            elif (place := int(random.random() * self._offered)) < MOST_LOGGED:  # Reservoir sampling.
                self._log[place] = noted
        elif len(self._slowest) == SLOWEST_KEPT:
            self.floor_micros = self._slowest[0].micros + 1

    async def turn_page(self) -> JournalPage | None:
        fresh = [noted for noted in self._slowest if noted.number > self._paged]
        log, offered = self._log, self._offered
        self._log, self._offered, self._paged = [], 0, next(self._numbers)
        if not (fresh or log):
            return None
        encoder, lines = msgspec.json.Encoder(), []
        for first in range(0, len(log), _ENCODED_AT_ONCE):
            lines.append(encoder.encode_lines(map(self._entry, log[first : first + _ENCODED_AT_ONCE])))
            await asyncio.sleep(0)  # Or this would show as latency.
        slowest = [(self._entry(noted), self._arguments(noted.request.params or {})) for noted in fresh]
        return JournalPage(slowest, b"".join(lines), len(log), offered - len(log))

    def _entry(self, noted: _Noted) -> LoggedCall:
        at = datetime.fromtimestamp(self._epoch_at_zero + noted.sent / NANOS, UTC)
        tool = self._rows[noted.row]
        return LoggedCall(
            at,
            tool,
            noted.micros / 1000,
            noted.error,
            noted.id,
            noted.session,
            trace_id(noted.request.params),
        )

    def _arguments(self, params: JsonObject) -> Json:
        """As text that is cut short, where they are large."""
        arguments = params.get("arguments", {key: value for key, value in params.items() if key != "_meta"})
        arguments = self._redact.in_arguments(arguments)
        if len(text := jsontext.dumps(arguments)) > _MOST_ARGUMENT_BYTES:
            return self._redact.excerpt(text.decode(), _MOST_ARGUMENT_BYTES)
        return arguments
