"""The inside of an actor: it holds a worker, and stops it if the coordinator goes quiet."""

import asyncio
import os
import pickle
import traceback

from farm.client import Bearer, FarmError
from farm.sandbox.log import SANDBOX_LOG, SandboxLog
from workers.worker import Worker

_TICK_SECS = 0.5


class Host:
    """Calls and results cross Ray as our own pickles, so that Ray has nothing of theirs to log."""

    def __init__(self, worker_class: bytes, token: str | None) -> None:
        self._bearer = Bearer(token)
        self._worker: Worker = pickle.loads(worker_class)(self._bearer)
        self._sandbox_log = SandboxLog()
        self._quiet_ticks = 0
        self._lease: asyncio.Task[None] | None = None

    def beat(self, token: str | None, lease_secs: float) -> bool:
        """Returns whether the server has rejected this token."""
        self._quiet_ticks = 0
        self._bearer.replace(token)
        if self._lease is None:
            self._lease = asyncio.create_task(self._end_when_forgotten(lease_secs))
        return self._bearer.rejected

    async def call(self, request: bytes) -> bytes:
        """Returns the result, the error, and what sandboxed servers have done since the last call."""
        name, args, kwargs = pickle.loads(request)
        SANDBOX_LOG.set(self._sandbox_log)
        try:
            result = await getattr(self._worker, name)(*args, **kwargs)
            return pickle.dumps((result, None, self._sandbox_log.take()))
        except FarmError as error:
            return pickle.dumps((None, error, None))
        except Exception:
            return pickle.dumps((None, RuntimeError(self._bearer.redact(traceback.format_exc())), None))

    async def _end_when_forgotten(self, lease_secs: float) -> None:
        """Ray ends a dead driver's actors, but across a broken link or `ray://` only after a minute."""
        # Ticks, not time: our own stall is not their silence.
        while self._quiet_ticks * _TICK_SECS < lease_secs:
            self._quiet_ticks += 1
            await asyncio.sleep(_TICK_SECS)
        await asyncio.wait([asyncio.create_task(self._worker.close())], timeout=1)
        os._exit(1)
