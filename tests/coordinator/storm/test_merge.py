import copy
import pickle
import random

import pytest

from coordinator.storm.merge import Merge
from workers.storm.delta import Delta, Second, Tally


def delta_of(number, calls, final=False):
    """`calls` maps each second to its (row, microseconds) pairs."""
    delta = Delta(number, final=final)
    for second, ended in calls.items():
        figures = delta.seconds[second] = Second(count=len(ended))
        for row, micros in ended:
            delta.rows.setdefault(row, Tally()).latency.record(micros)
            figures.latency.record(micros)
    return delta


def test_histograms_are_merged_and_not_percentiles():
    merge = Merge([0, 1])
    merge.add(0, delta_of(1, {0: [(0, 1000)] * 990}, final=True))
    merge.add(1, delta_of(1, {0: [(0, 900_000)] * 10}, final=True))
    assert merge.rows[0].latency.percentiles([50, 99, 99.9]) == [1000, 1000, 900_000]
    assert (merge.timeline[0].count, merge.timeline[0].p99_ms) == (1000, 1.0)


@pytest.mark.parametrize("seed", range(30))
def test_order_repeats_long_deltas_and_lost_workers_change_nothing_that_arrived(seed):
    rng = random.Random(seed)
    queues, by_second = {}, {}
    for worker in range(rng.randint(1, 6)):
        queues[worker], second = [], 0
        for number in range(1, rng.randint(1, 6)):
            span = range(second, second := second + rng.randint(1, 3))
            calls = {
                s: [(rng.randrange(3), rng.randrange(10**6)) for _ in range(rng.randrange(5))] for s in span
            }
            queues[worker].append(delta_of(number, calls))
            for s, ended in calls.items():
                by_second[s] = by_second.get(s, 0) + len(ended)
    merge = Merge(queues)
    while queues:
        worker = rng.choice(list(queues))
        if not queues[worker]:
            del queues[worker]
            merge.retire(worker)
            continue
        delta = queues[worker].pop(0)
        for _ in range(rng.choice([1, 1, 2])):
            merge.add(worker, copy.deepcopy(delta))
    assert {point.second: point.count for point in merge.timeline} == by_second
    assert (
        merge.total().count == sum(by_second.values()) == sum(share.count for share in merge.shares.values())
    )


def test_a_second_closes_when_every_live_worker_has_reported_it():
    merge = Merge([0, 1])
    merge.add(0, delta_of(1, {0: [(0, 5)], 1: [(0, 5)]}))
    assert merge.timeline == []
    merge.add(1, delta_of(1, {0: [(0, 5)]}))
    assert [point.count for point in merge.timeline] == [2]
    merge.retire(1)
    assert [point.count for point in merge.timeline] == [2, 1]


@pytest.mark.parametrize("part", ["latency", "from_send", "stalled", "errors", "dropped"])
def test_every_part_of_a_tally_crosses_to_the_coordinator(part):
    tally = Tally()
    if part in ("errors", "dropped"):
        getattr(tally, part)["why"] = 3
        assert getattr(pickle.loads(pickle.dumps(tally)), part) == {"why": 3}
    else:
        getattr(tally, part).record(123_457)
        arrived = getattr(pickle.loads(pickle.dumps(tally)), part)
        assert (arrived.count, arrived.max, arrived.mean) == (1, 123_457, 123_457)
