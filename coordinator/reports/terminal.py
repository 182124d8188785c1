"""Building blocks for the terminal. Every string that passes through here stays text."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from coordinator.reports.common import Exit, RunWarning, SkippedTool
from coordinator.reports.text import printable, shorten

_MOST_OF_A_KIND = 10
_STYLES = {Exit.PASSED: "bold green", Exit.FAILED: "bold red"}


def facts(*pairs: tuple[str, str]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in pairs:
        table.add_row(Text(printable(name)), Text(printable(value, keep_lines=True)))
    return table


def columns(
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    footer: Sequence[str] | None = None,
    caption: str = "",
) -> Table:
    """A name and then figures. Where it is narrow, the name folds and no figure is cut."""
    table = Table(
        box=box.SIMPLE,
        show_edge=False,
        pad_edge=False,
        padding=(0, 0, 0, 1),
        show_footer=footer is not None,
        caption=Text(caption, "dim") if caption else None,
        caption_justify="left",
    )
    for place, heading in enumerate(headings):
        below = footer[place] if footer else ""
        table.add_column(
            heading, below, justify="right" if place else "left", no_wrap=bool(place), overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(shorten(cell, 200))) for cell in row))
    return table


def notes(skipped: Sequence[SkippedTool], warnings: Sequence[RunWarning]) -> Iterator[RenderableType]:
    if skipped:
        yield Text("\nSkipped", "bold")
        for each in skipped:
            yield Text(printable(f"  {shorten(each.tool, 200)}: {each.reason}"))
    if warnings:
        yield Text("\nWarnings", "bold yellow")
        for code in dict.fromkeys(warning.code for warning in warnings):
            messages = [warning.message for warning in warnings if warning.code == code]
            if (more := len(messages) - _MOST_OF_A_KIND) > 0:
                messages[_MOST_OF_A_KIND:] = [f"And {more:,} more, which --json lists."]
            for message in messages:
                yield facts(("", f"{code}: {message}"))


def verdict(sentence: str, exit_code: int) -> Text:
    return Text("\n" + printable(sentence), _STYLES.get(Exit(exit_code), "bold yellow"))
