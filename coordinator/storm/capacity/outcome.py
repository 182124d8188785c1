"""Whether one step of a capacity search passed, and what broke if it did not."""

from itertools import pairwise

from coordinator.reports.common import Exit
from coordinator.reports.storm.report import CapacityStep, Gate
from coordinator.reports.text import plural, shorten
from coordinator.run.context import Run
from coordinator.storm.capacity.limiter import is_rate_limit
from coordinator.storm.gates import ERROR_RATE
from coordinator.storm.merge import Merge
from coordinator.storm.options import CapacityOptions
from coordinator.storm.verdict import Judged

# A rate 1.5% over what a server can do adds 15 ms of queue each second. A short step may end before that
# reaches a gate, but a longer run would not.
_QUEUE_GROWTH_MS = 15

Outcome = tuple[str, str | None]
"""Passed, failed or inconclusive, and why."""


def name_level(options: CapacityOptions, level: float) -> str:
    return plural(int(level), "user") if options.by == "users" else f"{level:,.12g} calls/s"


def step_outcome(judged: Judged, merge: Merge, secs: float) -> Outcome:
    if failed := [gate for gate in judged.failed_gates if gate.tool is None or judged.rows[gate.tool]]:
        return "failed", failed[0].describe() + _commonest_error(failed[0], judged)
    if judged.our_fault and not judged.server_stop:
        return "inconclusive", judged.our_fault
    if judged.incomplete:
        return "failed", judged.incomplete
    medians = [point.p50_ms for point in merge.timeline[: int(secs)] if point.p50_ms is not None]
    if len(medians) >= 3 and all(earlier < later for earlier, later in pairwise(medians)):
        growth = min((medians[-1] - medians[0]) / (len(medians) - 1), medians[-1] - medians[-2])
        if growth > _QUEUE_GROWTH_MS:
            return "failed", f"the server fell behind, and its queue grew by {growth:,.0f} ms a second"
    if judged.uncalled:
        missed = plural(len(judged.uncalled), "tool")
        return "inconclusive", f"the step ended before it reached {missed}; raise --step-secs or use --tool"
    return "passed", None


def _commonest_error(gate: Gate, judged: Judged) -> str:
    tally = judged.rows[gate.tool] if gate.tool else judged.total
    if not tally.errors.total() or not (gate.name == ERROR_RATE or gate.value is None):
        return ""
    ((kind, count),) = tally.errors.most_common(1)
    what = kind.replace("http-", "HTTP ")
    if not is_rate_limit(kind, tally):
        return f": {plural(count, 'call')} failed with {what}"
    words = "" if kind.startswith("http-") else f" ({shorten(tally.samples[kind], 80)})"
    return f": a rate limiter refused {plural(count, 'call')} with {what}{words}"


def conclude_search(
    run: Run[CapacityOptions], lost_actors: int, bound: CapacityStep | None, gone: str | None, *, passed: bool
) -> tuple[Exit, str, str]:
    """The exit code, and what set the limit, by name and in words. `bound` is the lowest step that did not pass."""
    if run.interrupted.is_set():
        return Exit.INTERRUPTED, "interrupted", "The search was interrupted."
    if lost_actors:
        return Exit.INCOMPLETE, "generator", "An actor was lost."
    if bound is None:
        return Exit.PASSED, f"max-{run.options.by}", f"That is --max-{run.options.by}."
    at = f"At {name_level(run.options, bound.load)}"
    if gone:
        return Exit.INCOMPLETE, "server-gone", f"{at}, {gone}."
    if bound.outcome == "inconclusive":
        return Exit.INCOMPLETE, "generator", f"{at}, {bound.reason}."
    return Exit.PASSED if passed else Exit.FAILED, "gate", f"{at}, {bound.reason}."
