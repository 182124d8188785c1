"""The table under the progress line: the worst and the busiest tools of the latest second."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from coordinator.reports.text import milliseconds, percent, printable, shorten
from coordinator.run.events import DeltaMerged
from workers.storm.delta import HANDSHAKE_ROW, Tally

_MOST_TOOLS = 8
_NAME_WIDTH = 28
_HEADINGS = ("calls/s", "errors", "p50 ms", "p99 ms")


class LiveTable:
    def __init__(self) -> None:
        self._names: Sequence[str] = ()
        self._recent: defaultdict[int, Tally] = defaultdict(Tally)

    def add(self, event: DeltaMerged) -> None:
        self._names = event.rows
        for row, tally in event.delta.rows.items():
            if row != HANDSHAKE_ROW:
                self._recent[row].add(tally)

    def take_lines(self, secs: int) -> list[str]:
        """For the `secs` since it was last asked."""
        recent, self._recent = self._recent, defaultdict(Tally)
        if not recent:
            return []
        worst = sorted(
            recent, key=lambda row: (_failed_pct(recent[row]), recent[row].latency.max or 0), reverse=True
        )
        busiest = Counter({row: tally.count for row, tally in recent.items()}).most_common()
        shown = sorted(
            list(dict.fromkeys([*worst[: (_MOST_TOOLS + 1) // 2], *(row for row, _ in busiest)]))[
                :_MOST_TOOLS
            ]
        )
        cells = [("tool", _HEADINGS, ""), *(self._cells(row, recent[row], secs) for row in shown)]
        width = max(len(name) for name, _, _ in cells)
        lines = [
            f"  {name:{width}}{''.join(f'{figure:>10}' for figure in figures)}  {kind}".rstrip()
            for name, figures, kind in cells
        ]
        return lines + ([f"  and {len(recent) - _MOST_TOOLS:,} more"] if len(recent) > _MOST_TOOLS else [])

    def _cells(self, row: int, tally: Tally, secs: int) -> tuple[str, Sequence[str], str]:
        latencies = (milliseconds(micros and micros / 1000) for micros in tally.latency.percentiles([50, 99]))
        figures = (f"{tally.count / secs:,.0f}", percent(_failed_pct(tally)), *latencies)
        commonest = (tally.errors + tally.dropped).most_common(1)
        name = shorten(printable(shorten(self._names[row], _NAME_WIDTH)), _NAME_WIDTH)
        return name, figures, commonest[0][0] if commonest else ""


def _failed_pct(tally: Tally) -> float:
    dropped = tally.dropped.total()
    return 100 * (tally.errors.total() + dropped) / (tally.count + dropped or 1)
