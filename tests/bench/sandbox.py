"""What the sandbox costs a launch, and a storm through it."""

import os
import statistics
import subprocess
import time

from farm.sandbox.kept import KeptServer
from farm.sandbox.launch import Launch
from farm.sandbox.probe import METHODS, why_it_fails
from tests.bench.rig import (
    AS_SERVER,
    CONNECTIONS,
    SAME_CALL,
    SCRATCH,
    Line,
    free_port,
    rate_of,
    ratio,
    storm,
    target_program,
    turns,
)


def _launch_secs(method):
    """Until its first output. The first in a process also starts the fork server, as a run's probe does."""
    began = time.monotonic()
    if method is None:
        subprocess.run(["echo"], capture_output=True, check=True)
        return time.monotonic() - began
    server = KeptServer(Launch(["echo"], os.environ, str(SCRATCH)), method)
    with server.stdin, server.stdout, server.stderr:
        server.stdout.read(1)
        secs = time.monotonic() - began
        server.close(0)
    return secs


def sandbox():
    for method in METHODS:
        work = f"Added to a launch by {method}"
        if why := why_it_fails(Launch(["echo"], os.environ, str(SCRATCH)), method):
            yield Line(work, None, why)
            continue
        added = statistics.median(_launch_secs(method) - _launch_secs(None) for _ in range(21))
        yield Line(work, added, "s", at_most=0.1)
    port, server = free_port(), (*AS_SERVER, target_program())
    on_http = ("--http", f"http://127.0.0.1:{port}/mcp", "--", *server, port)
    for name, target in (("stdio", ("--stdio", "--", *server, "stdio")), ("HTTP", on_http)):

        def rate(flag, target=target):
            return rate_of(storm(flag, *SAME_CALL, "--concurrency", CONNECTIONS, *target))

        results = turns(inside=lambda: rate("--sandbox"), outside=lambda: rate("--no-sandbox"))
        yield ratio(
            f"A storm on {name}, in the sandbox / outside", results, "inside", "outside", at_least=0.9
        )
