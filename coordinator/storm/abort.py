"""Stopping a load that harms the server, for --abort-on-error-rate."""

from coordinator.reports.storm.report import Gate
from coordinator.storm.merge import Merge

_FEWEST_CALLS_JUDGED = 20


class AbortGuard:
    def __init__(self, abort_pct: float | None) -> None:
        self.aborted: Gate | None = None
        """The gate that stopped the load, if one did."""
        self._abort_pct = abort_pct
        self._seen = self._recent_count = self._recent_errors = 0

    def should_stop(self, merge: Merge) -> bool:
        if not merge.finished:
            for point in merge.timeline[self._seen :]:
                self._judge(point.count, point.errors)
        self._seen = len(merge.timeline)
        return self.aborted is not None

    def _judge(self, count: int, errors: int) -> None:
        """Looks at the latest second, or as many as make enough calls: a long good start must not hide a collapse."""
        self._recent_count += count
        self._recent_errors += errors
        if self._recent_count >= _FEWEST_CALLS_JUDGED:
            rate = 100 * self._recent_errors / self._recent_count
            if self._abort_pct is not None and rate and rate >= self._abort_pct and not self.aborted:
                self.aborted = Gate(
                    "abort_on_error_rate", None, self._abort_pct, rate, False, "it stopped the run"
                )
            self._recent_count = self._recent_errors = 0
