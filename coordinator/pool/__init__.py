"""Where workers run: in this process, or as Ray actors. The only code that imports Ray."""

import contextlib
from collections.abc import AsyncIterator

from coordinator.pool.handle import Handle, Pool, W, WorkerLost, local_cores
from coordinator.pool.in_process import InProcess
from coordinator.run.context import Run
from coordinator.run.options import Options

__all__ = ["Handle", "Pool", "WorkerLost", "local_cores", "open_pool"]


@contextlib.asynccontextmanager
async def open_pool(
    run: Run[Options], worker_class: type[W], useful: int, most: int | None = None
) -> AsyncIterator[Pool[W]]:
    """Starts `--actors` workers, or else one for each core but no more than are `useful`. Never over `most`.

    On the way out, each worker is closed.
    """
    address = run.options.cluster or "local"
    count = run.options.actors or (max(1, min(useful, local_cores())) if address == "local" else None)
    if count and most:
        count = min(count, most)
    if count == 1 and address == "local":
        worker = worker_class(run.bearer)
        try:
            yield Pool([InProcess(worker)], remote=False, in_process=True)
        finally:
            await worker.close()
    else:
        from coordinator.pool.ray_pool import ray_pool

        async with ray_pool(run, worker_class, address, count, min(useful, most or useful)) as pool:
            yield pool
