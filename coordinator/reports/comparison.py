"""Two reports side by side: the value, which is also the JSON, and its terminal and Markdown forms."""

from typing import Literal

from rich.console import Group, RenderableType

from coordinator.reports import summary, terminal
from coordinator.reports.common import FORMAT, Record, RunWarning, Server
from coordinator.reports.text import milliseconds, per_second, percent, shorten

__all__ = ["Change", "Comparison", "Outcome", "comparison_markdown", "comparison_view"]

Outcome = Literal["worse", "unclear", "better", "same", "too-few-samples", "not-comparable"]

_OUTCOMES: dict[Outcome, str] = {
    "worse": "WORSE",
    "unclear": "within noise",
    "better": "better",
    "same": "same",
    "too-few-samples": "too few samples",
    "not-comparable": "not comparable",
}
_NAMES = {"error_rate_pct": "errors", "successes_rps": "throughput", "capacity_rps": "capacity"}
_HEADINGS = ("tool", "figure", "old", "new", "change", "outcome")
_MOST_TOOLS_NAMED = 20


class Change(Record, frozen=True):
    tool: str | None
    """None for the server as a whole. Its error rate leaves out tools that never worked in the old run."""
    metric: str
    old: float | None
    new: float | None
    outcome: Outcome

    def describe(self) -> str:
        tool, figure, old, new, *_ = self.cells()
        return f"{'' if self.tool is None else shorten(tool, 80) + ' '}{figure} went from {old} to {new}"

    def cells(self) -> tuple[str, ...]:
        if self.old is None or self.new is None:
            change = ""
        elif self.metric.endswith("_pct"):
            change = f"{self.new - self.old:+.2f} pt"
        else:
            change = f"{self.new / self.old - 1:+,.0%}" if self.old else ""
        figure = _NAMES.get(self.metric, self.metric.removesuffix("_ms"))
        tool = "overall" if self.tool is None else self.tool
        return tool, figure, self._shown(self.old), self._shown(self.new), change, _OUTCOMES[self.outcome]

    def _shown(self, value: float | None) -> str:
        if value is None:
            return "none"
        if self.metric.endswith("_pct"):
            return percent(value)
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


def comparison_view(comparison: Comparison) -> RenderableType:
    return Group(
        terminal.facts(*_facts(comparison)),
        "",
        terminal.columns(_HEADINGS, [change.cells() for change in comparison.changes]),
        *terminal.notes((), comparison.warnings),
        terminal.verdict(comparison.verdict, comparison.exit_code),
    )


def comparison_markdown(comparison: Comparison) -> bytes:
    """Regressions come first, so that a long table never leaves one out for a healthy row."""
    changes = sorted(comparison.changes, key=lambda c: (c.outcome != "worse", c.outcome != "unclear"))
    return summary.join(
        summary.heading("compare", comparison.verdict, comparison.exit_code),
        "".join(f"- {name}: {summary.line(value)}\n" for name, value in _facts(comparison)),
        summary.section("Figures", [h.capitalize() for h in _HEADINGS], [c.cells() for c in changes]),
        *summary.notes((), comparison.warnings),
    )


def _facts(comparison: Comparison) -> list[tuple[str, str]]:
    servers = (("Old", comparison.old), ("New", comparison.new))
    facts = [(side, shorten(f"{server.name} {server.version}", 200)) for side, server in servers]
    for title, tools in (("Only in old", comparison.only_in_old), ("Only in new", comparison.only_in_new)):
        if tools:
            more = f" and {len(tools) - _MOST_TOOLS_NAMED:,} more" if tools[_MOST_TOOLS_NAMED:] else ""
            facts.append((title, ", ".join(shorten(tool, 80) for tool in tools[:_MOST_TOOLS_NAMED]) + more))
    return facts
