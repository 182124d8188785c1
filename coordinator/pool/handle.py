"""A worker as the coordinator sees it, wherever it runs."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Concatenate, Generic, ParamSpec, TypeVar

from farm.client import FarmError
from farm.client.target import with_launch
from workers.worker import Access, Worker

W = TypeVar("W", bound=Worker)
P = ParamSpec("P")
R = TypeVar("R")


class WorkerLost(FarmError):
    """Its actor was killed, froze or was cut off. Every later call to it raises this too."""


class Handle(ABC, Generic[W]):
    index: int
    node: str
    """Tells nodes apart: an address, or `local`."""
    pid: int
    lost: str | None = None
    """Why it was given up, if it was."""

    @abstractmethod
    async def call(
        self, method: Callable[Concatenate[W, P], Awaitable[R]], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Runs one of the worker's methods, as in `handle.call(StormWorker.start, load)`."""


class Pool(Generic[W]):
    def __init__(self, handles: Sequence[Handle[W]], *, remote: bool, in_process: bool = False) -> None:
        self.handles = handles
        self.in_process = in_process
        """Its workers are on our own event loop, so what they are given need not pickle."""
        self._remote = remote
        # Ray's actors run with settings of their own, which a launched server must not inherit.
        self._environment, self._cwd = dict(os.environ), os.getcwd()

    @property
    def alive(self) -> list[Handle[W]]:
        return [handle for handle in self.handles if not handle.lost]

    @property
    def nodes(self) -> int:
        return len({handle.node for handle in self.handles})

    def adapt(self, access: Access) -> Access:
        """What to give the workers, so that on this machine a server gets the user's environment."""
        server = access.target.launch
        if self._remote or not server or not server.inherit_env:
            return access
        cwd = os.path.join(self._cwd, server.cwd or "")
        server = replace(server, env=self._environment | dict(server.env), cwd=cwd, inherit_env=False)
        return replace(access, target=with_launch(access.target, server))

    async def each(self, work: Callable[[Handle[W]], Awaitable[R]]) -> list[R]:
        """Runs `work` for every live worker at once. Those lost on the way give no result."""

        async def unless_lost(handle: Handle[W]) -> list[R]:
            try:
                return [await work(handle)]
            except WorkerLost:
                return []

        tasks = [asyncio.create_task(unless_lost(handle)) for handle in self.alive]
        try:
            return [result for results in await asyncio.gather(*tasks) for result in results]
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


def local_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
