"""What every wire does, and what it tells."""

from abc import ABC, abstractmethod
from typing import Protocol

from farm.errors import Failure
from farm.protocol.headers import Headers
from workers.fuzz.transcript import Exchange


class Ear(Protocol):
    def hear(self, data: bytes, carrier: Exchange | None = None) -> None:
        """A line, event or body. `carrier` is the exchange on whose HTTP response it came."""

    def end(self, exchange: Exchange, failure: Failure | None) -> None:
        """Nothing more will come for it."""

    def end_all(self, failure: Failure) -> None: ...


class Wire(ABC):
    @abstractmethod
    async def open(self) -> None:
        """Raises FarmError."""

    @abstractmethod
    def send(self, exchange: Exchange, headers: Headers) -> None: ...

    @abstractmethod
    async def close(self) -> None:
        """Ends the launched server, or the session."""

    def drop(self, exchange: Exchange) -> None:  # noqa: B027
        """Hangs up on its response, where it has one of its own."""
