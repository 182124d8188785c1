"""What a run can show: which tools and checks were exercised, how far, and how much could be judged.

A run passes on this evidence, and never only because nothing was found.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from coordinator.fuzz.queues import CaseQueue
from coordinator.reports.fuzz.report import ProbeRow, ToolRow
from coordinator.reports.reach import Reach
from coordinator.reports.text import plural, shorten
from workers.fuzz.contract import FEWEST_CASES, CaseCounts

_MOST_WARNED = 50
_TOLERATED_SHARE = 0.1
"""Of cases that could not be judged. A firewall that stops a few canaries leaves a run complete."""


@dataclass(frozen=True, slots=True)
class Evidence:
    tools: list[ToolRow]
    probes: list[ProbeRow]
    cases: int
    tested: bool
    """Something got past the server's refusals."""
    complete: bool
    warnings: list[tuple[str, str]]


def weigh(
    tools: Sequence[str],
    tool_queues: Sequence[CaseQueue],
    probe_queues: Sequence[CaseQueue],
    *,
    reach: Reach,
    timed: bool,
    ended_early: bool,
    has_usable_probes: bool,
) -> Evidence:
    """`tools` are those whose arguments were to be fuzzed. One that has no queue was never got to."""
    by_name = {queue.name: queue for queue in tool_queues}
    rows = [_tool_row(name, by_name.get(name), timed and not ended_early, reach) for name in tools]
    probes = [_probe_row(queue) for queue in probe_queues if queue.length]
    total = CaseCounts.total(queue.counts for queue in (*tool_queues, *probe_queues))
    unjudged = total.blocked.total()
    short = [name for name in tools if name not in by_name or by_name[name].is_short(timed)]
    unstarted = [queue for queue in probe_queues if queue.length and not queue.done]
    shut_out = any(2 * row.unjudged > row.cases for row in rows)
    has_gaps = any(q.needs_every_case and (q.counts.blocked or not q.finished) for q in probe_queues)
    complete = not (ended_early or short or unstarted or shut_out or has_gaps or _too_few_judged(total))
    warnings = [
        ("not-judged", f"{plural(count, 'case')} could not be judged: {why}.")
        for why, count in sorted(total.blocked.items())
    ]
    warnings += _not_reached(rows, reach)
    if timed and not ended_early:
        warnings += _out_of_time(short, [queue for queue in probe_queues if not queue.finished])
    accepted = (
        any(row.succeeded and row.reached for row in rows)
        if rows
        else has_usable_probes and total.cases > unjudged
    )
    # A run that was cut short, or shut out after its first calls got through, is incomplete, which says more.
    shut_out_later = not complete and (any(row.reached for row in rows) or (has_gaps and has_usable_probes))
    tested = accepted or ended_early or bool(short) or shut_out_later
    return Evidence(rows, probes, total.cases, tested, complete, warnings)


def _tool_row(name: str, queue: CaseQueue | None, timed: bool, reach: Reach) -> ToolRow:
    counts = queue.counts if queue else CaseCounts()
    unjudged = counts.blocked.total()
    untested = _too_few_judged(counts) or (None if counts.succeeded else "it never accepted a call")
    if queue is None or queue.is_short(timed):
        untested = f"the run ended after {plural(counts.cases, 'case')} of it"
    reached = reach.is_reached(name, counts.succeeded > 0)
    why_not = None if reached else reach.why_not.get(name) or untested
    return ToolRow(name, counts.cases, counts.succeeded, counts.skipped, unjudged, untested, reached, why_not)


def _not_reached(rows: Sequence[ToolRow], reach: Reach) -> Iterator[tuple[str, str]]:
    for row in [row for row in rows if row.cases and not row.reached][:_MOST_WARNED]:
        what = (
            f"{row.tool} was not reached:"
            if row.tool in reach.blocked
            else f"No call to {row.tool} succeeded.{reach.advice(row.tool)} It said:"
        )
        yield "not-reached", f"{what} {row.why_not}"


def _probe_row(queue: CaseQueue) -> ProbeRow:
    cut_short = f"the run ended after {queue.done:,} of {plural(queue.length, 'case')}"
    untested = _too_few_judged(queue.counts) if queue.finished else cut_short
    return ProbeRow(queue.name, queue.counts.cases, queue.counts.blocked.total(), untested)


def _too_few_judged(counts: CaseCounts) -> str | None:
    is_too_many = (unjudged := counts.blocked.total()) > _TOLERATED_SHARE * counts.cases
    return f"{unjudged:,} of its {counts.cases:,} cases could not be judged" if is_too_many else None


def _out_of_time(short: Sequence[str], unfinished: Sequence[CaseQueue]) -> Iterator[tuple[str, str]]:
    if short:
        got = f"{plural(len(short), 'tool')} got under {FEWEST_CASES} of the most telling cases"
        yield (
            "out-of-time",
            f"{got} ({shorten(', '.join(short), 200)}). Raise --duration-secs, or use --tool.",
        )
    if unfinished:
        left = plural(sum(queue.length - queue.done for queue in unfinished), "case")
        names = shorten(", ".join(queue.name for queue in unfinished), 200)
        yield "out-of-time", f"--duration-secs left no time for {left} ({names})."
