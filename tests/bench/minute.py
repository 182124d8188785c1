"""What a fuzz of 60 s on one actor comes to: `python -m tests.bench.minute [SERVER...] [-- FLAG...]`.

The bare loop's rate is that of the median tool, in a storm with one call in flight. Run it on a quiet machine.
"""

import json
import statistics
import sys
import time

from tests.bench.findings import PROGRAM
from tests.bench.public_servers import SERVERS, confined
from tests.support import ROOT

SECS = 60
TIMED = "from tests.bench.minute import time_first_cases; time_first_cases()\n_gauntlet_farm.main()"


def time_first_cases():
    """In the fuzzer's process. It prints how long after the survey the first probe and argument case are judged."""
    from coordinator.fuzz import job
    from workers.fuzz.sentinel import Sentinel

    lay_groundwork, play, times = job.lay_groundwork, Sentinel.play, {}

    def surveyed(*args):
        times["up"] = time.monotonic()
        return lay_groundwork(*args)

    async def played(sentinel, case):
        outcome = await play(sentinel, case)
        for first in {"case", "arguments" if case.varies_arguments else "case"} - times.keys():
            times[first] = time.monotonic() - times["up"]
            print(f"first {first} {times[first]:.1f}", file=sys.stderr)
        return outcome

    job.lay_groundwork, Sentinel.play = surveyed, played


def measure(name, flags):
    with confined(name) as server:
        storm = server.report("storm", "--concurrency", 1, "--duration-secs", 3)
    with confined(name) as server:
        program = server.scratch / "gauntlet-farm"
        text = PROGRAM.format(python=sys.executable, source=str(ROOT))
        program.write_text(text.replace("_gauntlet_farm.main()", TIMED))
        program.chmod(0o755)
        done = server.run("fuzz", "--duration-secs", SECS, *(flags or ("--actors", 1)), program=program)
    if not (storm and done.stdout):
        return f"| {name} | no report: {done.stderr.strip()[-200:]!r} |"
    report = json.loads(done.stdout)
    if not (latencies := [row["p50_ms"] for row in storm["tools"] if row["p50_ms"]]):
        return f"| {name} | no call succeeds, so there is no bare rate |"
    bare = 1000 / statistics.median(latencies)
    firsts = dict(line.split()[1:] for line in done.stderr.splitlines() if line.startswith("first "))
    cases, tools = report["run"]["cases"], report["tools"]
    cells = (
        name,
        f"{sum(row['reached'] for row in tools)} of {len(tools)}",
        "yes" if report["run"]["complete"] else "no",
        f"{cases:,}",
        f"{bare:,.0f}",
        f"{cases / SECS / bare:.2f}",
        *(firsts.get(first, "-") for first in ("case", "arguments")),
        str(sum(len(finding["faults"]) for finding in report["findings"])),
    )
    return f"| {' | '.join(cells)} |"


def main(words):
    names, flags = (
        (words[: words.index("--")], words[words.index("--") + 1 :]) if "--" in words else (words, [])
    )
    if unknown := set(names) - set(SERVERS):
        return f"Unknown: {', '.join(unknown)}. The servers are {', '.join(SERVERS)}."
    print(
        "| Server | Reached | Complete | Cases | Bare calls/s | Share | First case, s | First of a tool, s | Faults |"
    )
    print("|---" * 9 + "|")
    for name in names or SERVERS:
        print(measure(name, flags), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
