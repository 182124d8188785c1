"""Today's CPU per call against the first release's. Both run at once on one core, so the machine's mood cancels out."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.bench.findings import program_of
from tests.bench.rig import (
    AS_CLIENT,
    CONNECTIONS,
    SAME_CALL,
    SCRATCH,
    TURNS,
    http_target,
    output_of,
    ratio,
    target_program,
)
from tests.support import COMMAND

_FIRST_RELEASE = "61883a6"
_FLAGS = (
    "--quiet",
    "--json",
    "-",
    "--actors",
    1,
    "--duration-secs",
    4,
    "--concurrency",
    CONNECTIONS,
    *SAME_CALL,
)


def _calls_per_cpu_second(options, command):
    with http_target(*options.split()) as url:
        report = json.loads(output_of([*AS_CLIENT, *command, *_FLAGS, "--http", url])[0])
    return 100 * report["total"]["throughput_rps"] / report["actors"][0]["cpu_pct"]


def release():
    commands = [(COMMAND, "storm", "--no-learn"), (program_of(_FIRST_RELEASE, SCRATCH), "storm")]
    target_program()  # Before two threads would both compile it.
    for options, target in (("", 0.9), ("sse", 0.9), ("stamped", None)):
        with ThreadPoolExecutor(2) as pool:
            pairs = [list(pool.map(partial(_calls_per_cpu_second, options), commands)) for _ in range(TURNS)]
        results = dict(zip(("now", "then"), zip(*pairs, strict=True), strict=True))
        work = f"Calls per CPU-second, {f'`{options}`' if options else 'JSON replies'} / release 0.1.0"
        yield ratio(work, results, "now", "then", "calls", at_least=target)
