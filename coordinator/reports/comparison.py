"""Two reports side by side: the value, which is also the JSON, and its terminal and Markdown forms."""

from collections.abc import Sequence
from typing import Literal

from rich.console import Group, RenderableType

from coordinator.reports import summary, terminal
from coordinator.reports.common import FORMAT, Record, RunWarning, Server
from coordinator.reports.reach import names_of
from coordinator.reports.text import milliseconds, per_second, percent, shorten

Outcome = Literal["worse", "unclear", "better", "same", "too-few-samples", "not-comparable"]

_OUTCOMES: dict[Outcome, str] = {
    "worse": "WORSE",
    "unclear": "within noise",
    "better": "better",
    "same": "same",
    "too-few-samples": "too few samples",
    "not-comparable": "not comparable",
}
LISTED, SERVED, TYPICAL = "listed", "served_s", "typical_ms"
_NAMES = {
    "error_rate_pct": "errors",
    "successes_rps": "throughput",
    "capacity_rps": "capacity",
    "capacity_users": "capacity in users",
    SERVED: "in service",
}
_HEADINGS = ("tool", "figure", "old", "new", "change", "at worst", "outcome")
_MOST_LINES = 200


class Change(Record, frozen=True):
    tool: str | None
    """None for the server as a whole. Its error rate leaves out tools that never worked in the old run."""
    metric: str
    old: float | None
    new: float | None
    outcome: Outcome
    worst_case: float | None = None
    """The worst value of `new` that the noise leaves possible."""

    @property
    def figure(self) -> str:
        return _NAMES.get(self.metric, self.metric.removesuffix("_ms"))

    @property
    def doubt(self) -> float:
        """How much worse than `old` the worst case is, in percent, or in points for a percentage."""
        if self.old is None or self.worst_case is None:
            return 0
        if self.metric.endswith("_pct"):
            return self.worst_case - self.old
        better, worse = (
            (self.old, self.worst_case) if self.metric.endswith("_ms") else (self.worst_case, self.old)
        )
        return 100 * (worse / better - 1) if better else 0

    def change_to(self, value: float | None) -> str:
        if self.old is None or value is None:
            return ""
        if self.metric.endswith("_pct"):
            return f"{value - self.old:+.2f} pt"
        return f"{value / self.old - 1:+,.0%}" if self.old else ""

    def describe(self) -> str:
        if self.metric == SERVED:
            return "the server stopped serving" + (f" after {self._shown(self.new)}" if self.new else "")
        whose = "overall" if self.tool is None else shorten(self.tool, 80)
        if self.metric == LISTED:
            return f"{whose} is no longer listed"
        whose = "" if self.metric.endswith("_rps") else f"{whose} "
        return f"{whose}{self.figure} went from {self._shown(self.old)} to {self._shown(self.new)}"

    def cells(self) -> tuple[str, ...]:
        values = map(self._shown, (self.old, self.new))
        changes = map(self.change_to, (self.new, self.worst_case))
        return (
            "overall" if self.tool is None else self.tool,
            self.figure,
            *values,
            *changes,
            _OUTCOMES[self.outcome],
        )

    def _shown(self, value: float | None) -> str:
        if value is None:
            return "none"
        if self.metric.endswith("_pct"):
            return percent(value)
        if self.metric == LISTED:
            return "yes" if value else "no"
        if self.metric == "capacity_users":
            return f"{value:,.0f}"
        if self.metric == SERVED:
            return f"{value:,.1f} s"
        return f"{milliseconds(value)} ms" if self.metric.endswith("_ms") else f"{per_second(value)}/s"


class Comparison(Record, frozen=True, kw_only=True):
    format: int = FORMAT
    kind: str = "compare"
    exit_code: int
    verdict: str
    compared: str
    """`storm` or `capacity`."""
    tolerance_pct: float
    old: Server
    new: Server
    changes: list[Change]
    only_in_old: list[str]
    only_in_new: list[str]
    warnings: list[RunWarning]
    pairs: int | None = None
    """Of slices, where both servers were loaded in one run."""


def changes_view(changes: Sequence[Change], caption: str = "") -> RenderableType:
    if len(changes) > _MOST_LINES:
        caption = f"The worst {_MOST_LINES} of {len(changes):,} figures; --json lists all"
        changes = _worst_first(changes)[:_MOST_LINES]
    return terminal.columns(_HEADINGS, [change.cells() for change in changes], caption=caption)


def changes_table(changes: Sequence[Change]) -> tuple[list[str], list[tuple[str, ...]]]:
    """Its headings and its rows."""
    return [heading.capitalize() for heading in _HEADINGS], [
        change.cells() for change in _worst_first(changes)
    ]


def comparison_view(comparison: Comparison) -> RenderableType:
    return Group(
        terminal.facts(*_facts(comparison)),
        "",
        changes_view(comparison.changes),
        *terminal.notes((), comparison.warnings),
        terminal.verdict(comparison.verdict, comparison.exit_code),
    )


def comparison_markdown(comparison: Comparison) -> bytes:
    return summary.join(
        summary.heading("compare", comparison.verdict, comparison.exit_code),
        "".join(f"- {name}: {summary.line(value)}\n" for name, value in _facts(comparison)),
        summary.section("Figures", *changes_table(comparison.changes)),
        *summary.notes((), comparison.warnings),
    )


def _worst_first(changes: Sequence[Change]) -> list[Change]:
    """So that a long table never leaves out a regression for a healthy row."""
    return sorted(changes, key=lambda c: (c.outcome != "worse", c.tool is not None, c.outcome != "unclear"))


def _facts(comparison: Comparison) -> list[tuple[str, str]]:
    servers = (("Old", comparison.old), ("New", comparison.new))
    facts = [(side, shorten(f"{server.name} {server.version}", 200)) for side, server in servers]
    lone = (("Only in old", comparison.only_in_old), ("Only in new", comparison.only_in_new))
    return facts + [(title, names_of(tools)) for title, tools in lone if tools]
