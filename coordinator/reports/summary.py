"""The parts of a Markdown summary for a CI job. Each is bounded, since CI systems refuse a large one."""

from collections.abc import Sequence

from coordinator.reports import markdown
from coordinator.reports.common import Exit, RunWarning, SkippedTool
from coordinator.reports.text import printable, shorten

_MOST_ROWS = 40
_MOST_SECTION_BYTES = 10_000
_MOST_CHARACTERS = 400
_MARKS = {Exit.PASSED: "✅", Exit.FAILED: "❌"}


def heading(command: str, verdict: str, exit_code: int) -> str:
    return f"## {_MARKS.get(Exit(exit_code), '⚠️')} gauntlet-farm {command}\n\n**{line(verdict)}**\n"


def line(text: str) -> str:
    return markdown.escape(_clip(text).strip())


def section(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """As many of the first rows as fit, or nothing where there are none."""
    shown = [list(map(_clip, row)) for row in rows[:_MOST_ROWS]]
    while len((table := markdown.table(headings, shown)).encode()) > _MOST_SECTION_BYTES:
        shown.pop()
    more = f"\nAnd {len(rows) - len(shown):,} more, which `--json` lists.\n" if len(rows) > len(shown) else ""
    return f"### {title}\n\n{table}{more}" if rows else ""


def notes(skipped: Sequence[SkippedTool], warnings: Sequence[RunWarning]) -> list[str]:
    return [
        section("Warnings", ("Code", "Message"), [(each.code, each.message) for each in warnings]),
        section("Skipped tools", ("Tool", "Reason"), [(each.tool, each.reason) for each in skipped]),
    ]


def join(*parts: str) -> bytes:
    return "\n".join(filter(None, parts)).encode()


def _clip(text: str) -> str:
    return shorten(printable(shorten(text, _MOST_CHARACTERS)), _MOST_CHARACTERS)
