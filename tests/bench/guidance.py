"""Fuzzing public servers with guidance and without, for equal time. Linux only.

    python -m tests.bench.guidance [NAME...]

`BENCH_SECS` is the time for each side, and `BENCH_REPORTS` a folder to keep the reports in.
"""

import json
import math
import os
import re
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench.public_servers import confined
from tests.support import COMMAND

NAMES = (
    *("filesystem", "memory-bank", "obsidian", "shrimp", "git-node"),
    *("git", "text-editor", "todo", "word", "powerpoint", "excel", "toolkit"),
)
SECS = int(os.environ.get("BENCH_SECS", "60"))
FUZZ = ("fuzz", "--checks", "arguments", "--include-destructive", "--actors", 1)
TARGET_PCT, TARGET_SHARE_OF_THE_REST = 70, 25


def fuzz(name, side, *flags):
    """The report, with the CPU time of the fuzzer and its servers for each case."""
    with confined(name) as server:
        words = (COMMAND, *FUZZ, *flags, "--quiet", "--json", "-", "--stdio", "--", *server.server_command)
        timed = server.confine("sh", "-c", '"$@"; times >&2', "sh", *words)
        done = subprocess.run(timed, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if folder := os.environ.get("BENCH_REPORTS"):
        Path(folder, f"{name}-{side}.json").write_text(done.stdout)
    report, times = json.loads(done.stdout), re.findall(r"(\d+)m([\d.]+)s", done.stderr)[-2:]
    secs = sum(60 * int(minutes) + float(rest) for minutes, rest in times)
    return report | {"ms": 1000 * secs / max(1, report["run"]["cases"])}


def side_by_side(name):
    with ThreadPoolExecutor(2) as pool:  # At once, so that whatever else the machine does hits both alike.
        plain = pool.submit(fuzz, name, "plain", "--duration-secs", SECS)
        guided = pool.submit(fuzz, name, "guided", "--duration-secs", SECS, "--instrument")
    return plain.result(), guided.result()


def measure(name, plain):
    """An agent would slow the plain side down, so its cases are sent again, with no time limit, to be measured."""
    cases = math.ceil(statistics.mean(tool["cases"] for tool in plain["tools"])) or 1
    return fuzz(name, "measured", "--iterations", cases, "--instrument", "--no-guidance")


def compare(names):
    plain, guided = zip(*map(side_by_side, names), strict=True)
    with ThreadPoolExecutor(2) as pool:
        yield from zip(names, plain, pool.map(measure, names, plain), guided, strict=True)


def own_faults(report):
    return sum(
        each["owner"] == "server" and each["severity"] in ("medium", "high") for each in report["findings"]
    )


def outcome(figure, target):
    return f"{figure:.0f}%, against a target of {target}%: {'met' if figure >= target else 'MISSED'}"


def main(names):
    print("| Server | Own lines | Plain | Guided | Of the rest | Cases | Faults | CPU ms a case |")
    print("|---|---|---|---|---|---|---|---|")
    covered, of_the_rest = [], []
    for name, plain, measured, guided in compare(names or NAMES):
        if not (measured["coverage"] and guided["coverage"]):
            print(f"| {name} | not measured: {guided['warnings'] or measured['warnings']} |", flush=True)
            continue
        before, after = measured["coverage"]["pct"], guided["coverage"]["pct"]
        covered.append(after)
        of_the_rest.append(100 * (after - before) / max(100 - before, 0.1))
        cells = (
            *(name, f"{guided['coverage']['lines']:,}", f"{before}%", f"{after}%", f"{of_the_rest[-1]:.0f}%"),
            f"{plain['run']['cases']:,} and {guided['run']['cases']:,}",
            f"{own_faults(plain)} and {own_faults(guided)}",
            f"{plain['ms']:.1f} and {measured['ms']:.1f}",
        )
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nLines covered, on average: {outcome(statistics.mean(covered), TARGET_PCT)}")
    print(
        f"Of the lines that plain fuzzing leaves: {outcome(statistics.mean(of_the_rest), TARGET_SHARE_OF_THE_REST)}"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
