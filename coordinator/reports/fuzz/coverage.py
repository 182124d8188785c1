"""How much of the server's own code ran, for every format."""

import os
from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType
from rich.text import Text

from coordinator.reports import summary
from coordinator.reports.common import Record
from coordinator.reports.tables import Table
from coordinator.reports.terminal import facts
from coordinator.reports.text import plural, printable, shorten
from workers.fuzz.contract import CodeMap

_MOST_FUNCTIONS = 20
_FILES_SHOWN, _FUNCTIONS_SHOWN = 8, 5


class FileCoverage(Record, frozen=True):
    file: str
    lines: int
    covered: int
    pct: float
    covered_lines: list[int]
    missed_lines: list[int]


class MissedFunction(Record, frozen=True):
    function: str
    file: str
    line: int
    lines: int


class Coverage(Record, frozen=True):
    lines: int
    covered: int
    pct: float
    files: list[FileCoverage]
    """Those with the most lines left come first."""
    never_run: list[MissedFunction]
    """The largest first."""
    corpus: int
    """How many inputs reached new code."""

    @property
    def title(self) -> str:
        return f"Coverage: {self.pct:g}% of the server's own code ({self.covered:,} of {plural(self.lines, 'line')})"

    @property
    def file_table(self) -> Table:
        rows = [(self._short(f.file), f"{f.pct:g}%", f"{f.covered:,} of {f.lines:,}") for f in self.files]
        return Table(("File", "Covered", "Lines"), rows)

    @property
    def function_table(self) -> Table:
        rows = [
            (f.function, f"{self._short(f.file)}:{f.line}", plural(f.lines, "line")) for f in self.never_run
        ]
        return Table(("Function", "Where", "Size"), rows)

    def _short(self, file: str) -> str:
        return os.path.relpath(
            file, os.path.commonpath([Path(each.file).absolute().parent for each in self.files])
        )


def shown_path(path: str) -> str:
    """Relative, for a file under the current directory."""
    relative = os.path.relpath(path) if os.path.isabs(path) else path
    return path if relative.startswith("..") else relative


def coverage_of(code: CodeMap, corpus: int) -> Coverage:
    files = []
    for name, outline in code.outlines.items():
        if outline.lines:
            ran, total = code.covered(name), len(outline.lines)
            missed = sorted(outline.lines - ran)
            files.append(
                FileCoverage(
                    shown_path(outline.path), total, len(ran), _pct(len(ran), total), sorted(ran), missed
                )
            )
    functions = [MissedFunction(f.name, shown_path(o.path), f.line, size) for o, f, size in code.never_run()]
    lines, covered = sum(each.lines for each in files), sum(each.covered for each in files)
    return Coverage(
        lines,
        covered,
        _pct(covered, lines),
        sorted(files, key=lambda each: (each.covered - each.lines, each.file)),
        sorted(functions, key=lambda each: (-each.lines, each.file, each.line))[:_MOST_FUNCTIONS],
        corpus,
    )


def _pct(covered: int, lines: int) -> float:
    """Rounded down, so that 100 means all."""
    return 1000 * covered // lines / 10 if lines else 0.0


def coverage_view(coverage: Coverage | None) -> Iterator[RenderableType]:
    if coverage is None:
        return
    yield Text(f"\n{coverage.title}", "bold")
    files, functions = coverage.file_table.rows, coverage.function_table.rows[:_FUNCTIONS_SHOWN]
    yield facts(*((f"  {pct:>5}", f"{_fit(file)} ({lines})") for file, pct, lines in files[:_FILES_SHOWN]))
    if (more := len(files) - _FILES_SHOWN) > 0:
        yield Text(f"  And {plural(more, 'more file')}, which --json and --html list.")
    if functions:
        yield Text("The largest functions that never ran:")
        yield facts(*((f"  {size}", _fit(f"{name} at {where}")) for name, where, size in functions))


def _fit(text: str) -> str:
    return printable(shorten(text, 200))


def coverage_markdown(coverage: Coverage | None) -> str:
    if coverage is None:
        return ""
    tables = {
        coverage.title: coverage.file_table,
        "The largest functions that never ran": coverage.function_table,
    }
    return "\n".join(summary.section(title, table.headings, table.rows) for title, table in tables.items())


def lcov(coverage: Coverage | None) -> bytes:
    """A line's count is 1 if it ran, however often."""
    records = []
    for each in sorted(coverage.files if coverage else [], key=lambda each: each.file):
        counts = sorted(
            [(line, 1) for line in each.covered_lines] + [(line, 0) for line in each.missed_lines]
        )
        records += ["TN:", f"SF:{printable(each.file)}", *(f"DA:{line},{count}" for line, count in counts)]
        records += [f"LF:{each.lines}", f"LH:{each.covered}", "end_of_record"]
    return "".join(f"{line}\n" for line in records).encode()
