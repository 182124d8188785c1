"""A worker on the coordinator's own event loop."""

import os
from collections.abc import Awaitable, Callable
from typing import Concatenate

from coordinator.pool.handle import Handle, P, R, W


class InProcess(Handle[W]):
    def __init__(self, worker: W) -> None:
        self.index, self.node, self.pid = 0, "local", os.getpid()
        self._worker = worker

    async def call(
        self, method: Callable[Concatenate[W, P], Awaitable[R]], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        return await method(self._worker, *args, **kwargs)
