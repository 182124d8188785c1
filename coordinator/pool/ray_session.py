"""Starting a private Ray on this machine, or joining the cluster that the user named."""

import asyncio
import contextlib
import functools
import logging
import os
import queue
import secrets
import shutil
import site
import sys
import tempfile
import threading
import warnings
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from urllib.parse import urlsplit

from coordinator.pool.handle import local_cores
from farm.client import FarmError

_REACH_SECS = 5.0
_JOIN_SECS = 30.0
_LEAVE_SECS = 5.0
_START_SECS = 120.0
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Or Ray rebuilds the environment for each worker.
    "RAY_DISABLE_IMPORT_WARNING": "1",
    "RAY_SCHEDULER_EVENTS": "0",
}


@contextlib.asynccontextmanager
async def ray_session(address: str, actors: int) -> AsyncIterator[bool]:
    """Yields whether this is a private Ray of our own. One that the program has already is used and left."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield False
        return
    private = address == "local"
    if not private:
        await _check_reachable(address)
    thread = _RayThread()
    # Not the system's temporary folder: on macOS its name is too long for Ray's sockets.
    folder = tempfile.mkdtemp(prefix="gfarm-", dir="/tmp") if private else ""
    try:
        try:
            start = (
                functools.partial(_start, folder, actors) if private else functools.partial(_join, address)
            )
            await asyncio.wait_for(thread.run(start), _START_SECS if private else _JOIN_SECS)
        except Exception as error:
            raise FarmError(_explain(address, error)) from None
        yield private
    finally:
        await asyncio.wait([thread.run(_leave)], timeout=_START_SECS if private else _LEAVE_SECS)
        thread.finish()
        if private:
            shutil.rmtree(folder, ignore_errors=True)


class _RayThread:
    """Ray's calls block, and on Linux its processes die with the thread that started them."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], None], Future[None]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def run(self, job: Callable[[], None]) -> "asyncio.Future[None]":
        outcome: Future[None] = Future()
        outcome.set_running_or_notify_cancel()
        self._jobs.put((job, outcome))
        return asyncio.wrap_future(outcome)

    def finish(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        for job, outcome in iter(self._jobs.get, None):
            try:
                outcome.set_result(job())
            except Exception as error:
                outcome.set_exception(error)


def _start(folder: str, actors: int) -> None:
    # Without this file, Ray probes cloud metadata addresses even with usage statistics off.
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    settings = _QUIET | {
        "HOME": folder,
        "PYTHONUSERBASE": site.getuserbase(),  # It would move with HOME.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds to loopback.
        "RAY_AUTH_MODE": "token",  # Whoever reaches Ray's ports can run code.
        "RAY_AUTH_TOKEN": _private_token(),
        # Ray runs workers at low priority, which would show up as latency. Only a crowd should give way.
        "RAY_worker_niceness": "0" if actors <= local_cores() else "5",
    }
    with _environment(settings):
        import ray

        with _settings_read_anew():
            ray.init(
                address="local",
                num_cpus=min(actors, local_cores()),
                num_gpus=0,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.CRITICAL,
                object_store_memory=128 << 20,
                _temp_dir=folder,
            )


def _join(address: str) -> None:
    with _environment(_QUIET):
        import ray

        ray.init(address=address, log_to_driver=False, logging_level=logging.CRITICAL)


def _leave() -> None:
    if "ray" in sys.modules:
        sys.modules["ray"].shutdown()


@functools.cache
def _private_token() -> str:
    return secrets.token_hex(32)  # Ray reads it once in a process's life.


@contextlib.contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(settings)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextlib.contextmanager
def _settings_read_anew() -> Iterator[None]:
    """Ray reads these at import, and the calling program may have imported it before we set them."""
    import ray
    from ray._private import ray_constants

    before = ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    ray._config.initialize("")
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = before


async def _check_reachable(address: str) -> None:
    """Ray itself would retry for minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port or (10001 if parts.scheme == "ray" else None)
    except ValueError:
        host = port = None
    if not host or not port or parts.scheme not in ("", "ray"):
        raise FarmError(
            f"{address!r} is not a Ray cluster's address. Give HEAD:6379 or `auto` on one of its nodes, and "
            "ray://HEAD:10001 from outside. The dashboard's http:// address is for `ray job submit`."
        )
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(host, port), _REACH_SECS)
        writer.close()
    except (OSError, UnicodeError) as error:
        why = f"no answer within {_REACH_SECS:g} s" if isinstance(error, TimeoutError) else error
        raise FarmError(
            f"Cannot reach the Ray cluster at {address}: {why}. Check the address (--address or RAY_ADDRESS), "
            "and that its head is running and its port is open to this machine."
        ) from None


def _explain(address: str, error: Exception) -> str:
    text = str(error).strip()[:1500] or "it did not answer in time"
    if address == "local":
        return f"Cannot start Ray on this machine: {text}\n--actors 1 runs without Ray."
    if "version" in text.lower():
        advice = "Use the same versions of Python and Ray here as on the cluster, or run there with `ray job submit`."
    elif "token" in text.lower() or "authenticat" in text.lower():
        advice = "Set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN to what the cluster uses."
    else:
        advice = "Run on one of its nodes or with `ray job submit`. From outside, use ray://HEAD:10001 and ray[client]."
    return f"Cannot join the Ray cluster at {address}: {text}\n{advice}"
