"""Finds the line under the current directory that a finding belongs to: its own, or its tool's definition."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from urllib.parse import quote

from coordinator.reports.fuzz.report import Finding
from farm.errors import FarmError
from farm.meaning.words import word_set

_SOURCES = word_set(".py .js .mjs .cjs .ts .mts .tsx .go .rs .java .kt .cs .rb .php .swift")
_NOT_OURS = {"node_modules", "venv", "site-packages", "vendor", "target", "dist", "build", "__pycache__"}
_TESTS = re.compile(r"(?:^|[/_.])(?:tests?|spec|examples?)[/_.]", re.I)
_MAX_FILES = 20_000
_MAX_FILE_BYTES = 1 << 20
# From the surest sign of a definition to a mere mention. NAME is the tool's.
_SIGNS = (
    r"(?:@|#\[)[\w.]*[tT]ool\b.*\n\s*(?:pub )?(?:async )?(?:def|fn) NAME\b",
    r"""(?:[tT]ool\s*[(\[]\s*|\b[nN]ame["']?\s*[:=]\s*)["'`]NAME["'`]""",
    r"\b(?:def|fn|func|function)\s+NAME\b",
    r"""^\s*["'`]?NAME["'`]?\s*(?::\s*[{(]|,\s*$)""",
    r"""["'`]NAME["'`]""",
)


@dataclass(frozen=True, slots=True)
class Location:
    path: str
    """Relative to the current directory if it is under that, with forward slashes."""
    line: int = 1
    width: int = 1

    @property
    def uri(self) -> str:
        return "file://" * os.path.isabs(self.path) + quote(self.path, errors="surrogateescape")


def default_location(given: Path | None) -> Location:
    if given is None:
        return Location("README.md")
    path = Path(os.path.relpath(given))
    if not given.is_file() or path.parts[0] == "..":
        raise FarmError(f"--sarif-location: {given} is not a file under the current directory.")
    return Location(path.as_posix())


def location_of(finding: Finding, by_tool: Mapping[str | None, Location], instrumented: bool) -> Location:
    """Code scanning shows only the repository's files, so a line of an installed copy is looked for among them."""
    otherwise = by_tool.get(finding.tool, by_tool[None])
    if finding.location is None or not (
        text := _line_of(path := Path(finding.location.file), finding.location.line)
    ):
        return otherwise
    line = finding.location.line
    if path.is_absolute() or not _NOT_OURS.isdisjoint(path.parts):
        namesakes = (each for each in islice(_source_files(), _MAX_FILES) if each.name == path.name)
        original = next((each for each in namesakes if _line_of(each, line) == text), None)
        if original is None and (not instrumented or (finding.tool and finding.tool in by_tool)):
            return otherwise
        path = original or path
    return Location(path.as_posix(), line, len(text))


def _line_of(path: Path, number: int) -> str:
    with contextlib.suppress(OSError, ValueError, IndexError):
        if path.is_file() and path.stat().st_size <= _MAX_FILE_BYTES:
            return path.read_text(errors="replace").split("\n")[number - 1]
    return ""


def locate(tools: Set[str]) -> dict[str, Location]:
    best: dict[str, tuple[tuple[bool, int], Location]] = {}
    for path in islice(_source_files(), _MAX_FILES if tools else 0):
        with contextlib.suppress(OSError):
            text = path.read_text(errors="replace") if path.stat().st_size <= _MAX_FILE_BYTES else ""
            for tool in (tool for tool in tools if tool in text):
                if found := _definition(tool, text):
                    sign, offset = found
                    rank, number = (bool(_TESTS.search(path.as_posix())), sign), text.count("\n", 0, offset)
                    if tool not in best or rank < best[tool][0]:
                        width = max(1, len(text.split("\n")[number]))
                        best[tool] = rank, Location(path.as_posix(), number + 1, width)
    return {tool: location for tool, (_, location) in best.items()}


def _definition(tool: str, text: str) -> tuple[int, int] | None:
    for sign, pattern in enumerate(_SIGNS):
        if match := re.search(pattern.replace("NAME", f"({re.escape(tool)})"), text, re.M):
            return sign, match.start(1)
    return None


def _source_files() -> Iterator[Path]:
    for folder, folders, names in os.walk("."):
        folders[:] = sorted(name for name in folders if name not in _NOT_OURS and not name.startswith("."))
        paths = (Path(folder, name) for name in sorted(names))
        yield from (path for path in paths if path.suffix in _SOURCES and path.is_file())
