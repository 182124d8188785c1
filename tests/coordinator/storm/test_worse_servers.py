"""Making a server worse never makes its verdict better, and bad luck is never called an outage."""

import os
import random

import pytest
from msgspec.structs import replace

from coordinator.compare import compare_storms
from coordinator.reports import files
from coordinator.reports.storm.report import StormReport
from coordinator.scenario.settings import Limits
from coordinator.storm.capacity.outcome import step_outcome
from coordinator.storm.capacity.search import PRECISION, Search
from coordinator.storm.figures import row_of
from coordinator.storm.verdict import conclude, judge
from tests.coordinator.storm.simulation import (
    KINDS,
    PLAN,
    SECS,
    TOOLS,
    Fault,
    Server,
    judged,
    load_at,
    simulate,
)
from tests.support import ROOT

SCALE = int(os.environ.get("GAUNTLET_FARM_PROPERTY_SCALE", 1))
STORM = files.read_report(ROOT / "tests" / "samples" / "storm-1.json", "storm", StormReport)
LOOPS = pytest.mark.parametrize("rate", [20, None], ids=["open", "closed"])
GATES = [
    Limits(gates)
    for gates in (
        {},
        {"p95_ms": 150},
        {"p99_ms": 8000},
        {"error_rate_pct": 1},
        {"error_rate_pct": 40, "p95_ms": 1000},
    )
]


def ever_worse(rng, steps=3):
    yield (server := Server(rng.randrange(10**6)))
    for _ in range(steps):
        yield (server := server.worse(Fault.draw(rng)))


def report_of(server, rate):
    merge = simulate(server, rate)
    result, secs = judge(PLAN, Limits(), load_at(rate), merge), merge.elapsed_secs
    return replace(
        STORM,
        run=replace(STORM.run, duration_s=secs, rate=rate, concurrency=8, complete=not result.incomplete),
        total=row_of("total", result.total, secs),
        tools=[row_of(name, tally, secs) for name, tally in result.rows.items()],
        timeline=merge.timeline,
        warnings=result.warnings,
    )


def capacity_of(server):
    search, limits = Search(8, 1, 30), Limits({"p95_ms": 300, "error_rate_pct": 1})
    while rate := search.next_level():
        merge = simulate(server, rate)
        search.record(
            rate, step_outcome(judge(PLAN, limits, load_at(rate), merge), merge, SECS)[0] == "passed"
        )
    return search.passed or 0


@pytest.mark.parametrize("seed", range(30 * SCALE))
def test_a_storm_that_does_not_pass_does_not_pass_on_a_worse_server(seed):
    servers = list(ever_worse(random.Random(seed)))
    merges = [simulate(server, 20) for server in servers]
    for limits in GATES:
        passed = [conclude(judge(PLAN, limits, load_at(20), merge))[0] == 0 for merge in merges]
        assert passed[0] and passed == sorted(passed, reverse=True), (limits, servers[-1])


@LOOPS
@pytest.mark.parametrize("seed", range(10 * SCALE))
def test_a_server_that_stops_for_good_never_passes_and_the_time_is_right(seed, rate):
    rng = random.Random(seed)
    flaky = Fault(rng.choice(KINDS[:2]), share=rng.choice([0, 0.01, 0.1]))
    stop = Fault(rng.choice(KINDS[1:]), since=rng.uniform(1, 7))
    merge = simulate(Server(seed, (flaky, stop)), rate)
    for limits in GATES:
        result = judge(PLAN, limits, load_at(rate), merge)
        assert conclude(result)[0] in ((1, 3) if limits.for_all else (3,))
        assert result.server_stop.at_secs == pytest.approx(stop.since, abs=0.3)
        assert not any(gate.passed for gate in result.gates)


@LOOPS
@pytest.mark.parametrize("kind", KINDS)
def test_no_gate_passes_for_a_tool_that_stopped(kind, rate):
    merge = simulate(Server(faults=(Fault(kind, since=3, tools=("a",)),)), rate)
    for limits in GATES[1:]:
        result = judge(PLAN, limits, load_at(rate), merge)
        assert not result.server_stop and not any(gate.passed for gate in result.gates if gate.tool == "a")


@LOOPS
@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_long_outage_that_ends_passes_no_gate(kind, rate):
    result = judged(Server(faults=(Fault(kind, since=2, until=8),)), rate, GATES[1])
    assert conclude(result)[0] != 0 and not result.server_stop
    assert "outage" in {warning.code for warning in result.warnings}


@LOOPS
@pytest.mark.parametrize("seed", range(10 * SCALE))
def test_steady_failures_are_no_outage(seed, rate):
    rng = random.Random(seed)
    fault = rng.choice(
        [Fault(rng.choice(KINDS), share=rng.choice([0.01, 0.2])), Fault("timeout", tools=("a",))]
    )
    assert conclude(judged(Server(seed, (fault,)), rate, Limits()))[0] == 0, fault


@pytest.mark.parametrize("limits", [{"p95_ms": 250}, {"p99_ms": 500}])
@pytest.mark.parametrize(("secs", "passes"), [(0.1, True), (0.7, False), (1.5, False)])
def test_a_closed_loop_does_not_pass_through_freezes_that_fail_an_open_loop(secs, passes, limits):
    results = [conclude(judged(Server(freeze_secs=secs), rate, Limits(limits)))[0] for rate in (100, None)]
    assert [code == 0 for code in results] == [passes, passes]


@pytest.mark.parametrize("seed", range(10 * SCALE))
def test_rare_slow_calls_that_hold_up_no_others_are_no_freeze(seed):
    server = Server(seed, (Fault(share=0.02, slower=25),))
    assert conclude(judged(server, None, Limits({"p95_ms": 150})))[0] == 0


def test_a_queue_that_outgrows_the_timeout_is_not_a_server_that_stopped():
    result = judged(Server(calls_per_second=10), 20, Limits({"error_rate_pct": 1}))
    assert conclude(result)[0] == 1 and not result.server_stop


@pytest.mark.parametrize("seed", range(8 * SCALE))
def test_a_worse_server_has_no_more_capacity(seed):
    rng = random.Random(seed)
    server = Server(seed, calls_per_second=rng.uniform(5, 25))
    capacity = capacity_of(server)
    assert 0.9 < capacity / server.calls_per_second < 1.05
    assert capacity_of(server.worse(Fault.draw(rng))) <= capacity * PRECISION


@LOOPS
@pytest.mark.parametrize("seed", range(8 * SCALE))
def test_a_regression_stays_one_on_a_worse_server(seed, rate):
    servers = list(ever_worse(random.Random(seed)))
    old = report_of(Server(seed), rate)
    passed = [compare_storms(old, report_of(server, rate), 10).exit_code == 0 for server in servers]
    assert passed[0] and passed == sorted(passed, reverse=True), servers[-1]


@LOOPS
@pytest.mark.parametrize("tools", [TOOLS, TOOLS[:1]])
def test_a_deadlock_is_a_regression(rate, tools):
    old, new = (
        report_of(Server(1, faults), rate) for faults in ((), (Fault("timeout", since=2, tools=tools),))
    )
    assert compare_storms(old, new, 10).exit_code == 1
