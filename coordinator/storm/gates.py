"""Limits, and whether each tool kept within them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from coordinator.reports.storm.report import Gate
from workers.storm.delta import Tally

_PERCENTILES = {"p95_ms": 95, "p99_ms": 99}
ERROR_RATE = "error_rate_pct"
_FEWEST_BAD_CALLS = 10


@dataclass(frozen=True, slots=True)
class Limits:
    """By a gate's name: `p95_ms`, `p99_ms` or `error_rate_pct`. A row's own limits go before those for all."""

    for_all: Mapping[str, float] = field(default_factory=dict)
    by_row: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def of(self, row: str) -> dict[str, float]:
        return {**self.for_all, **self.by_row.get(row, {})}


def judge(rows: Mapping[str, Tally], limits: Limits, *, saturated: bool, cut_short: bool) -> Iterator[Gate]:
    """`saturated` and `cut_short` say that the generator was at fault, which must not count against the server."""
    for row, tally in rows.items():
        for name, limit in limits.of(row).items():
            value = _value(name, tally, tally.dropped.total(), from_send=False)
            if value is not None and value <= limit:
                yield Gate(name, row, limit, value, True)
                continue
            sent_value = _value(name, tally, 0, from_send=True)
            if not tally.count:
                yield Gate(name, row, limit, value, False, "no call ended", saturated or cut_short)
            elif saturated and sent_value is not None and sent_value <= limit:
                yield Gate(
                    name, row, limit, value, False, "it passes on the calls sent, timed from the send", True
                )
            elif saturated and _passes_but_for_stalls(name, tally, limit):
                note = "it fails only on calls that a stall of the generator held up"
                yield Gate(name, row, limit, value, False, note, True)
            elif value is None:
                note = "no call succeeded" if sent_value is None else "too many calls were dropped"
                yield Gate(name, row, limit, None, False, note)
            else:
                yield Gate(name, row, limit, value, False)


def error_rate_pct(tally: Tally, dropped: int) -> float | None:
    due = tally.count + dropped
    return 100 * (tally.errors.total() + dropped) / due if due else None


def _value(name: str, tally: Tally, dropped: int, *, from_send: bool) -> float | None:
    """A dropped call counts as an error, and as slower than any other."""
    if name == ERROR_RATE:
        return error_rate_pct(tally, dropped)
    histogram = tally.from_send if from_send and tally.from_send.counts else tally.latency
    (micros,) = histogram.percentiles([_PERCENTILES[name]], unanswered=dropped)
    return None if micros is None else micros / 1000


def _passes_but_for_stalls(name: str, tally: Tally, limit: float) -> bool:
    if name == ERROR_RATE or not tally.stalled.counts:
        return False
    from_send = tally.from_send if tally.from_send.counts else tally.latency
    (micros,) = from_send.without(tally.stalled).percentiles([_PERCENTILES[name]])
    return micros is None or micros / 1000 <= limit


def beyond_hope(tally: Tally, limits: Mapping[str, float], done: float) -> bool:
    """Whether a gate would fail even if all went well from here, with `done` the share of the run that is past."""
    expected = 1.5 * tally.count / done  # With room for the calls still in flight.
    for name, limit in limits.items():
        if name == ERROR_RATE:
            bad, allowed_pct = tally.errors.total(), limit
        else:
            bad, allowed_pct = tally.latency.count_from(int(limit * 1000) + 1), 100 - _PERCENTILES[name]
        if bad > max(_FEWEST_BAD_CALLS, expected * allowed_pct / 100):
            return True
    return False
