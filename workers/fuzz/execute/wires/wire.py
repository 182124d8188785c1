"""What every wire does, and what it tells."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from typing import Protocol

from farm.client.process import ServerProcess
from farm.errors import Failure, Kind
from farm.protocol.headers import Headers
from workers.fuzz.execute.transcript import Exchange

LOG_BYTES = 1 << 20  # A traceback may quote our longest string several times.


class WireListener(Protocol):
    def hear(self, data: bytes, carrier: Exchange | None = None) -> None:
        """A line, event or body. `carrier` is the exchange on whose HTTP response it came."""

    def end(self, exchange: Exchange, failure: Failure | None) -> None:
        """Nothing more will come for it."""

    def end_all(self, failure: Failure) -> None: ...


class Wire(ABC):
    """What a transport cannot do does nothing by default."""

    owns_server = False
    """The server was launched for this wire, has no other client, and ends with it."""
    has_responses = False
    """Each message gets a response of its own, with a status, which can be dropped."""
    has_session = False
    """The server gave a session id."""
    process: ServerProcess | None = None
    """A launched server."""
    _stderr_taken = 0

    @property
    def exit(self) -> Failure | None:
        """How a launched server ended."""
        is_over = self.process and self.process.has_ended
        return Failure(Kind.SERVER_EXITED, self.process.describe_exit()) if self.process and is_over else None

    @abstractmethod
    async def open(self) -> None:
        """Raises FarmError."""

    @abstractmethod
    def send(self, exchange: Exchange, headers: Headers) -> None: ...

    @abstractmethod
    async def close(self) -> None:
        """Ends the launched server, or the session."""

    def drop(self, exchange: Exchange) -> None:
        """Hangs up on its response."""
        return

    def set_revision(self, revision: str) -> None:
        return

    async def listen(self, *, wait: bool) -> None:
        """Opens the session's standalone stream, on which the server may ask for input."""
        return

    def join(self, other: "Wire") -> None:
        """From now on it names the other's session, if that has an id."""
        return

    def delete(self, exchange: Exchange) -> None:
        """Asks the server to end the session, but goes on naming it."""
        return

    def close_input(self) -> None:
        return

    async def wait_for_exit(self, secs: float) -> bool:
        if self.process:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.process.exited.wait(), secs)
        return self.exit is not None

    def take_stderr(self) -> str:
        """What the server has logged since this was last called."""
        if not self.process:
            return ""
        text = self.process.stderr_since(self._stderr_taken)
        self._stderr_taken = self.process.stderr_total
        return text
