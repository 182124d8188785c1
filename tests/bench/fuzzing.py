"""The fuzzer's two ratios: its CPU per case against a Python SDK server's, and two actors against one.

python -m tests.bench.fuzzing
"""

import resource
import statistics
import time

import uvloop

from coordinator.fuzz.job import FuzzOptions, run_fuzz
from coordinator.run import Run, Silent
from farm.client import Stdio
from tests.servers.planted.truth import COMMAND
from tests.support import PYTHON_SDK

TURNS = 3


class Stopwatch(Silent):
    """Times the sweep alone, without the start of Ray."""

    first = last = 0.0

    def progress(self, text):
        if text.startswith("Fuzzing"):
            self.last = time.monotonic()
            self.first = self.first or self.last


def fuzz(command, listener=None, **options):
    async def job():
        return await run_fuzz(Run(Stdio(command), FuzzOptions(checks=["arguments"], **options), listener))

    return uvloop.run(job())


def cpu_secs(iterations):
    """Ours and the server's, and the cases sent."""

    def used():
        return [sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]

    before = used()
    report = fuzz(PYTHON_SDK, actors=1, iterations=iterations, tools=["echo", "add", "lookup", "quote"])
    return *(after - start for start, after in zip(before, used(), strict=True)), report.run.cases


def cpu_per_case():
    """Ours and the server's, in seconds. Taking a short run from a long one leaves out both start-ups."""
    cpu_secs(1)  # Imports and caches.
    ours, theirs, cases = (long - short for short, long in zip(cpu_secs(200), cpu_secs(1500), strict=True))
    return ours / cases, theirs / cases


def sweep_secs(actors):
    stopwatch = Stopwatch()
    fuzz([*COMMAND, "--tools", "fetch_page"], stopwatch, actors=actors, iterations=1200)
    return stopwatch.last - stopwatch.first


def main():
    ours, theirs = sorted((cpu_per_case() for _ in range(TURNS)), key=lambda cpu: cpu[0] / cpu[1])[TURNS // 2]
    print(f"CPU per case: {ours * 1e6:.0f} µs against the server's {theirs * 1e6:.0f} µs")
    print(f"Ours as a share of the server's: {ours / theirs:.2f} (target: under 0.2)")
    gain = statistics.median(sweep_secs(1) / sweep_secs(2) for _ in range(TURNS))
    print(f"Two actors against one, on a tool that waits: {gain:.2f} (target: 1.7)")


if __name__ == "__main__":
    main()
