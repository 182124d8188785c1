"""Mistakes in a scenario or its feeds, each with its place."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from coordinator.reports.text import printable, shorten
from coordinator.target.selection import suggest
from farm.errors import FarmError

_MOST_SHOWN = 20


@dataclass(frozen=True, slots=True, order=True)
class Place:
    file: str
    line: int
    column: int

    @classmethod
    def after(cls, file: Path, text: str) -> "Place":
        return cls(str(file), text.count("\n") + 1, len(text) - text.rfind("\n"))

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class ScenarioError(FarmError):
    def __init__(self, *mistakes: tuple[Place, str]) -> None:
        self.mistakes = mistakes
        lines = [f"{place}: {printable(shorten(text, 600))}" for place, text in mistakes[:_MOST_SHOWN]]
        if len(mistakes) > 1:
            shown = f", of which these are the first {_MOST_SHOWN}" if len(mistakes) > _MOST_SHOWN else ""
            lines.insert(0, f"The scenario has {len(mistakes):,} mistakes{shown}:")
        super().__init__("\n".join(lines))


class Mistakes:
    """Collects them, so that one run shows all that can be seen."""

    def __init__(self) -> None:
        self._found: set[tuple[Place, str]] = set()

    def add(self, place: Place, message: str) -> None:
        self._found.add((place, message))

    def include(self, error: ScenarioError) -> None:
        self._found.update(error.mistakes)

    def raise_any(self) -> None:
        if self._found:
            raise ScenarioError(*sorted(self._found))


def nearest(name: str, known: Iterable[str]) -> str:
    options = list(known)
    return suggest(name[:200], options) if options else "There are none."


def quote(text: str) -> str:
    return repr(shorten(text, 80))
