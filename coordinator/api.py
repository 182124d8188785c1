"""Running a job from Python, as in a test:

    report = storm(Stdio(["python", "server.py"]), StormOptions(requests=500, threshold_p95_ms=50))
    assert report.passed, report.verdict

Each function blocks until its job is done. What the command would refuse with exit code 2 raises FarmError.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import uvloop

from coordinator.fuzz.job import run_fuzz
from coordinator.fuzz.options import FuzzOptions
from coordinator.reports import files
from coordinator.reports.common import Record
from coordinator.reports.fuzz.report import FuzzReport
from coordinator.reports.storm.report import CapacityReport, StormReport
from coordinator.run.auth import ClientCredentials, TokenCommand
from coordinator.run.context import OptionsT, Run
from coordinator.scenario.identities import adopt_identities
from coordinator.storm.capacity.job import run_capacity
from coordinator.storm.job import run_storm
from coordinator.storm.options import CapacityOptions, StormOptions
from coordinator.target.client_config import target_from_config
from farm.client import FarmError, Http, Stdio, Target, Tls
from farm.streams import fill_closed_streams
from workers.storm.census import UserStage
from workers.storm.schedule import Stage

__all__ = [
    "CapacityOptions",
    "CapacityReport",
    "ClientCredentials",
    "FarmError",
    "FuzzOptions",
    "FuzzReport",
    "Http",
    "Stage",
    "Stdio",
    "StormOptions",
    "StormReport",
    "Tls",
    "TokenCommand",
    "UserStage",
    "capacity",
    "fuzz",
    "storm",
    "target_from_config",
    "to_json",
]

T = TypeVar("T", bound=Record)


def storm(target: Target, options: StormOptions | None = None) -> StormReport:
    return _run(run_storm, Run(target, options or StormOptions()))


def capacity(target: Target, options: CapacityOptions) -> CapacityReport:
    return _run(run_capacity, Run(target, options))


def fuzz(target: Target, options: FuzzOptions | None = None) -> FuzzReport:
    return _run(run_fuzz, Run(target, options or FuzzOptions()))


def to_json(report: StormReport | CapacityReport | FuzzReport) -> bytes:
    """What `--json` writes."""
    return report.to_json() if isinstance(report, FuzzReport) else files.to_json(report)


def _run(job: Callable[[Run[OptionsT]], Awaitable[T]], run: Run[OptionsT]) -> T:
    """On a thread and a loop of its own, since the caller may have a running loop, as a notebook does."""
    fill_closed_streams()
    adopt_identities(run, run.options.identities)
    started: Future[asyncio.Future[T]] = Future()

    async def main() -> T:
        started.set_result(task := asyncio.ensure_future(run.perform(job)))
        return await task

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(lambda: uvloop.run(main()))
        try:
            return outcome.result()
        finally:
            if not outcome.done():  # Ctrl-C. Leaving the block waits for the job to clean up.
                task = started.result()
                task.get_loop().call_soon_threadsafe(task.cancel)
