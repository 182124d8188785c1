import math
import random

import pytest

from coordinator.reports.storm.report import Point
from coordinator.storm.merge import Merge
from coordinator.storm.soak.drift import RowSampler, drift_gates, drift_warnings, find_drift
from coordinator.storm.soak.scrape import total_of
from tests.support import run, serving_case
from workers.storm.delta import ServerUsage
from workers.storm.plan import Load

SECS = 120


def judged(latency=lambda t: 20, memory=lambda t: 100, files=lambda t: 30, secs=SECS, **usage):
    """The codes of the warnings, and the names of the gates that do not pass a limit of 20%."""
    points = [
        Point(t, 100, 0, 0, latency(t), None, server_rss_mb=memory(t), server_open_files=files(t))
        for t in range(secs)
    ]
    found = find_drift(points, RowSampler(["t"], range(0)), 1, **usage)
    failed = [gate.name for gate in drift_gates(found, 20) if not gate.passed]
    return [warning.code for warning in drift_warnings(found, secs)], failed


@pytest.mark.parametrize("secs", [10, SECS])
@pytest.mark.parametrize("shape", [lambda x: 32 + 163 * x, lambda x: 195 if x > 0.4 else 32])
def test_latency_that_climbs_is_caught(secs, shape):
    assert judged(lambda t: shape(t / secs), secs=secs) == (["latency-drift"], ["latency_drift_pct"])


@pytest.mark.parametrize("seed", range(30))
def test_noise_spikes_and_garbage_are_no_drift(seed):
    rng = random.Random(seed)
    assert judged(
        lambda t: 20 * rng.uniform(0.8, 1.2) + (500 if t >= SECS - 8 else 0),
        lambda t: 100 + 10 * ((t + seed) % 7) + rng.random(),
    ) == ([], [])


def mb(memory, files=None):
    return ServerUsage(0, memory << 20, 1, files)


@pytest.mark.parametrize(
    ("memory", "cooled", "leaks"),
    [
        (lambda t: 100 + t, None, True),
        (lambda t: 100 + t, mb(215), True),
        (lambda t: 100 + t + 15 * (t % 7), mb(215), True),
        (lambda t: 100 + 32 * (t // 25), mb(228), True),
        (lambda t: 100 + t, mb(105), False),
        (lambda t: 100 + min(5 * t, 200), mb(300), False),
        (lambda t: 300 - 200 * math.exp(-t / 15), mb(300), False),
    ],
    ids=["leak", "kept", "under garbage", "in steps", "comes back", "cache", "slow cache"],
)
def test_a_leak_keeps_climbing_and_does_not_come_back(memory, cooled, leaks):
    assert judged(memory=memory, cooled=cooled) == (
        (["memory-drift"], ["memory_drift_pct"]) if leaks else ([], [])
    )


def test_our_own_connections_do_not_hide_leaked_files():
    assert judged(files=lambda t: 520 + t, idle=mb(100, 20), cooled=mb(100, 140))[0] == ["open-files-drift"]
    assert judged(files=lambda t: 520 + t, idle=mb(100, 20), cooled=mb(100, 22))[0] == []


def test_a_run_too_short_to_judge_does_not_pass():
    assert judged(secs=4) == ([], ["latency_drift_pct"])


def test_one_tool_cannot_hide_in_the_mix():
    merge, sampler = Merge([0]), RowSampler(["quick", "rare"], range(2, 20))
    for second in range(20):
        for row, calls, ms in ((0, 100, 5), (1, 5, 30 + 10 * second)):
            for _ in range(calls):
                merge.rows[row].latency.record(ms * 1000)
        merge.timeline.append(Point(second, 105, 0, 0, 5, None))
        sampler(merge.interval("Storming", Load(20, 8)))
    (gate,) = drift_gates(find_drift(merge.timeline[2:], sampler, 2), 20)
    assert not gate.passed and gate.note.startswith("rare's median latency went from 5")


def test_metrics_are_summed_over_labels_whatever_their_prefix():
    page = (
        "# HELP process_open_fds 12 things\n"
        'app_process_open_fds{pod="a} 7",note="\\"}"} 10 1700000000\r\n'
        "process_open_fds 2.5e1\nprocess_open_fds_max 1024\nprocess_open_fds NaN\n"
        'other{about="process_open_fds"} 99\nprocess_open_fds{unclosed="'
    )
    assert total_of(("absent", "process_open_fds"), page) == 35
    assert total_of(("absent",), page) is None


@pytest.mark.thorough
def test_a_leak_fails_the_gate_through_the_command():
    flags = (
        "--no-learn",
        "--duration-secs",
        8,
        "--sessions",
        "call",
        "--max-drift",
        10,
        "--cooldown-secs",
        0.5,
    )
    with serving_case("crash-hides-leak") as url:  # It keeps 400 KB for each session.
        outcome = run("storm", "--http", url, *flags, "--rate", 10, "--actors", 1, "--json", "-")
    (gate,) = (gate for gate in outcome.report["gates"] if gate["name"] == "memory_drift_pct")
    assert (outcome.code, gate["passed"]) == (1, False) and "after the cool-down" in gate["note"]
