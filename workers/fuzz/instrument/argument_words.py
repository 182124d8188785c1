"""The constants that the server's code compares each argument with, as far as its names show."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from workers.fuzz.instrument.coverage import CodeMap
from workers.fuzz.instrument.messages import CodePoint, Constant, Outline

_MAX_WORDS = 16
_MAX_MENTIONS = 60
_CASES_WITHIN, _TABLE_WITHIN = 120, 25
_FAR = 10**6


class ArgumentWords:
    def __init__(self, code: CodeMap) -> None:
        self._code = code
        self._indexed: set[str] = set()
        self._mentions: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)

    def near(self, points: Iterable[CodePoint], names: Iterable[str]) -> dict[str, tuple[Constant, ...]]:
        """By name, those that may lead to code which has not run, from the lines nearest to these first."""
        for file in self._code.outlines.keys() - self._indexed:
            self._index(self._code.outlines[file])
        reached = defaultdict(set)
        for file, line, _ in points:
            reached[file].add(line)

        def distance(mention: tuple[str, int]) -> tuple[int, str, int]:
            file, line = mention
            return min((abs(line - each) for each in reached.get(file, ())), default=_FAR), file, line

        found = {}
        for name in names:
            nearest = sorted(self._mentions.get(_key(name), ()), key=distance)[:_MAX_MENTIONS]
            words = (word for file, line in nearest for word in self._words_for(file, line))
            if kept := [word for word in dict.fromkeys(words) if _key(str(word)) != _key(name)]:
                found[name] = tuple(kept[:_MAX_WORDS])
        return found

    def _index(self, outline: Outline) -> None:
        self._indexed.add(outline.name)
        for line in outline.names.keys() | outline.constants.keys():
            said = (*outline.names.get(line, ()), *outline.constants.get(line, ()))
            for key in {_key(each) for each in said if isinstance(each, str)}:
                self._mentions[key].append((outline.name, line))

    def _words_for(self, file: str, line: int) -> Iterator[Constant]:
        code, outline = self._code, self._code.outlines[file]
        if _is_a_case(outline, line + 1):
            for later in range(line + 1, line + _CASES_WITHIN):
                if _is_a_case(outline, later) and code.borders_unreached([CodePoint(file, later, 0)]):
                    yield from code.words_on(file, later)
        elif code.borders_unreached([CodePoint(file, line, 0)]):
            yield from code.words_on(file, line)
            # A table of the allowed values usually stands just above its use.
            if line not in outline.constants:
                above = (line - step for step in range(1, _TABLE_WITHIN))
                tables = (each for each in above if len(outline.constants.get(each, ())) > 2)
                yield from code.words_on(file, next(tables, 0))


def _is_a_case(outline: Outline, line: int) -> bool:
    """Of a `switch` or a `match`."""
    return line in outline.constants and outline.names.get(line, ("case",)) == ("case",)


def _key(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()
