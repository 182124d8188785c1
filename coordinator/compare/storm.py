"""Two storms, tool by tool."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

from coordinator.compare.judging import DRIFT, Estimate, conclude, judge, warnings_about
from coordinator.compare.noise import Noise, noise_of
from coordinator.reports.common import RunWarning
from coordinator.reports.comparison import Change, Comparison, Outcome
from coordinator.reports.storm.report import Row, StormReport
from coordinator.reports.text import shorten
from farm.errors import FarmError
from workers.storm.histogram import Histogram

__all__ = ["compare_storms"]


@dataclass(frozen=True, slots=True)
class _Quantile:
    metric: str
    share: float
    together: int
    """How many calls count as one sample, since calls in flight share their delays."""
    drift: float
    floor_ms: float
    """A smaller change is jitter from the operating system."""


_QUANTILES = (
    _Quantile("p50_ms", 0.5, 2, DRIFT, 1),
    _Quantile("p95_ms", 0.95, 3, 1.2, 2),
    _Quantile("p99_ms", 0.99, 4, 1.3, 5),
)
_FALSE_ALARMS = 0.01
"""Shared among all the figures compared."""
_FEWEST_CALLS = 20
_FEWEST_CALLS_ALL_FAILING = 3
_ERROR_FLOOR = 0.001
_SETTINGS = ("concurrency", "rate", "stages", "arrivals", "sessions", "actors", "nodes", "http_engine")
_SETTINGS_OF_CALLS = ("seed", "timeout_ms", "warmup_s")


def compare_storms(old: StormReport, new: StormReport, tolerance_pct: float) -> Comparison:
    before, after = ({row.tool: row for row in report.tools} for report in (old, new))
    shared = [tool for tool in before if tool in after]
    only_old, only_new = [t for t in before if t not in after], [t for t in after if t not in before]
    warnings = list(warnings_about(old, new, _SETTINGS + _SETTINGS_OF_CALLS))
    figures = len(shared) * (len(_QUANTILES) + 1) + 2
    pair = _Pair(
        old=noise_of(old),
        new=noise_of(new),
        allowed=1 + tolerance_pct / 100,
        z=-NormalDist().inv_cdf(_FALSE_ALARMS / figures),
        sent_only=any(map(_fell_behind, (old, new))),
    )
    if pair.sent_only:
        message = "Since the generator fell behind, only the calls sent are compared, timed from the send."
        warnings.append(RunWarning("timed-from-send", message))
    changes: list[Change] = []
    for tool in shared:
        changes += pair.latencies(before[tool], after[tool])
        changes.append(pair.errors(tool, [before[tool]], [after[tool]]))
    # Pooled, a rise shows in fewer calls. A tool that never worked would only bury it.
    if len(working := [tool for tool in shared if before[tool].errors < before[tool].count]) > 1:
        changes.append(pair.errors(None, [before[t] for t in working], [after[t] for t in working]))
    if old.run.rate is None and new.run.rate is None:
        alike = old.run.concurrency == new.run.concurrency and not (only_old or only_new)
        changes.append(pair.throughput(old, new, alike and old.run.complete and new.run.complete))
    code, verdict = conclude(changes, tolerance_pct, _lacking(old, new, shared, changes))
    return Comparison(
        exit_code=int(code),
        verdict=verdict,
        compared="storm",
        tolerance_pct=tolerance_pct,
        old=old.server,
        new=new.server,
        changes=changes,
        only_in_old=only_old,
        only_in_new=only_new,
        warnings=warnings,
    )


def _fell_behind(report: StormReport) -> bool:
    ours = ("generator-saturated", "generator-limit")
    return report.run.rate is not None and any(warning.code in ours for warning in report.warnings)


def _lacking(old: StormReport, new: StormReport, shared: list[str], changes: list[Change]) -> str | None:
    for side, report in (("old", old), ("new", new)):
        if not report.run.complete:
            return f"the {side} run is incomplete"
    if not shared:
        return "the reports have no tool in common"
    if all(change.outcome == "too-few-samples" for change in changes if change.metric.endswith("_ms")):
        return "too few samples to compare any tool's latency"
    return None


@dataclass(frozen=True, slots=True, kw_only=True)
class _Pair:
    """What every figure of two runs is judged by."""

    old: Noise
    new: Noise
    allowed: float
    z: float
    """How many standard errors a change must be."""
    sent_only: bool

    def latencies(self, old: Row, new: Row) -> Iterator[Change]:
        before, after = self._histogram(old, "old"), self._histogram(new, "new")
        for quantile in _QUANTILES:
            first, second = (
                self._estimate(before, quantile, self.old),
                self._estimate(after, quantile, self.new),
            )
            outcome: Outcome = "too-few-samples"
            if first and second:
                errors = (n.median if quantile.share == 0.5 else n.tail for n in (self.old, self.new))
                outcome = judge(
                    first,
                    second,
                    self.allowed * quantile.drift,
                    wander=self.z * math.hypot(*errors),
                    floor=quantile.floor_ms,
                )
                # With no call beyond it to bound it from above, a figure can be shown to change, but no more.
                if not (first.bounded and second.bounded) and outcome in ("same", "unclear"):
                    outcome = "too-few-samples"
            values = (_milliseconds(histogram, quantile.share) for histogram in (before, after))
            yield Change(old.tool, quantile.metric, next(values), next(values), outcome)

    def errors(self, tool: str | None, old: Sequence[Row], new: Sequence[Row]) -> Change:
        (old_bad, old_due), (new_bad, new_due) = self._failures(old), self._failures(new)
        before, after = old_bad / (old_due or 1), new_bad / (new_due or 1)
        fewest = min(old_due, new_due)
        outcome: Outcome = "too-few-samples"
        if fewest >= _FEWEST_CALLS_ALL_FAILING:
            pooled = (old_bad + new_bad) / (old_due + new_due)
            burst = max(self.old.burst, self.new.burst)
            margin = self.z * math.sqrt(burst * pooled * (1 - pooled) * (1 / old_due + 1 / new_due))
            rise = after - max(before * self.allowed, before + _ERROR_FLOOR)
            fall = before - max(after * self.allowed, after + _ERROR_FLOOR)
            # A rate cannot pass 100%, so no tolerance may excuse reaching it.
            now_always = after == 1 and (before == 0 or after - before > margin + _ERROR_FLOOR)
            if rise > margin or now_always:
                outcome = "worse"
            elif fall > margin:
                outcome = "better"
            elif fewest >= _FEWEST_CALLS:
                outcome = "unclear" if rise > 0 else "same"
        shown = (100 * before if old_due else None, 100 * after if new_due else None)
        return Change(tool, "error_rate_pct", *shown, outcome)

    def throughput(self, old: StormReport, new: StormReport, comparable: bool) -> Change:
        """Of calls that succeeded, since quick refusals would flatter it."""
        counts = [report.total.count - report.total.errors for report in (old, new)]
        before, after = (
            count / report.run.duration_s if report.run.duration_s > 0 else None
            for count, report in zip(counts, (old, new), strict=True)
        )
        outcome: Outcome = "too-few-samples" if comparable else "not-comparable"
        if comparable and before and after and min(counts) >= _FEWEST_CALLS:
            first, second = (Estimate(1 / rate, 1 / rate, 1 / rate) for rate in (before, after))
            wander = self.z * math.hypot(self.old.throughput, self.new.throughput)
            outcome = judge(first, second, self.allowed * DRIFT, wander=wander)
        return Change(None, "successes_rps", before, after, outcome)

    def _failures(self, rows: Sequence[Row]) -> tuple[int, int]:
        """The calls that failed, and those that were due."""
        if damaged := [row for row in rows if not (0 <= row.errors <= row.count and row.dropped >= 0)]:
            raise FarmError(
                f"A report is damaged: the counts of {shorten(damaged[0].tool, 80)} don't add up."
            )
        dropped = 0 if self.sent_only else sum(row.dropped for row in rows)
        return sum(row.errors for row in rows) + dropped, sum(row.count for row in rows) + dropped

    def _histogram(self, row: Row, side: str) -> Histogram:
        encoded = row.from_send.histogram if self.sent_only and row.from_send else row.histogram
        try:
            return Histogram.decode(encoded) if encoded else Histogram()
        except ValueError as error:
            tool = shorten(row.tool, 80)
            raise FarmError(f"The {side} report is damaged: the histogram of {tool} is {error}.") from None

    def _estimate(self, histogram: Histogram, quantile: _Quantile, noise: Noise) -> Estimate | None:
        """The interval runs between two ranks, so it assumes nothing about the distribution's shape."""
        count, share = histogram.count, quantile.share
        if count < max(_FEWEST_CALLS, 2 / (1 - share)):
            return None
        # Two intervals of z/√2 standard errors each just touch when the difference is z of its own.
        reach = self.z / math.sqrt(2) * math.sqrt(quantile.together * share * (1 - share) / count)
        low, value, high = (
            _milliseconds(histogram, at) for at in (max(0, share - reach), share, share + reach)
        )
        assert low and value
        if share > 0.5:  # One stall may be the machine's. A second one like it makes the tail count.
            low = min(low, _milliseconds(histogram, max(0.5, share - reach - noise.stall)) or low)
        return Estimate(low, value, high or _milliseconds(histogram, 1) or value, bounded=high is not None)


def _milliseconds(histogram: Histogram, share: float) -> float | None:
    """Never 0, so that it has a logarithm. None past the slowest call."""
    (micros,) = histogram.percentiles([round(100 * share, 9)])
    return None if micros is None else max(micros, 1) / 1000
