"""Limits, and whether each tool kept within them."""

from collections.abc import Iterator, Mapping

from coordinator.reports.storm.report import Gate
from coordinator.scenario.settings import Limits
from coordinator.storm.merge import Merge
from farm.client import Kind
from workers.storm.delta import Drop, Tally

FIRST_PROGRESS = "first_progress_p95_ms"
_PERCENTILES = {"p95_ms": 95, "p99_ms": 99, FIRST_PROGRESS: 95}
ERROR_RATE = "error_rate_pct"
_FEWEST_BAD_CALLS = 10


def judge(rows: Mapping[str, Tally], limits: Limits, *, saturated: bool, cut_short: bool) -> Iterator[Gate]:
    """`saturated` and `cut_short` say that the generator was at fault, which must not count against the server."""
    for row, tally in rows.items():
        for name, limit in limits.of(row).items():
            value = _value(name, limit, tally, tally.dropped.total(), from_send=False)
            if value is not None and value <= limit:
                yield Gate(name, row, limit, value, True, _what_was_timed(name, tally))
                continue
            sent_value = _value(name, limit, tally, tally.dropped[Drop.NO_SESSION], from_send=True)
            if not tally.count:
                refused = tally.dropped[Drop.NO_SESSION] > 0
                note = "no session could be started" if refused else "no call ended"
                yield Gate(name, row, limit, value, False, note, (saturated or cut_short) and not refused)
            elif saturated and sent_value is not None and sent_value <= limit:
                yield Gate(
                    name, row, limit, value, False, "it passes on the calls sent, timed from the send", True
                )
            elif saturated and _passes_but_for_stalls(name, tally, limit):
                note = "it fails only on calls that a stall of the generator held up"
                yield Gate(name, row, limit, value, False, note, True)
            else:
                yield Gate(
                    name,
                    row,
                    limit,
                    value,
                    False,
                    _what_was_timed(name, tally) if value else _why_no_figure(tally, limit),
                )


def fails_on_answers(gate: Gate, tally: Tally) -> bool:
    """Whether it would fail even without the calls that got no answer."""
    if not tally.successes:
        return tally.count > 0
    if gate.name == ERROR_RATE:
        return 100 * (tally.errors.total() - tally.unanswered) > gate.limit * (tally.count - tally.unanswered)
    if gate.name == FIRST_PROGRESS and tally.first_progress.counts:
        (micros,) = tally.first_progress.percentiles([_PERCENTILES[gate.name]])
        return micros is None or micros / 1000 > gate.limit
    (micros,) = tally.latency.percentiles([_PERCENTILES[gate.name] * tally.successes / tally.latency.count])
    return micros is None or micros / 1000 > gate.limit


def hidden_freezes(gate: Gate, tally: Tally, merge: Merge, callers: int) -> str | None:
    """Why a closed loop cannot pass this gate, if so. A freeze costs it one call for each caller, however long."""
    silences = [share.ending.silences for share in merge.shares.values() if share.ending]
    if gate.name not in ("p95_ms", "p99_ms") or not silences or not merge.elapsed_secs:
        return None
    limit = gate.limit * 1000
    # For how long a call that was due would have missed the limit: by the silences, and by this tool's own calls.
    silent = sum(each.excess_over(limit) for each in silences) / len(silences)
    waited = tally.latency.excess_over(limit) / callers
    if waited > 2 * silent:  # Its slow calls held up no others.
        return None
    calls = sum(share.count for share in merge.shares.values())
    frozen_pct = 100 * min(silent, waited * calls / tally.count) / (merge.elapsed_secs * 1e6)
    if frozen_pct <= 100 - _PERCENTILES[gate.name]:
        return None
    return (
        f"the server froze, so {frozen_pct:.2g}% of calls at a steady rate would have taken over "
        f"{gate.limit:,.12g} ms; a closed loop hides that, and --rate measures it"
    )


def error_rate_pct(tally: Tally, dropped: int) -> float | None:
    due = tally.count + dropped
    return 100 * (tally.errors.total() + dropped) / due if due else None


def _value(name: str, limit: float, tally: Tally, dropped: int, *, from_send: bool) -> float | None:
    """A dropped call counts as an error. It, a timeout, and an error that came late are slower than the limit."""
    if name == ERROR_RATE:
        return error_rate_pct(tally, dropped)
    if name == FIRST_PROGRESS:  # A call that ends within the limit needs no progress.
        figures = (
            _first_progress_ms(tally, dropped),
            _value("p95_ms", limit, tally, dropped, from_send=from_send),
        )
        return min((figure for figure in figures if figure is not None), default=None)
    histogram = tally.from_send if from_send and tally.from_send.counts else tally.latency
    # Errors are timed from when they were due, which a late generator spoils.
    unranked = dropped + (0 if histogram is tally.from_send else _late_errors(tally, limit))
    (micros,) = histogram.percentiles([_PERCENTILES[name]], unanswered=unranked)
    if micros is None or (micros / 1000 <= limit and _too_few_succeeded(name, tally, unranked)):
        return None
    return micros / 1000


def _what_was_timed(name: str, tally: Tally) -> str | None:
    if name != FIRST_PROGRESS or (silent := tally.count - tally.first_progress.count) <= 0:
        return None
    return (
        f"{silent:,} of its calls sent none"
        if tally.first_progress.counts
        else "it sends none, so this is its reply"
    )


def _first_progress_ms(tally: Tally, dropped: int) -> float | None:
    silent = max(0, tally.count + dropped - tally.first_progress.count)
    (micros,) = tally.first_progress.percentiles([_PERCENTILES[FIRST_PROGRESS]], unanswered=silent)
    return None if micros is None or not tally.successes else micros / 1000


def _too_few_succeeded(name: str, tally: Tally, unranked: int) -> bool:
    """For the percentile to fall on a success, and not on a timeout that is shorter than the limit."""
    return 100 * tally.successes < _PERCENTILES[name] * (tally.latency.count + unranked)


def _late_errors(tally: Tally, limit_ms: float) -> int:
    return tally.failures.count_from(int(limit_ms * 1000) + 1)


def _why_no_figure(tally: Tally, limit_ms: float) -> str:
    causes = {
        "too many calls timed out, and a timeout is slower than any limit": tally.errors[Kind.TIMEOUT],
        "too many calls were dropped": tally.dropped.total(),
        "too many calls failed, and took longer than the limit to do so": _late_errors(tally, limit_ms),
    }
    cause = max(causes, key=causes.__getitem__)
    return cause if causes[cause] else "no call succeeded"


def _passes_but_for_stalls(name: str, tally: Tally, limit: float) -> bool:
    if name == ERROR_RATE or not tally.stalled.counts or _too_few_succeeded(name, tally, 0):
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
        elif name == FIRST_PROGRESS:
            bad, allowed_pct = (
                tally.first_progress.count_from(int(limit * 1000) + 1),
                100 - _PERCENTILES[name],
            )
        else:
            bad = max(tally.latency.count_from(int(limit * 1000) + 1), tally.errors[Kind.TIMEOUT])
            allowed_pct = 100 - _PERCENTILES[name]
        if bad > max(_FEWEST_BAD_CALLS, expected * allowed_pct / 100):
            return True
    return False
