"""Workers as Ray actors: starting them, and noticing sooner than Ray does that one is gone."""

import asyncio
import contextlib
import math
import os
import pickle
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Concatenate, cast

from coordinator.pool.actor import actor_class
from coordinator.pool.handle import Handle, P, Pool, R, W, WorkerLost, local_cores
from coordinator.pool.ray_session import ray_session
from coordinator.pool.ray_thread import RayThread
from coordinator.run.context import Run
from coordinator.run.events import ActorsStarting, PhaseBegan
from coordinator.run.options import Options
from farm import __version__
from farm.client import Bearer, FarmError

PATIENCE_SECS = 4
_LEASE_SECS = 3.5
_CLOSE_SECS = 15.0
_KILL_SECS = 2.0


class Actor(Handle[W]):
    def __init__(
        self, index: int, actor: Any, run: Run[Options], sender: RayThread, killer: RayThread
    ) -> None:
        self.index, self.actor, self._run = index, actor, run
        self._sender, self._killer = sender, killer
        self._gone: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def call(
        self, method: Callable[Concatenate[W, P], Awaitable[R]], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        request = pickle.dumps((method.__name__, args, kwargs))
        result, error, sandbox_log = pickle.loads(await self._ask(self.actor.call, request))
        if error:
            raise error
        self._run.sandbox_log.merge(sandbox_log)
        return cast(R, result)

    async def watch(self, bearer: Bearer, lease_secs: float, period_secs: float, patience_secs: int) -> None:
        """Each beat renews the actor's lease and token, and shows that it is alive."""
        with contextlib.suppress(WorkerLost):
            while True:
                token = bearer.token
                beat = asyncio.create_task(self._ask(self.actor.beat, token, lease_secs))
                try:
                    for _ in range(patience_secs):  # Counted, so that our own stall is not its silence.
                        if (await asyncio.wait([beat], timeout=1))[0]:
                            break
                    else:
                        self._give_up(f"it was silent for {patience_secs} s: frozen, or cut off")
                    if await beat and token == bearer.token:
                        bearer.rejected = True
                finally:
                    beat.cancel()
                await _until_new_token(bearer, token, period_secs)

    def kill(self) -> "asyncio.Future[None]":
        return self._killer.run(lambda: _kill(self.actor))

    async def _ask(self, remote_method: Any, *args: object) -> Any:
        async def exchange() -> Any:
            sent = await self._sender.run(lambda: remote_method.remote(*args).future())
            # Shielded, since Ray does not expect its future to be cancelled.
            return await asyncio.shield(_heeded(asyncio.wrap_future(sent)))

        if not self.lost:
            answer = _heeded(asyncio.create_task(exchange()))
            try:
                await asyncio.wait([answer, self._gone], return_when=asyncio.FIRST_COMPLETED)
                if answer.done():
                    return answer.result()
            except Exception as error:  # Ray's only: the worker's own come back as values.
                self._give_up(f"its process or node died ({type(error).__name__})")
            finally:
                answer.cancel()
        raise WorkerLost(f"Actor {self.index} on {self.node} was lost: {self.lost}.")

    def _give_up(self, why: str) -> None:
        if not self.lost:
            self.lost = why
            self._gone.set_result(None)
            self._run.warn(
                "actor-lost", f"Actor {self.index} on {self.node} (pid {self.pid}) was lost: {why}."
            )
            self.kill()


@contextlib.asynccontextmanager
async def ray_pool(
    run: Run[Options], worker_class: type[W], address: str, count: int | None, useful: int
) -> AsyncIterator[Pool[W]]:
    run.emit(PhaseBegan("Starting Ray" if address == "local" else f"Joining the Ray cluster at {address}"))
    async with ray_session(address, count or 1) as private:
        import ray

        on_cluster = address != "local" or (not private and _spans_machines())
        count = count or max(1, min(useful, int(ray.cluster_resources().get("CPU", 1))))
        crowding = 1.0 if on_cluster else count / local_cores()
        if crowding > 1:
            run.warn(
                "more-actors-than-cores", f"{count} actors share {local_cores()} cores, which adds no load."
            )
        # On a cluster, asking for a CPU each is what makes its autoscaler add nodes.
        remote_class: Any = ray.remote(
            num_cpus=int(on_cluster), scheduling_strategy="SPREAD", max_restarts=0
        )(actor_class())
        sender, killer = RayThread(), RayThread()  # Killing needs the head, and calls must go on without it.
        actors = [Actor[W](index, remote_class.remote(), run, sender, killer) for index in range(count)]
        watchers = []
        try:
            wait_secs = run.options.cluster_wait_secs * (1 if on_cluster else max(1, crowding / 8))
            await _start_all(run, actors, worker_class, wait_secs, on_cluster)
            slack = math.ceil(crowding / 4)  # A crowd answers slowly, and its beats alone can fill a core.
            period, patience = (0.5 if count <= 100 else 1.0) * slack, PATIENCE_SECS * slack
            # Here the actors end with us anyway. The lease is for when we are suspended, as by Ctrl-Z.
            lease = _LEASE_SECS if on_cluster else patience * 3
            watchers = [asyncio.create_task(a.watch(run.bearer, lease, period, patience)) for a in actors]
            pool = Pool(actors, remote=on_cluster)
            try:
                yield pool
            finally:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(
                        pool.each(lambda handle: handle.call(worker_class.close)), _CLOSE_SECS
                    )
        finally:
            for watcher in watchers:
                watcher.cancel()
            kills = [actor.kill() for actor in actors]
            sender.close()
            killer.close()
            await asyncio.wait(kills, timeout=_KILL_SECS)


async def _start_all(
    run: Run[Options], actors: list[Actor[W]], worker_class: type[W], wait_secs: float, on_cluster: bool
) -> None:
    import ray

    arguments = (__version__, os.getcwd(), pickle.dumps(worker_class), run.bearer.token)
    starts = [_heeded(asyncio.wrap_future(actor.actor.start.remote(*arguments).future())) for actor in actors]
    loop = asyncio.get_running_loop()
    deadline, waiting = loop.time() + wait_secs, set(starts)
    while waiting:
        ready = len(starts) - len(waiting)
        if loop.time() > deadline:
            raise FarmError(
                f"Only {ready} of {len(starts)} actors started within {wait_secs:g} s. Each needs a free CPU, and "
                f"the cluster has {ray.cluster_resources().get('CPU', 0):g} in all. Lower --actors, add nodes, "
                "or give its autoscaler longer with --cluster-wait-secs."
            )
        run.emit(ActorsStarting(ready, len(starts), wait_secs if on_cluster else None))
        done, waiting = await asyncio.wait(waiting, timeout=1)
        for start in done:
            _check_started(start)
    found = [start.result() for start in starts]
    addresses = Counter(address for address, _ in {(about["node"], about["node_id"]) for about in found})
    for actor, about in zip(actors, found, strict=True):
        suffix = f"/{about['node_id'][:6]}" if addresses[about["node"]] > 1 else ""
        actor.node, actor.pid = about["node"] + suffix if on_cluster else "local", about["pid"]


def _check_started(start: "asyncio.Future[dict[str, Any]]") -> None:
    if error := start.exception():
        raise FarmError(
            f"An actor could not start: {str(error).strip()[-600:]}\n"
            "Check that every node has the same Python, Ray and gauntlet-farm as this machine."
        )
    about = start.result()
    if about["version"] != __version__:
        has = (
            f"has gauntlet-farm {about['version']}"
            if about["version"]
            else f"cannot import it ({about['problem']})"
        )
        raise FarmError(
            f"This is gauntlet-farm {__version__}, and the node {about['node']} {has}. "
            f"Install {__version__} in the Python that runs Ray on every node."
        )


def _heeded(future: "asyncio.Future[R]") -> "asyncio.Future[R]":
    """So that asyncio does not print its error, should nobody be waiting by then."""
    future.add_done_callback(lambda done: done.cancelled() or done.exception())
    return future


def _spans_machines() -> bool:
    import ray

    return bool(ray.util.client.ray.is_connected()) or sum(node["Alive"] for node in ray.nodes()) > 1


def _kill(actor: Any) -> None:
    import ray

    with contextlib.suppress(Exception):  # Its lease ends it where Ray cannot.
        ray.kill(actor)


async def _until_new_token(bearer: Bearer, token: str | None, most_secs: float) -> None:
    changed = asyncio.Event()
    bearer.watchers.add(changed.set)
    try:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), most_secs if token == bearer.token else 0)
    finally:
        bearer.watchers.discard(changed.set)
