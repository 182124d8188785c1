"""Which client a call uses: one that all share, one for each connection, or a new one each time."""

import asyncio
import contextlib

from farm.client import Bearer, CallError, Client, ConnectError, Failure, Kind
from farm.client.transport import clock
from workers.storm.delta import Tally
from workers.storm.plan import Plan

_CONNECTS_AT_ONCE = 32
_LOOK_SECS = 2.0
UNREACHABLE = frozenset(
    {Kind.CONNECT, Kind.CONNECTION_LOST, Kind.SERVER_EXITED, "http-502", "http-503", "http-504"}
)


class Sessions:
    shared: Client

    def __init__(self, plan: Plan, bearer: Bearer) -> None:
        self.handshakes = Tally()
        self._access, self._mode, self._bearer = plan.access, plan.sessions, bearer
        self._open: set[Client] = set()
        self._idle: list[Client] = []
        self._connecting: set[asyncio.Task[Client]] = set()
        self._closing: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        """Raises ConnectError."""
        client = await self._connect(self._access.connect_timeout_secs)
        if self._mode == "shared":
            self.shared = client
        else:
            await self.release(client)

    def adopt(self, client: Client, handshake_micros: int) -> None:
        self.shared = client
        self.handshakes.latency.record(handshake_micros)
        self._open.add(client)

    @property
    def server_pid(self) -> int | None:
        return self.shared.process.pid if self._mode == "shared" and self.shared.process else None

    @property
    def resent(self) -> int:
        return sum(client.session.transport.resent for client in self._open)

    async def warm(self, connections: int) -> None:
        """Connects ahead. What the server refuses now shows again as errors, but our own limit ends the run."""
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._access.connect_timeout_secs):
                    if self._mode == "shared":
                        await self.shared.session.transport.warm(connections)
                    while self._mode == "connection" and (missing := connections - len(self._open)) > 0:
                        await asyncio.gather(
                            *(self._add_idle() for _ in range(min(missing, _CONNECTS_AT_ONCE)))
                        )
        except (CallError, ConnectError) as error:
            if error.failure and error.failure.kind == Kind.OUR_LIMIT:
                why = f"cannot open {connections:,} connections, as {error.failure.message}"
                raise ConnectError(f"Our own limit, not the server's: {why}.") from None

    def at_hand(self) -> Client | None:
        return self.shared if self._mode == "shared" else self._idle.pop() if self._idle else None

    async def connect(self) -> Client:
        """For a call that finds none at hand. Raises CallError."""
        try:
            return await self._connect(self._access.timeout_secs)
        except ConnectError as error:
            raise CallError(error.failure or Failure(Kind.CONNECT, str(error))) from None

    async def release(self, client: Client) -> None:
        if self._mode == "connection":
            self._idle.append(client)
        elif self._mode == "call":
            await asyncio.shield(self._close_soon(client))

    async def why_unreachable(self) -> str | None:
        """Looks whether the server is there now."""
        if self._mode == "shared" and (process := self.shared.process):
            if process.returncode is None:
                return None
            last_words = "\n".join(self._bearer.redact(process.stderr_since()).splitlines()[-10:])[-1000:]
            return process.describe_exit() + (
                f". Its standard error ended with:\n{last_words}" if last_words else ""
            )
        try:
            await (await self._access.client(self._bearer, _LOOK_SECS).connect()).close()
        except ConnectError as error:
            if error.failure and error.failure.kind in UNREACHABLE:
                return self._bearer.redact.excerpt(error.failure.message)
        return None

    async def close(self) -> None:
        if self._connecting:  # A handshake that is cut off leaves a session that nobody can delete.
            await asyncio.wait(self._connecting, timeout=_LOOK_SECS)
        for task in self._connecting:
            task.cancel()
        await asyncio.gather(*self._connecting, return_exceptions=True)
        for client in list(self._open):
            self._close_soon(client)
        await asyncio.gather(*self._closing)

    async def _add_idle(self) -> None:
        self._idle.append(await self._connect(self._access.connect_timeout_secs))

    async def _connect(self, timeout_secs: float) -> Client:
        task = asyncio.create_task(self._shake_hands(timeout_secs))
        self._connecting.add(task)
        task.add_done_callback(self._connecting.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(task)

    async def _shake_hands(self, timeout_secs: float) -> Client:
        client, began = self._access.client(self._bearer, timeout_secs), clock()
        try:
            await client.connect()
        except ConnectError as error:
            kind = error.failure.kind if error.failure else Kind.CONNECT
            if kind != Kind.OUR_LIMIT:
                self.handshakes.errors[kind] += 1
            if kind == Kind.TIMEOUT:
                self.handshakes.latency.record((clock() - began) // 1000)
            raise
        self.handshakes.latency.record((clock() - began) // 1000)
        self._open.add(client)
        return client

    def _close_soon(self, client: Client) -> "asyncio.Task[None]":
        self._open.discard(client)
        task = asyncio.create_task(client.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        return task
