"""`--against`: its statistics on made-up slices, and the command on real servers."""

import math
import random
import shlex
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from coordinator.compare.paired import Pairs, _student_t
from tests.support import PYTHON_SDK, SERVERS, case, needs_overlay, run, serving
from workers.storm.delta import Tally

TOOLS = {"quick": 5, "slow": 50}


def worse_figures(seed, *, slower=1, failing=0, stalling=0, pairs=40):
    """On a machine whose speed changes by half between pairs, and that spoils one slice in twenty."""
    rng, judge = random.Random(seed), Pairs(7)
    totals = [{tool: Tally() for tool in TOOLS} for _ in range(2)]
    for _ in range(pairs):
        machine, sides = rng.gauss(0, 0.4), []
        for total, is_target in zip(totals, (False, True), strict=True):
            pace = math.exp(machine + rng.gauss(0, 0.05)) * (5 if rng.random() < 0.05 else 1)
            sides.append({tool: Tally() for tool in TOOLS})
            for tool, tally in sides[-1].items():
                for _ in range(8):
                    factor = (slower * (50 if rng.random() < stalling else 1)) ** is_target
                    if is_target and rng.random() < failing:
                        tally.errors["tool-error"] += 1
                    else:
                        tally.latency.record(
                            int(1000 * TOOLS[tool] * pace * factor * rng.lognormvariate(0, 0.2))
                        )
                total[tool].add(tally)
        judge.add(*sides, None)
    return {(change.tool, change.metric) for change in judge.changes(*totals) if change.outcome == "worse"}


def against(baseline, *flags):
    return run("storm", "--json", "-", "--against", shlex.join(map(str, baseline)), *flags)


@pytest.mark.parametrize(("freedom", "value"), [(3, 10.215), (5, 5.893), (30, 3.385)])
def test_students_t_is_near_the_tables(freedom, value):
    assert _student_t(0.001, freedom) == pytest.approx(value, rel=0.02)


def test_equal_servers_pass_and_a_slowdown_of_15_percent_does_not():
    assert [worse_figures(seed) for seed in range(50)].count(set()) >= 49
    assert sum(bool(worse_figures(seed, slower=1.15)) for seed in range(20)) >= 19


def test_errors_and_rare_slow_calls_are_regressions():
    assert (None, "error_rate_pct") in worse_figures(1, failing=0.05)
    assert ("quick", "p95_ms") in worse_figures(1, stalling=0.1)


@pytest.mark.thorough
@pytest.mark.parametrize(("load", "ms", "code"), [((), 120, 1), (("--rate", 60), 15, 0)])
def test_both_servers_get_the_same_calls_and_the_slower_target_fails(tmp_path, load, ms, code):
    flags = (
        "--duration-secs",
        8,
        "--junit",
        tmp_path / "junit",
        "--calls-log",
        tmp_path / "log",
        "--no-learn",
    )
    outcome = against(case("takes-ms", 40), *load, *flags, "--stdio", "--", *case("takes-ms", ms))
    report = outcome.report
    if "generator" in report["verdict"]:
        pytest.skip(f"This machine is too busy: {report['verdict']}")
    median = report["against"]["changes"][0]
    assert (outcome.code, median["outcome"]) == (code, "worse" if code else "better"), report["verdict"]
    assert ('name="against" classname="storm.gates" />' in (tmp_path / "junit").read_text()) == (code == 0)
    counts = [row["count"] for row in report["tools"]]
    assert max(counts) - min(counts) <= 1 and report["sessions"]["opened"] == report["sessions"]["peak"] == 1
    assert (
        sum(point["count"] for point in report["timeline"])
        == sum(counts)
        == len((tmp_path / "log").read_text().splitlines())
    )


def test_a_run_too_short_for_pairs_cannot_tell_and_a_new_tool_is_left_out(known):
    baseline, target = known("steady"), known("steady,quick")
    outcome = run(
        "storm", "--json", "-", "--against", baseline, "--http", target, "--duration-secs", 0.3, "--no-learn"
    )
    assert outcome.code == 3 and "--duration-secs" in outcome.report["verdict"]
    assert baseline.stats["calls"] == target.stats["calls"] == {"steady": outcome.report["total"]["count"]}
    assert [each["tool"] for each in outcome.report["skipped_tools"]] == ["quick"]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("baseline", "target", "code", "words"),
    [
        ("healthy", "deadlocks", 1, "the server stopped serving"),
        ("deadlocks", "healthy", 3, "the baseline stopped serving"),
    ],
)
def test_a_server_that_stops_is_named(baseline, target, code, words):
    flags = ("--duration-secs", 60, "--timeout-ms", 1000, "--no-learn")
    outcome = against(case(baseline), *flags, "--stdio", "--", *case(target))
    assert outcome.code == code and words in outcome.report["verdict"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--against", "no-such-program"), "--against: Cannot start"),
        (("--against", "a", "--requests", 5), "--requests cannot go with it"),
    ],
)
def test_a_bad_baseline_is_explained(flags, message):
    outcome = run("storm", *flags, "--stdio", "--", *case("healthy"))
    assert outcome.code == 2 and message in outcome.stderr


def test_a_running_baseline_gets_no_writes_although_the_target_is_sandboxed():
    with serving(*PYTHON_SDK, "--http", 0) as url:
        flags = ("--no-learn", "--duration-secs", 0.5, "--json", "-")
        report = run("storm", *flags, "--against", url, "--stdio", "--", *PYTHON_SDK).report
    assert "--include-destructive" in [each["needs"] for each in report["skipped_tools"]]
    assert report["total"]["count"] and not report["sandbox"]["contained"]


@needs_overlay
def test_both_servers_are_measured_with_their_bytecode_kept(tmp_path):
    # A Python process that has compiled its modules has another heap, and can be a fifth faster for it.
    note_and_serve = """
import os, sys
side = sys.argv[1]
open(f"{side}-{'kept' if os.path.isdir(f'{side}/__pycache__') else 'compiled'}", "w").close()
__import__(f"{side}.module")
os.execv(sys.argv[2], sys.argv[2:])
"""
    for side in ("old", "new"):
        (tmp_path / side).mkdir()
        (tmp_path / side / "module.py").touch()
    old, new = ([sys.executable, "-c", note_and_serve, side, *case("takes-ms", 1)] for side in ("old", "new"))
    report = against(old, "--duration-secs", 0.3, "--cwd", tmp_path, "--stdio", "--", *new).report
    notes = {Path(each["path"]).name for each in report["sandbox"]["changes"]}
    assert notes == {"old-compiled", "old-kept", "new-compiled", "new-kept"}


def release(name):
    return [sys.executable, SERVERS / "cases" / "releases.py", name]


@pytest.mark.parametrize(
    ("target", "change"), [("empty", ("get_order", "error_rate_pct")), ("lost", ("get_order", "listed"))]
)
def test_a_tool_that_the_target_fails_or_lost_is_a_regression(target, change):
    outcome = against(release("old"), "--duration-secs", 2, "--stdio", "--", *release(target))
    changes = outcome.report["against"]["changes"]
    assert outcome.code == 1
    assert change in [(each["tool"], each["metric"]) for each in changes if each["outcome"] == "worse"]
    [refused] = [
        each["message"] for each in outcome.report["warnings"] if each["code"] == "all-calls-refused"
    ]
    assert "--args" not in refused  # The baseline took these very calls.


def test_a_tool_that_writes_only_on_the_target_is_called_on_neither():
    flags = ("--duration-secs", 0.3, "--no-sandbox", "--read-only")
    report = against(release("old"), *flags, "--stdio", "--", *release("writer")).report
    assert [row["tool"] for row in report["tools"]] == ["list_orders"]


@pytest.mark.parametrize(
    ("wobble", "every", "why"), [(0, 1, None), (3, 1, "too noisy"), (0, 4, "too few calls for rare")]
)
def test_a_tool_that_could_not_be_compared_does_not_pass(wobble, every, why):
    judge, totals = Pairs(7), [defaultdict(Tally), defaultdict(Tally)]
    for pair in range(12):
        sides = [{tool: Tally() for tool in ("rare", *"abcdefghijklmnopqrs")} for _ in totals]
        for place, (side, total) in enumerate(zip(sides, totals, strict=True)):
            for tool, tally in side.items():
                if tool != "rare" or pair % every == 0:
                    tally.latency.record(5000 * (1 + wobble * (tool == "rare" and pair % 2 == place)))
                total[tool].add(tally)
        judge.add(*sides, None)
    lacking = judge.lacking(list(judge.changes(*totals)), totals[0])
    assert why in lacking and "rare" in lacking if why else lacking is None
