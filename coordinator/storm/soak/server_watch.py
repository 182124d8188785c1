"""Watching a server that we did not launch: through its metrics, or its processes if it is on this machine."""

import asyncio
import contextlib
import functools
import operator
import os
from collections.abc import AsyncIterator, Sequence
from typing import Protocol

import psutil

from coordinator.run.context import Run
from coordinator.run.options import Options
from farm.client import FarmError, Http, Tls
from farm.client.transport import clock
from workers.fuzz.contract import listener_of
from workers.storm.delta import ServerUsage
from workers.storm.gauges import ServerGauge
from workers.storm.schedule import NANOS

_EAGER_LOOKS, _LOOK_EVERY = 3, 5


class UsageSource(Protocol):
    name: str

    async def read(self) -> ServerUsage | None:
        """May raise FarmError."""

    async def close(self) -> None: ...


class PortOwner:
    """The process that listens on a loopback port, with its children. It is found again after a restart."""

    def __init__(self, url: str, pid: int) -> None:
        self.name = f"{psutil.Process(pid).name()}, which listens on its port"
        self._url, self._gauge, self._misses = url, ServerGauge(pid), 0

    async def read(self) -> ServerUsage | None:
        usage = await asyncio.to_thread(self._gauge.read)
        if usage:
            return usage
        self._misses += 1
        if self._misses > _EAGER_LOOKS and self._misses % _LOOK_EVERY:
            return None  # Looking reads every socket on the machine, which may be tens of thousands.
        with contextlib.suppress(OSError):
            if pid := await asyncio.to_thread(listener_of, self._url):
                self._misses, self._gauge = 0, await asyncio.to_thread(ServerGauge, pid, self._gauge.turnover)
        return None

    async def close(self) -> None:
        pass


class ServerWatch:
    def __init__(self, run: Run[Options], sources: Sequence[UsageSource]) -> None:
        self.name = " and ".join(source.name for source in sources)
        self.idle: ServerUsage | None = None
        """Before any load."""
        self._run, self._sources = run, sources
        self._readings: list[tuple[int, ServerUsage]] = []
        self._failed = False

    async def read(self) -> ServerUsage | None:
        """The sum over its sources. With one missing there is none, since that would look like a fall."""
        usages = await asyncio.gather(*map(self._read_one, self._sources))
        found = [usage for usage in usages if usage]
        return functools.reduce(operator.add, found) if len(found) == len(usages) else None

    @contextlib.asynccontextmanager
    async def recording(self) -> AsyncIterator[None]:
        async def record() -> None:
            due = clock()
            while True:
                due = max(due + NANOS, clock())
                await asyncio.sleep((due - clock()) / NANOS)
                if usage := await self.read():
                    self._readings.append((due, usage))

        task = asyncio.create_task(record())
        try:
            yield
        finally:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

    def by_second(self, start: int) -> dict[int, ServerUsage]:
        """Each reading goes to the second that most of the time since the one before lies in."""
        return {(moment - start - NANOS // 2) // NANOS: usage for moment, usage in self._readings}

    async def _read_one(self, source: UsageSource) -> ServerUsage | None:
        try:
            return await source.read()
        except FarmError as error:
            if not self._failed:
                self._failed = True
                self._run.warn("scrape-failed", f"The server's figures have gaps: {error}.")
            return None


@contextlib.asynccontextmanager
async def watching_server(run: Run[Options], scrape: Sequence[str]) -> AsyncIterator[ServerWatch | None]:
    """None for a launched server, which its worker watches, and for one that cannot be seen from here."""
    async with contextlib.AsyncExitStack() as stack:
        sources: list[UsageSource] = []
        for url in dict.fromkeys(scrape):
            from coordinator.storm.soak.scrape import MetricsPage  # Imports httpx, which is slow.

            run.redact.add(*Http(url).secrets())
            sources.append(
                page := MetricsPage(url, run.target.tls if isinstance(run.target, Http) else Tls())
            )
            stack.push_async_callback(page.close)
            try:
                await page.read()
            except FarmError as error:
                raise FarmError(f"Cannot use --scrape: {error}.") from None
        if not (scrape or run.options.address) and isinstance(run.target, Http):
            sources += await asyncio.to_thread(_port_owner, run.target.url)
        watch = ServerWatch(run, sources) if sources else None
        if watch:
            watch.idle = await watch.read()
        yield watch


def _port_owner(url: str) -> list[UsageSource]:
    """A server in our own process, or in one that started us, would be charged with our own use."""
    with contextlib.suppress(psutil.Error, OSError):
        ours = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
        if (pid := listener_of(url)) and pid not in ours:
            return [PortOwner(url, pid)]
    return []
