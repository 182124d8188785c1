"""A caller has one call in flight at a time. A dispatcher tells it when to start, and hears when it is free."""

import asyncio
from abc import ABC, abstractmethod
from typing import Protocol

from farm.client import Failure, Kind
from farm.client.transport import clock
from workers.storm.recorder import Recorder
from workers.storm.schedule import NANOS

NEVER = 2**62
_SHORTEST_SWEEP_SECS = 0.002


class Caller(Protocol):
    sent: int
    """When it began its latest turn."""

    def start(self, due: int | None) -> bool:
        """Takes the next turn, due now unless a time is given. False if the run's calls are used up."""

    def expire(self, now: int) -> int | None:
        """Ends a call that is past its deadline. Returns the deadline of one that is not."""

    def cut_short(self) -> None:
        """Gives up whatever is in flight, and is not heard from again."""


class Crew(Protocol):
    """Makes the callers of one phase of load, which share one order of turns."""

    recorder: Recorder

    def hire(self, dispatcher: "Dispatcher") -> Caller: ...

    def forgo(self, calls: int) -> int:
        """Takes dropped calls out of `--requests`, and returns how many were left to take."""


class Dispatcher(ABC):
    """What the closed and the open loop share: deadlines, and coming to an end."""

    def __init__(self, crew: Crew, start: int, end: int, timeout_secs: float) -> None:
        self.start, self.end = start, end
        """No call starts at or after `end`."""
        self.keep_going_until = 0
        """Until then, a caller that got a reply takes its next turn by itself, which spares two calls."""
        self.last_ended = start
        self.stopped = False
        self._crew = crew
        self._callers: list[Caller] = []
        self._timeout = int(timeout_secs * NANOS)
        self._loop = asyncio.get_running_loop()
        self._done: asyncio.Future[None] = self._loop.create_future()
        self._pauses: set[asyncio.Future[None]] = set()

    async def run(self) -> None:
        """Returns when the last call has ended."""
        self._sweep()
        try:
            self._begin()
            await self._done
        finally:
            self._sweeper.cancel()
            self.stop()
            for caller in self._callers:
                caller.cut_short()
            self._finish()

    def stop(self, grace_secs: float | None = None) -> None:
        """Starts no more calls. Those in flight have `grace_secs` to end."""
        self.end = self.keep_going_until = 0
        for pause in self._pauses:
            _end_pause(pause)
        if grace_secs is not None and not self._done.done():
            self.stopped = True
            self._loop.call_later(grace_secs, self._finish)
            self._on_stop()

    def free(self, caller: Caller, now: int, failure: Failure | None = None) -> None:
        """Its turn ended at `now`. A `failure` may come from inside its `start`, which must not recurse."""
        if now > self.last_ended:
            self.last_ended = now
        self._reuse(caller, failure)
        if failure is not None and failure.kind == Kind.SERVER_EXITED and not self.stopped:
            self.stop(grace_secs=0.1)

    async def pause(self, secs: float) -> bool:
        """Sleeps, but not past the end. Returns whether there is time left."""
        self._pauses.add(pause := self._loop.create_future())
        timer = self._loop.call_later(
            max(0, min(secs, (self.end - clock()) / NANOS + 0.001)), _end_pause, pause
        )
        try:
            await pause
        finally:
            timer.cancel()
            self._pauses.remove(pause)
        return clock() < self.end

    def watch(self, task: "asyncio.Task[None]") -> None:
        """A bug in a caller must end the run, not leave it waiting."""
        if not task.cancelled() and (error := task.exception()) and not self._done.done():
            self._done.set_exception(error)

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _reuse(self, caller: Caller, failure: Failure | None) -> None: ...

    @abstractmethod
    def _on_stop(self) -> None: ...

    def _hire(self) -> Caller:
        self._callers.append(self._crew.hire(self))
        return self._callers[-1]

    def _finish(self) -> None:
        if not self._done.done():
            self._done.set_result(None)

    def _sweep(self) -> None:
        """One timer for all deadlines. It sleeps until the earliest, so on a healthy server it hardly runs."""
        now = clock()
        deadlines = (deadline for caller in list(self._callers) if (deadline := caller.expire(now)))
        earliest = min(deadlines, default=now + self._timeout)
        # With thousands of callers timing out, sweeping may take a tenth of the time at most.
        pause = max((earliest - now) / NANOS, _SHORTEST_SWEEP_SECS, len(self._callers) * 1e-6)
        self._sweeper = self._loop.call_later(pause, self._sweep)


def _end_pause(pause: "asyncio.Future[None]") -> None:
    if not pause.done():
        pause.set_result(None)
