import math
import pickle
import random

import pytest
from hdrh.histogram import HdrHistogram
from hypothesis import given, settings
from hypothesis import strategies as st

from workers.storm.histogram import Histogram

quick = settings(derandomize=True, max_examples=60, deadline=None)
latencies = st.lists(st.integers(0, 5000) | st.integers(0, 10**10), min_size=1, max_size=200)


def of(values):
    histogram = Histogram()
    for value in values:
        histogram.record(value)
    return histogram


@quick
@given(latencies, st.sampled_from([50, 95, 99, 99.9, 100]))
def test_a_percentile_is_never_below_the_truth_nor_a_thousandth_above(values, percent):
    truth = sorted(values)[math.ceil(len(values) * percent * 10 / 1000) - 1]
    (found,) = of(values).percentiles([percent])
    assert truth <= found <= min(truth * 1.001, max(values))


@quick
@given(latencies, st.integers(1, 8))
def test_merged_parts_equal_the_whole(values, parts):
    merged = Histogram()
    for part in range(parts):
        merged.add(pickle.loads(pickle.dumps(of(values[part::parts]).take())))
    assert merged.counts == of(values).counts
    assert (merged.count, merged.max, merged.mean) == (len(values), max(values), sum(values) / len(values))


@pytest.mark.parametrize("highest", [2000, 10**7])
@pytest.mark.parametrize(
    "read",
    [
        lambda h: (h.count, h.max),
        lambda h: h.mean,
        lambda h: h.count_from(1500),
        lambda h: h.percentiles([1, 50, 99.9]),
        lambda h: h.encode(),
        lambda h: h.take().buckets(),
        lambda h: h.without(h).count,
        lambda h: pickle.loads(pickle.dumps(h)).counts,
    ],
)
def test_a_merge_of_thousands_of_buckets_reads_as_the_whole(highest, read):
    rng, merged = random.Random(1), Histogram()
    values = sorted(rng.randrange(highest) for _ in range(6000))
    for start in range(0, len(values), 100):
        merged.add(of(values[start : start + 100]))
    assert read(merged) == read(of(values))


@quick
@given(latencies, st.integers(0, 10**5))
def test_counting_from_a_value_never_counts_a_lower_one(values, least):
    at_most, at_least = (sum(value >= least * factor for value in values) for factor in (1, 1.001))
    assert at_least <= of(values).count_from(least) <= at_most


@settings(quick, max_examples=15)
@given(latencies)
def test_its_buckets_are_those_of_hdrhistogram(values):
    theirs = HdrHistogram.decode(of(values).encode())
    assert theirs.get_total_count() == len(values)
    for value in values:
        assert theirs.get_count_at_value(value) == sum(theirs.values_are_equivalent(value, v) for v in values)
    assert Histogram.decode(of(values).encode()).counts == of(values).counts


def test_unanswered_calls_rank_above_every_value():
    histogram = of(range(1, 97))
    assert histogram.percentiles([50, 96, 97], unanswered=4) == [50, 96, None]


def test_nothing_has_no_figures():
    empty = of([7, 70_000])
    empty.take()
    assert (empty.percentiles([50]), empty.max, empty.mean, empty.count) == ([None], None, None, 0)
