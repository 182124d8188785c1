"""Where workers run: in this process, or as Ray actors. The only code that imports Ray."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from coordinator.pool.handle import Handle, Pool, W, WorkerLost, local_cores
from coordinator.pool.in_process import InProcess
from coordinator.run.context import Run
from coordinator.run.options import Options

__all__ = ["Handle", "Pool", "WorkerLost", "in_process_pool", "local_cores", "open_pool"]


@contextlib.asynccontextmanager
async def open_pool(
    run: Run[Options], worker_class: type[W], useful: int, most: int | None = None, in_one_actor: int = 1
) -> AsyncIterator[Pool[W]]:
    """Starts `--actors` workers, or else one for each core but no more than are `useful`. Never over `most`.

    A lone actor is this process, with `in_one_actor` workers. On the way out, each worker is closed.
    """
    address = run.options.cluster or "local"
    count = run.options.actors or (max(1, min(useful, local_cores())) if address == "local" else None)
    if count and most:
        count = min(count, most)
    if count == 1 and address == "local":
        async with in_process_pool(run, worker_class, in_one_actor) as pool:
            yield pool
    else:
        from coordinator.pool.ray_pool import ray_pool

        async with ray_pool(run, worker_class, address, count, min(useful, most or useful)) as pool:
            yield pool


@contextlib.asynccontextmanager
async def in_process_pool(run: Run[Options], worker_class: type[W], count: int = 1) -> AsyncIterator[Pool[W]]:
    workers = [worker_class(run.bearer) for _ in range(count)]
    try:
        yield Pool(list(map(InProcess, workers)), remote=False, in_process=True)
    finally:
        await asyncio.gather(*(worker.close() for worker in workers))
