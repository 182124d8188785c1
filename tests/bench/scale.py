"""What the coordinator can merge, and what a second actor adds."""

import pickle
import random
import time
import tracemalloc

from coordinator.storm.merge import Merge
from tests.bench.rig import CONNECTIONS, CORES, SAME_CALL, Line, http_target, rate_of, ratio, storm, turns
from workers.storm.delta import Delta, Effort, Second, Tally

ACTORS, TOOLS, CALLS_PER_SECOND = 1000, 20, 1000


def _one_second(rng, calls=CALLS_PER_SECOND):
    """One actor's calls, with latencies that spread from under 1 ms to over 100."""
    rows, second = {row: Tally() for row in range(TOOLS)}, Second(calls)
    for call in range(calls):
        micros = int(rng.lognormvariate(9, 0.8))
        rows[call % TOOLS].latency.record(micros)
        second.latency.record(micros)
    return rows, second


def _megabytes_in(value):
    wire = pickle.dumps(value)
    tracemalloc.start()
    copy = pickle.loads(wire)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del copy
    return size / 2**20


def _cores_to_merge(rng, calls):
    wires = [pickle.dumps(_one_second(rng, calls)) for _ in range(ACTORS)]
    merge, began = Merge(range(ACTORS)), time.process_time()
    for second in range(5):
        for actor, wire in enumerate(wires):
            rows, figures = pickle.loads(wire)
            merge.add(actor, Delta(second + 1, rows, {second: figures}))
    cores = (time.process_time() - began) / 5
    assert merge.total().count == 5 * ACTORS * calls
    return cores


def merging():
    rng = random.Random(1)
    for calls in (100, CALLS_PER_SECOND):
        work = f"Cores to merge 1,000 actors at {calls:,} calls/s each"
        yield Line(work, _cores_to_merge(rng, calls), f"{TOOLS} tools, unpickling included", at_most=1)

    seconds = [_one_second(rng) for _ in range(2000)]
    # Every actor reports every second of the hour. To save time, only a few of them carry calls.
    merge, used, quiet, no_effort = Merge(range(ACTORS)), {}, ({}, Second()), Effort()
    for second in range(3600):
        for actor in range(ACTORS):
            busy = actor < (40 if second < 60 else 2)
            rows, figures = seconds[(second * 40 + actor) % len(seconds)] if busy else quiet
            merge.add(actor, Delta(second + 1, rows, {second: figures}, no_effort))
        if second + 1 in (60, 3600):
            used[second + 1] = _megabytes_in(merge)
    detail = f"{used[3600]:.1f} and {used[60]:.1f} MB"
    yield Line("The merge's memory after an hour / a minute", used[3600] / used[60], detail, at_most=1.25)


def two_actors():
    with http_target() as url:

        def measure(actors):
            flags = ("--http", url, *SAME_CALL, "--actors", actors, "--concurrency", CONNECTIONS * actors)
            report = storm(*flags, counted_at=url, pinned=False)
            return rate_of(report), 100 * rate_of(report) / sum(
                actor["cpu_pct"] for actor in report["actors"]
            )

        results = turns(one=lambda: measure(1), two=lambda: measure(2))
    rates, per_cpu = (
        {name: [each[part] for each in values] for name, values in results.items()} for part in (0, 1)
    )
    if len(CORES) >= 4:
        yield ratio("Two actors / one", rates, "two", "one", at_least=1.8)
    else:
        yield ratio(f"Two actors / one, sharing {len(CORES)} cores with the target", rates, "two", "one")
    yield ratio("Two actors / one, per CPU-second", per_cpu, "two", "one", "calls")
