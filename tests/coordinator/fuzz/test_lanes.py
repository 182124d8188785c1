"""A lane counts what one worker would have, in whatever order its batches come back."""

from hypothesis import given, settings
from hypothesis import strategies as st

from coordinator.fuzz.lanes import Lane
from workers.fuzz.faults import Key, Known, Suspect
from workers.fuzz.steps import Case
from workers.fuzz.worker import Outcome, Tally


def play(batch, faults):
    """Case i meets the fault `faults[i]`, and is left out once that is known."""
    tally, known = Tally(), {each.signature for each in batch.known}
    for index in batch.indices:
        if faults[index] in known:
            tally.skipped += 1
            continue
        tally.cases += 1
        if faults[index]:
            return Outcome(tally, index + 1, Suspect(Case((), "", "", faults[index], index), ()))
    return Outcome(tally, batch.indices.stop)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["", "", "", "a", "b", "c"]), max_size=40), st.integers(1, 7), st.randoms())
def test_order_and_loss_make_no_difference(faults, size, random):
    lane, in_flight, examined = Lane("tool", len(faults), size), [], []
    while not lane.finished:
        if lane.suspect:
            case, lane.suspect = lane.suspect.case, None
            examined.append(case.arguments)
            lane.learn(Known(Key("hang", "tool", case.subject), case.subject, costly=True))
        while lane.has_batch and len(in_flight) < 8:
            in_flight.append(lane.take(1))
        if in_flight:
            batch = in_flight.pop(random.randrange(len(in_flight)))
            lane.give_back(batch) if random.random() > 0.9 else lane.receive(batch, play(batch, faults))
    assert examined == sorted(faults.index(fault) for fault in set(faults) - {""})
    assert lane.tally.cases == faults.count("") + len(examined)
    assert lane.tally.cases + lane.tally.skipped == len(faults)
