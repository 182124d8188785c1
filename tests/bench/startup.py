"""How long a user waits before the load begins."""

import statistics
import subprocess
import sys
import time

from tests.bench.rig import Line, http_target, ratio, turns
from tests.support import COMMAND

# Starts Ray with two of our workers, or with two actors that import nothing.
_ACTORS = """
import asyncio, sys, time, uvloop
from coordinator.run.options import Options
from coordinator.pool import open_pool
from coordinator.pool.ray_session import ray_session
from coordinator.run.context import Run
from farm.client import Http
from workers.storm.worker import StormWorker

async def main():
    began = time.monotonic()
    if sys.argv[1] == "ours":
        async with open_pool(Run(Http("http://127.0.0.1:1"), Options(actors=2)), StormWorker, 2):
            print(time.monotonic() - began)
        return
    async with ray_session("local", 2):
        import ray
        @ray.remote(num_cpus=0)
        class Idle:
            async def ready(self): pass
        actors = [Idle.remote() for _ in range(2)]
        await asyncio.gather(*(actor.ready.remote() for actor in actors))
        print(time.monotonic() - began)

uvloop.run(main())
"""


def _secs(*command):
    began = time.monotonic()
    subprocess.run(command, capture_output=True, check=True)
    return time.monotonic() - began


def _actors(whose):
    return float(
        subprocess.run([sys.executable, "-c", _ACTORS, whose], capture_output=True, check=True).stdout
    )


def startup():
    with http_target() as url:
        results = turns(
            help=lambda: _secs(COMMAND, "--help"),
            ray=lambda: _secs(sys.executable, "-c", "import ray"),
            one=lambda: _secs(COMMAND, "storm", "--http", url, "--requests", "1"),
            stdio=lambda: _secs(COMMAND, "storm", "--requests", "1", "--stdio", "--", COMMAND, "mock"),
        )
    yield ratio("--help / import ray", results, "help", "ray", "s", at_most=0.5)
    for where, name in (("over HTTP", "one"), ("launching the mock", "stdio")):
        yield Line(
            f"A one-actor storm of one call, {where}", statistics.median(results[name]), "s", at_most=1
        )
    results = turns(ours=lambda: _actors("ours"), idle=lambda: _actors("idle"))
    yield ratio("Starting Ray and two workers / two idle actors", results, "ours", "idle", "s", at_most=1.1)
