import pytest

from coordinator.reports.storm.report import Gate
from coordinator.scenario.settings import Limits
from coordinator.storm.capacity.search import Search
from coordinator.storm.gates import judge
from workers.storm.delta import Tally


def tally(ms=(), from_send_ms=(), errors=0, dropped=0):
    made = Tally()
    for histogram, values in ((made.latency, ms), (made.from_send, from_send_ms)):
        for value in values:
            histogram.record(value * 1000)
    made.errors["tool-error"], made.dropped["generator-behind"] = errors, dropped
    return made


def gate(name, limit, row, saturated=False):
    (found,) = judge({"tool": row}, Limits({name: limit}), saturated=saturated, cut_short=False)
    return found.value, found.passed, found.inconclusive


def test_a_value_at_its_limit_passes():
    assert gate("p95_ms", 2, tally([2])) == (2, True, False)
    assert gate("error_rate_pct", 25, tally([1, 1, 1], errors=1)) == (25, True, False)
    assert gate("error_rate_pct", 0, tally([1] * 99, errors=1)) == (1, False, False)


@pytest.mark.parametrize("name", ["p95_ms", "p99_ms", "error_rate_pct"])
def test_a_gate_with_no_data_fails(name):
    assert gate(name, 100, tally()) == (None, False, False)


def test_refusals_alone_give_no_latency_to_pass():
    assert gate("p95_ms", 100, tally(errors=50)) == (None, False, False)


def test_dropped_calls_count_against_every_gate():
    assert gate("error_rate_pct", 5, tally([1] * 90, dropped=10)) == (10, False, False)
    assert gate("p95_ms", 100, tally([1] * 90, dropped=10)) == (None, False, False)


def test_a_saturated_generator_excuses_only_what_passes_from_the_send():
    assert gate("p95_ms", 10, tally([500], [1]), saturated=True) == (500, False, True)
    assert gate("p95_ms", 10, tally([500], [400]), saturated=True) == (500, False, False)
    assert gate("p95_ms", 10, tally([500], [1])) == (500, False, False)


def test_a_rows_own_limit_goes_first():
    limits = Limits({"p95_ms": 1, "p99_ms": 9}, {"slow": {"p95_ms": 50}})
    assert (limits.of("slow"), limits.of("other")) == (
        {"p95_ms": 50, "p99_ms": 9},
        {"p95_ms": 1, "p99_ms": 9},
    )


def test_a_value_just_over_its_limit_does_not_read_as_equal():
    assert Gate("p95_ms", "echo", 250, 250.003, False).describe() == "echo p95 250.003 ms, limit 250 ms"


@pytest.mark.parametrize("capacity", [1.2, 7, 199, 4321, 250_000])
@pytest.mark.parametrize("first", [0, 10, 200, 50_000])
def test_the_search_ends_within_four_percent(capacity, first):
    search, steps = Search(first, 1, 1e12), 0
    while rate := search.next_level():
        search.record(rate, rate <= capacity)
        steps += 1
        assert steps < 20
    assert capacity / 1.04 <= search.passed <= capacity


@pytest.mark.parametrize(("passes", "ends"), [(True, (500, None)), (False, (None, 1))])
def test_the_search_stops_at_its_bounds(passes, ends):
    search = Search(100, 1, 500)
    while rate := search.next_level():
        search.record(rate, passes)
    assert (search.passed, search.refused) == ends


@pytest.mark.parametrize(("slow_by_itself", "inconclusive"), [(0, True), (10, False)])
def test_a_stall_of_ours_excuses_only_the_calls_that_it_held_up(slow_by_itself, inconclusive):
    row = tally([1] * 80 + [500] * (10 + slow_by_itself))
    row.stalled = tally([500] * 10).latency
    assert gate("p95_ms", 10, row, saturated=True) == (500, False, inconclusive)
