"""Measuring the worker itself, and the server that it launched."""

import asyncio
import contextlib
import os
import time
from collections import deque
from pathlib import Path

from farm.client.transport import clock
from workers.storm.delta import Effort, ServerUsage
from workers.storm.schedule import NANOS
from workers.storm.turnover import Turnover

LONG_STALL = 100_000_000
"""In nanoseconds. A call in flight through one says little about the server."""

_TICK = 50_000_000
_STALLS_KEPT = 64
_SCHEDULER_STATS = Path("/proc/thread-self/schedstat")


class EffortGauge:
    """Reads the event loop's thread alone, since Ray's threads in the same process are not load."""

    def __init__(self) -> None:
        self.effort = Effort()
        self._loop = asyncio.get_running_loop()
        self._last = _readings()
        self._expected = clock()
        self._long_stalls: deque[tuple[int, int]] = deque(maxlen=_STALLS_KEPT)
        self._tick()

    def take(self) -> Effort:
        before, self._last = self._last, _readings()
        taken, self.effort = self.effort, Effort()
        wall, cpu, starved = (now - then for now, then in zip(self._last, before, strict=True))
        taken.add(Effort(wall, cpu, starved))
        return taken

    def close(self) -> None:
        self._timer.cancel()

    def stalled_between(self, sent: int, now: int) -> int:
        """The nanoseconds of that time which the event loop lost to long stalls."""
        lost = 0
        if now - self._expected >= LONG_STALL:  # One has just ended, and the tick has not run yet.
            lost = now - max(sent, self._expected)
        for began, ended in reversed(self._long_stalls):
            if ended <= sent:
                break
            lost += ended - max(sent, began)
        return lost

    def _tick(self) -> None:
        now = clock()
        if (late := now - self._expected) > _TICK:
            self.effort.stalled_secs += late / NANOS
            if late >= LONG_STALL:
                self._long_stalls.append((self._expected, now))
        self._expected = now + _TICK
        self._timer = self._loop.call_later(_TICK / NANOS, self._tick)


def _readings() -> tuple[float, float, float]:
    starved = 0.0
    with contextlib.suppress(OSError):  # Only Linux tells.
        starved = int(_SCHEDULER_STATS.read_bytes().split()[1]) / 1e9
    return time.monotonic(), time.thread_time(), starved


class ServerGauge:
    """Its methods block while they walk the process table, so they belong in a thread."""

    def __init__(self, pid: int, turnover: Turnover | None = None) -> None:
        self._pid, self.turnover = pid, turnover or Turnover()
        self._last = (time.monotonic(), 0.0)
        self.read()

    def read(self) -> ServerUsage | None:
        import psutil

        cpu_secs, processes, files, sizes = 0.0, 0, 0, {}
        try:
            root = psutil.Process(self._pid)
            for process in (root, *root.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    cpu_secs += sum(process.cpu_times()[:4])  # Its ended children's too.
                    if rss_bytes := process.memory_info().rss:  # A zombie has none.
                        sizes[process.pid] = rss_bytes
                    processes += 1
                    files += _descriptors_of(process.pid) or process.num_fds()
        except (psutil.Error, OSError):  # It has ended, or our connections have taken every file descriptor.
            return None
        (then, cpu_then), self._last = self._last, (time.monotonic(), cpu_secs)
        cpu_pct = 100 * max(0.0, cpu_secs - cpu_then) / (self._last[0] - then)
        if not sizes:
            return None
        return ServerUsage(
            cpu_pct, sum(sizes.values()), processes, files or None, self.turnover.hidden_bytes(sizes)
        )


def _descriptors_of(pid: int) -> int:
    """From Linux 6.2 the kernel gives their number, which spares listing tens of thousands. Otherwise 0."""
    with contextlib.suppress(OSError):
        return os.stat(f"/proc/{pid}/fd").st_size
    return 0
