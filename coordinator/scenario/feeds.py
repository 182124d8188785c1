"""CSV feeds, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from coordinator.reports.files import read_text
from coordinator.scenario.mistakes import Place, ScenarioError, nearest, quote

MAX_BYTES = 16 << 20
MAX_RECORDS = 200_000
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20
_TOTALS = re.compile(r"(grand |sub)?totals?:?", re.I)


@dataclass(frozen=True, slots=True)
class Column:
    """Its cells, with the line of each."""

    file: str
    number: int
    lines: list[int]
    cells: list[str]
    decimal_comma: bool
    """Spreadsheets part cells with semicolons where 1.234 is over a thousand."""

    def place(self, record: int) -> Place:
        return Place(self.file, self.lines[record], self.number + 1)


class Feed:
    """A file whose header has been found: the row with the most titles that are `expected`."""

    def __init__(self, path: Path, what: str, expected: Callable[[str], bool]) -> None:
        self._path, self._what = path, what
        self._text = read_text(path, what, MAX_BYTES)
        candidates = [
            (delimiter, line, row)
            for delimiter in _DELIMITERS
            for line, row in islice(
                _rows(path, self._text[: 1 << 16], delimiter, strict=False), _HEADER_WITHIN
            )
        ]
        if not candidates:
            raise ScenarioError((Place.after(path, ""), f"the {what} is empty."))

        def merit(candidate: tuple[str, int, list[str]]) -> tuple[int, int]:
            row = candidate[2]
            return sum(map(expected, set(row))), sum(map(bool, row))

        self._delimiter, self._header_line, self.header = max(candidates, key=merit)

    def place(self, column: int) -> Place:
        return Place(str(self._path), self._header_line, column + 1)

    def numbers_of(self, name: str) -> list[int]:
        exact = [number for number, title in enumerate(self.header) if title == name]
        return exact or [number for number, title in enumerate(self.header) if fold(title) == fold(name)]

    def read(self, numbers: Iterable[int]) -> dict[int, Column]:
        file, header, delimiter = str(self._path), self.header, self._delimiter
        lines: list[int] = []
        columns = {number: Column(file, number, lines, [], delimiter == ";") for number in numbers}
        width = max(number for number, name in enumerate(header) if name) + 1
        for line, row in _rows(self._path, self._text, delimiter, after=self._header_line):
            if row == header:
                continue  # Files that were joined repeat it.
            if len(row) < width or any(row[len(header) :]):
                problem = f"the header has {width} cells, and this row has {len(row)}."
                fix = (
                    f"Put quotes around a cell that holds {delimiter!r}."
                    if len(row) > width
                    else "Fill or delete it."
                )
                raise ScenarioError((Place(file, line, 1), f"{problem} {fix}"))
            if len(lines) == MAX_RECORDS:
                raise ScenarioError(
                    (Place(file, line, 1), f"this is over the limit of {MAX_RECORDS:,} rows.")
                )
            lines.append(line)
            label = next(filter(None, row))
            for column in columns.values():
                column.cells.append(row[column.number])
        if not lines:
            raise ScenarioError((self.place(0), f"the {self._what} has no rows below its header."))
        if _TOTALS.fullmatch(label):
            problem = f"{quote(label)} looks like a row of totals. Delete it, or if it is data, move it up."
            raise ScenarioError((Place(file, lines[-1], 1), problem))
        return columns


def read_feed(path: Path, wanted: Mapping[str, Place], *, secret: bool = False) -> dict[str, Column]:
    """Reads the columns that the scenario uses, each given with the place of a use."""
    folded = set(map(fold, wanted))
    feed = Feed(path, "feed", lambda title: fold(title) in folded)
    numbers = {name: feed.numbers_of(name) for name in wanted}

    def hint(name: str) -> str:
        """What was taken for the header may be a row of tokens."""
        return "Check its first row." if secret else nearest(name, filter(None, feed.header))

    if problems := [
        (wanted[name], f"{path} has {len(found)} columns named {quote(name)}.")
        if found
        else (wanted[name], f"{path} has no column {quote(name)}. {hint(name)}")
        for name, found in numbers.items()
        if len(found) != 1
    ]:
        raise ScenarioError(*problems)
    columns = feed.read(found[0] for found in numbers.values())
    return {name: columns[found[0]] for name, found in numbers.items()}


def _rows(
    path: Path, text: str, delimiter: str, *, after: int = 0, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Those below line `after` that are not empty, each with its first line."""
    lines = islice(io.StringIO(text, newline=None), max(0, after - 1), None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    first = line = max(1, after)
    try:
        for row in reader:
            if line > after and any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        problem = f"this row is not CSV: {error}. Check its quotes."
        raise ScenarioError((Place(str(path), line, 1), problem)) from None


def fold(title: str) -> str:
    return re.sub(r"[\s_-]+", "", title).casefold()
