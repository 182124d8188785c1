"""The server's own code, and how much of it has run."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import filterfalse

from farm.meaning.error_words import is_an_error_message
from farm.schema.splices import EMPTY_JSON
from workers.fuzz.instrument.messages import CodePoint, Constant, Function, Outline

_MAX_WORDS = 48
_NEARBY_LINES = 25
_BORDER_LINES = 4
_READERS_OF_JSON = frozenset(
    {"loads", "parse", "safe_load", "model_validate_json", "validate_json", "from_json"}
)
_is_an_error_message = lru_cache(maxsize=1 << 16)(is_an_error_message)


class CodeMap:
    def __init__(self) -> None:
        self.outlines: dict[str, Outline] = {}
        self._points: set[CodePoint] = set()
        self._unreached: dict[str, set[int]] = {}
        self._definitions: dict[str, tuple[Constant, ...]] = {}

    def describe(self, outlines: Iterable[Outline]) -> None:
        for outline in (each for each in outlines if each.name not in self.outlines):
            self.outlines[outline.name], self._unreached[outline.name] = outline, set(outline.lines)
            self._definitions = outline.definitions | self._definitions
            self.add([point for point in self._points if point.file == outline.name])

    def add(self, points: Iterable[CodePoint]) -> None:
        for point in points:
            self._points.add(point)
            if not point.branch and (outline := self.outlines.get(point.file)):
                self._unreached[point.file].discard(outline.continued.get(point.line, point.line))

    def covered(self, file: str) -> frozenset[int]:
        return self.outlines[file].lines - self._unreached[file]

    def never_run(self) -> Iterator[tuple[Outline, Function, int]]:
        """Each function with its number of lines. One inside another that never ran is left out."""
        for outline in self.outlines.values():
            lines, listed_to = sorted(outline.lines), 0
            for function in sorted(outline.functions, key=lambda each: (each.line, -each.last)):
                first = max(function.first, function.line + 1)
                body = lines[bisect_left(lines, first) : bisect_right(lines, function.last)]
                if body and self._unreached[outline.name].issuperset(body) and function.last > listed_to:
                    listed_to = function.last
                    yield outline, function, len(body)

    def borders_unreached(self, points: Iterable[CodePoint]) -> bool:
        """Whether a line just after one of these has yet to run."""
        return any(
            line + step in self._unreached.get(file, ())
            for file, line, _ in points
            for step in range(1, _BORDER_LINES)
        )

    def unreached_after(self, points: Iterable[CodePoint]) -> set[tuple[str, int]]:
        lines = {(file, line) for file, line, _ in points}
        return self.unreached_among(
            {(file, line + step) for file, line in lines for step in range(_NEARBY_LINES)}
        )

    def unreached_among(self, lines: Iterable[tuple[str, int]]) -> set[tuple[str, int]]:
        return {(file, line) for file, line in lines if line in self._unreached.get(file, ())}

    def words_near(self, points: Iterable[CodePoint]) -> tuple[Constant, ...]:
        """The constants on these lines, first where a condition has yet to be met, then on the lines just after."""
        lines = sorted(
            {
                (file, self.outlines[file].continued.get(line, line))
                for file, line, _ in points
                if file in self.outlines
            }
        )
        frontier = [
            (file, line) for file, line in lines if self.borders_unreached([CodePoint(file, line, 0)])
        ]
        words = dict.fromkeys(word for file, line in frontier for word in self.words_on(file, line))
        for distance in range(_NEARBY_LINES):
            for file, line in lines:
                words.update(dict.fromkeys(self.words_on(file, line + distance)))
            if len(words) >= _MAX_WORDS:
                break
        return tuple(words)[:_MAX_WORDS]

    def dictionary(self) -> tuple[Constant, ...]:
        """The constants of all the lines that have run."""
        lines = ((file, line) for file in sorted(self.outlines) for line in sorted(self.covered(file)))
        found = (word for file, line in lines for word in self.words_on(file, line))
        return tuple(dict.fromkeys(found))

    def words_on(self, file: str, line: int) -> Iterator[Constant]:
        outline = self.outlines[file]
        words = list(outline.constants.get(line, ()))
        for name in outline.names.get(line, ()):
            words += outline.definitions.get(name) or self._definitions.get(name, ())
            words += EMPTY_JSON if name in _READERS_OF_JSON else ()
        return filterfalse(_is_an_error_message, words)
