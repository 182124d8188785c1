"""A storm with no clock and no socket: made-up calls go through the real recorder, merge and verdict."""

import asyncio
import heapq
import math
import random
from dataclasses import dataclass, replace
from itertools import count

from coordinator.storm.merge import Merge
from coordinator.storm.verdict import judge
from farm.client import Failure, Http
from farm.redaction import Redactor
from workers.storm.delta import Effort, SessionTally
from workers.storm.plan import Load, Plan, Traffic
from workers.storm.recorder import Recorder
from workers.storm.schedule import NANOS, Schedule, Stage
from workers.worker import Access

TOOLS = ("a", "b")
SECS, TIMEOUT = 10, 2
PLAN = Plan(Access(Http("http://server.invalid/mcp"), TIMEOUT, 1), Traffic(TOOLS, (), ()))
KINDS = ("tool-error", "http-503", "timeout")


@dataclass(frozen=True)
class Fault:
    """For a span of time, a share of the calls to some tools take longer, and may fail."""

    kind: str | None = None
    since: float = 0
    until: float = math.inf
    share: float = 1
    tools: tuple[str, ...] = TOOLS
    slower: float = 1

    @classmethod
    def draw(cls, rng):
        since = rng.choice([0, rng.uniform(0, SECS)])
        return cls(
            rng.choice([None, *KINDS]),
            since,
            rng.choice([math.inf, since + rng.uniform(0, 4)]),
            rng.choice([1, 1, 0.3, 0.03]),
            rng.choice([TOOLS, TOOLS[:1]]),
            rng.choice([1, 1, 1.5, 10]),
        )


@dataclass(frozen=True)
class Server:
    seed: int = 0
    faults: tuple[Fault, ...] = ()
    calls_per_second: float = math.inf
    """Past this, calls wait in a queue."""
    freeze_secs: float = 0
    """It answers nothing for this long, at the end of every three seconds."""

    def worse(self, fault):
        return replace(self, faults=(*self.faults, fault))

    def answer(self, number, tool, sent):
        """How long the call takes, and its kind of error."""
        rng = random.Random(self.seed * 10**6 + number)
        secs, kind = 0.05 * rng.lognormvariate(0, 0.3), None
        for fault in self.faults:
            if rng.random() < fault.share and tool in fault.tools and fault.since <= sent < fault.until:
                secs *= fault.slower
                kind = max(kind, fault.kind, key=[None, *KINDS].index)
        secs += max(0, number / self.calls_per_second - sent)
        if (until_thaw := 3 - (sent + secs) % 3) < self.freeze_secs:
            secs += until_thaw
        return (TIMEOUT, "timeout") if kind == "timeout" or secs >= TIMEOUT else (secs, kind)


def load_at(rate):
    """A closed loop of eight callers, where there is no rate."""
    return Load(SECS, None, schedule=Schedule((Stage(SECS, rate),))) if rate else Load(SECS, 8)


def simulate(server, rate):
    calls, free = [], [0.0] * 8
    for number in count():
        sent, row = number / rate if rate else heapq.heappop(free), number % len(TOOLS)
        if sent >= SECS:
            return asyncio.run(_record(sorted(calls), bool(rate)))
        secs, kind = server.answer(number, TOOLS[row], sent)
        calls.append((sent + secs, sent, row, kind))
        heapq.heappush(free, sent + secs)


def judged(server, rate, limits):
    return judge(PLAN, limits, load_at(rate), simulate(server, rate))


async def _record(calls, open_loop):
    recorder, second = Recorder(TOOLS, Redactor(), TIMEOUT, open_loop), 0
    recorder.streaks.load_ends = (1 + SECS) * NANOS
    for ended, sent, row, kind in calls:
        while ended >= second + 1:
            await recorder.seal(second, second := second + 1, Effort(), SessionTally(), None)
        times = [int((1 + secs) * NANOS) for secs in (sent, sent, ended)]
        if kind:
            recorder.failed(recorder.tallies[row], Failure(kind, kind), *times)
        else:
            recorder.succeeded(recorder.tallies[row], *times)
    await recorder.seal(second, ended, Effort(), SessionTally(), None)
    recorder.finish(max(ended, SECS), recorder.streaks.ending(NANOS, None))
    merge = Merge([0])
    merge.add(0, await recorder.collect())
    return merge
