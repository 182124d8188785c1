"""The fuzzer's CPU per case against a Python SDK server's, and two actors against one."""

import time
import timeit

import psutil
import uvloop

from coordinator.fuzz.job import FuzzOptions, run_fuzz
from coordinator.run.context import Run
from coordinator.run.events import CasesPlayed
from farm.client import Stdio
from farm.schema import Schema
from tests.bench.rig import TURNS, ratio, turns
from tests.servers.planted.truth import COMMAND
from tests.support import PYTHON_SDK


class Stopwatch:
    """Times the sweep alone, without the start of Ray."""

    first = last = 0.0

    def __call__(self, event):
        if isinstance(event, CasesPlayed):
            self.last = time.monotonic()
            self.first = self.first or self.last


def fuzz(command, listener=None, **options):
    async def job():
        return await run_fuzz(
            Run(Stdio(command), FuzzOptions(checks=["arguments"], allow_writes=True, **options), listener)
        )

    return uvloop.run(job())


def cpu_secs(iterations):
    """Ours and the server's, and the cases sent."""

    def used():
        # A launched server is not our child, so its CPU is taken as the rest of a quiet machine's.
        machine, ours = psutil.cpu_times(), time.process_time()
        return ours, machine.user + machine.system - ours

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


def fuzzing():
    ours, theirs = zip(*(cpu_per_case() for _ in range(TURNS)), strict=True)
    micros = {"ours": [secs * 1e6 for secs in ours], "server": [secs * 1e6 for secs in theirs]}
    yield ratio("Fuzzing, CPU per case / a Python SDK server's", micros, "ours", "server", "µs", at_most=0.2)


def validating():
    """Whether `farm/schema/quick.py` earns its place: the fuzzer checks each result against its schema."""
    members = {"row": {"type": "integer"}, "title": {"type": "string"}, "open": {"type": "boolean"}}
    schema = Schema(
        {"type": "array", "items": {"type": "object", "properties": members, "required": ["row"]}}
    )
    rows = [{"row": row, "title": "Mend the login page", "open": True} for row in range(32)]

    def micros(check):
        return 1e6 * min(timeit.repeat(lambda: check(rows), number=20)) / 20

    results = turns(quick=lambda: micros(schema.violations), whole=lambda: micros(schema.verdict))
    yield ratio("Checking a result of 32 rows, jsonschema / our shortcut", results, "whole", "quick", "µs")


def fuzzing_actors():
    results = turns(one=lambda: sweep_secs(1), two=lambda: sweep_secs(2))
    yield ratio(
        "Fuzzing a tool that waits, one actor's time / two's", results, "one", "two", "s", at_least=1.7
    )
