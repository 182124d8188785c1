"""Runs the fuzzer in this process, against the planted server on either transport."""

import contextlib
import sys

from coordinator.fuzz.job import FuzzOptions, run_fuzz
from coordinator.run.context import Run
from farm.client import Bearer, Http, Stdio
from tests.servers.planted.truth import COMMAND
from tests.support import SERVERS, serving
from workers.fuzz.runner import CaseRunner, RunnerConfig
from workers.worker import Access

MODERN, LEGACY = "2026-07-28", "2025-11-25"
SUPERVISED = (sys.executable, str(SERVERS / "planted" / "supervisor.py"))


@contextlib.contextmanager
def planted(transport, *flags):
    if transport == "stdio":
        yield Stdio([*COMMAND, *flags])
    else:
        with serving(*SUPERVISED, *flags) as url:
            yield Http(url)


async def fuzz(target, listener=None, **options):
    return await run_fuzz(
        Run(
            target, FuzzOptions(**{"actors": 1, "timeout_ms": 2000, "allow_writes": True} | options), listener
        )
    )


def runner_at(url, revision):
    access = Access(Http(url, protocol=revision), timeout_secs=20, connect_timeout_secs=20)
    return contextlib.aclosing(CaseRunner(RunnerConfig(access, (), 0, 20), Bearer()))


def found(report):
    return sorted((finding.tool or "", finding.kind) for finding in report.findings)
