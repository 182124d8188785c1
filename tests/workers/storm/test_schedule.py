import statistics
from itertools import islice, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workers.storm.schedule import NANOS, Schedule, Shard, Stage

quick = settings(derandomize=True, max_examples=80, deadline=None)
rates = st.just(0.0) | st.floats(0.5, 900)
stages = st.lists(st.builds(Stage, st.floats(0.01, 3), rates, st.none() | rates), min_size=1, max_size=4)
schedules = st.builds(Schedule, stages.map(tuple), st.none() | st.integers(0, 2**64 - 1))
ALONE = Shard(0, 1)


@quick
@given(st.integers(0, 10**6), st.integers(1, 70))
def test_shares_add_up_and_follow_each_other(total, workers):
    shares = [Shard(index, workers).share(total) for index in range(workers)]
    assert sum(shares) == total and max(shares) - min(shares) <= 1
    assert [Shard(index, workers).before(total) for index in range(workers)] == [
        sum(shares[:i]) for i in range(workers)
    ]


@quick
@given(schedules, st.integers(1, 9))
def test_any_number_of_workers_offer_the_same_calls(schedule, workers):
    whole = list(schedule.times(ALONE))
    parts = [list(schedule.times(Shard(index, workers))) for index in range(workers)]
    assert all(part == sorted(part) for part in parts)
    assert sorted(time for part in parts for time in part) == whole
    assert len(whole) == schedule.calls
    assert all(0 <= time <= schedule.secs * NANOS + 1 for time in whole)


@quick
@given(schedules, st.floats(0, 13), st.integers(1, 5))
def test_skipping_passes_only_calls_that_are_due(schedule, secs, workers):
    shard, first = Shard(workers - 1, workers), schedule.calls_due_by(secs)
    whole = list(schedule.times(shard))
    assert list(schedule.times(shard, first=first)) == whole[shard.share(first) :]
    assert all(time <= secs * NANOS + 1 for time in whole[: shard.share(first)])


@pytest.mark.parametrize(
    ("rate", "secs", "calls"), [(1000, 10, 10_000), (0.1, 30, 3), (3, 0.7, 3), (1.1, 100, 110)]
)
def test_a_rate_gives_its_exact_count_evenly(rate, secs, calls):
    times = list(Schedule((Stage(secs, rate),)).times(ALONE))
    assert times == pytest.approx([number / rate * NANOS for number in range(calls)], abs=1)


def test_a_ramp_a_pause_and_a_spike():
    schedule = Schedule((Stage(2, 0, 100), Stage(1, 0), Stage(1, 500), Stage(2, 100, 0)))
    seconds = [time // NANOS for time in schedule.times(ALONE)]
    assert [seconds.count(second) for second in range(6)] == [25, 75, 0, 500, 75, 25]


def test_poisson_gaps_are_exponential():
    gaps = [b - a for a, b in pairwise(Schedule((Stage(20, 1000),), poisson_seed=1).times(ALONE))]
    mean = statistics.mean(gaps)
    assert mean == pytest.approx(1e6, rel=0.01)
    assert statistics.stdev(gaps) / mean == pytest.approx(1, abs=0.04)
    assert sum(gap > 2 * mean for gap in gaps) / len(gaps) == pytest.approx(0.135, abs=0.01)


@pytest.mark.parametrize("seed", [None, 5])
def test_an_absurd_rate_is_not_laid_out_in_memory(seed):
    schedule = Schedule((Stage(10, 1e12),), seed)
    first = schedule.calls_due_by(5)
    assert list(islice(schedule.times(ALONE, first=first), 2)) == pytest.approx([5 * NANOS] * 2, abs=2)
