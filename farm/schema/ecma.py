"""Parses an ECMA-262 pattern into a tree, and writes the tree in the `regex` module's syntax.

Spellings that Python and Rust servers publish, and whose meaning is plain, are read too:
`(?P<name>...)`, a leading `(?i)`, `\\A`, `\\Z` and `\\z`.
"""

import re
from dataclasses import dataclass
from typing import TypeAlias

MAX_LENGTH = 10_000
MAX_GROUP_DEPTH = 40

_WORD = "A-Za-z0-9_"
_SETS = {
    "d": "0-9",
    "w": _WORD,
    "s": r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff",
}
_ANCHORS = {"b": r"(?a:\b)", "B": r"(?a:\B)", "A": r"\A", "Z": r"\Z", "z": r"\Z"}
_CONTROLS = {"t": "\t", "n": "\n", "v": "\v", "f": "\f", "r": "\r", "0": "\0", "b": "\b"}
_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


@dataclass(frozen=True, slots=True)
class Text:
    char: str


@dataclass(frozen=True, slots=True)
class CharSet:
    source: str
    named: str = ""  # Characters written in the set, which are likely members.


@dataclass(frozen=True, slots=True)
class Anchor:
    source: str


@dataclass(frozen=True, slots=True)
class Group:
    opening: str
    branches: tuple[tuple["Term", ...], ...]
    number: int = 0


@dataclass(frozen=True, slots=True)
class Repeat:
    term: "Term"
    least: int
    most: int | None
    lazy: bool


@dataclass(frozen=True, slots=True)
class Backreference:
    number: int


Term: TypeAlias = Text | CharSet | Anchor | Group | Repeat | Backreference


def parse(pattern: str) -> Group:
    """Raises ValueError for a pattern that is malformed, or whose meaning is in doubt."""
    if len(pattern) > MAX_LENGTH:
        raise ValueError(f"over {MAX_LENGTH:,} characters long")
    parser = _Parser(pattern)
    tree = parser.group("(?i:" if parser.take(r"\(\?i\)") else "(?:", 0, 0)
    if parser.position < len(pattern):
        raise ValueError("unbalanced parenthesis")
    return tree


def translate(term: Term) -> str:
    match term:
        case Text(char):
            return _escaped(char)
        case CharSet(source) | Anchor(source):
            return source
        case Group(opening, branches):
            return opening + "|".join("".join(map(translate, branch)) for branch in branches) + ")"
        case Repeat(inner, least, most, lazy):
            return f"{translate(inner)}{{{least},{'' if most is None else most}}}{'?' * lazy}"
        case Backreference(number):
            return rf"(?({number})\g<{number}>)"  # In ECMA-262, a group that took no part matches "".


def unrolled_size(term: Term) -> int:
    """How many terms the compiled pattern holds, since `regex` writes out required repeats."""
    match term:
        case Group(_, branches):
            return 1 + sum(unrolled_size(inner) for branch in branches for inner in branch)
        case Repeat(inner, least):
            return unrolled_size(inner) * (least + 1)
    return 1


def _escaped(char: str) -> str:
    return char if char.isascii() and char.isalnum() else f"\\U{ord(char):08x}"


class _Parser:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self.position = 0
        self._groups = 0
        self._names: dict[str, int] = {}

    def take(self, expected: str) -> re.Match[str] | None:
        found = re.compile(expected, re.DOTALL | re.ASCII).match(self._pattern, self.position)
        if found:
            self.position = found.end()
        return found

    def group(self, opening: str, number: int, depth: int) -> Group:
        if depth > MAX_GROUP_DEPTH:
            raise ValueError("groups are nested too deeply")
        branches: list[list[Term]] = [[]]
        while self._pattern[self.position : self.position + 1] not in ("", ")"):
            if self.take(r"\|"):
                branches.append([])
            else:
                branches[-1].append(self._repeated(self._term(depth)))
        return Group(opening, tuple(map(tuple, branches)), number)

    def _repeated(self, term: Term) -> Term:
        found = self.take(r"(?:([*+?])|\{(\d+)(,?)(\d*)\})(\??)")
        if not found:
            return term
        sign, low, comma, high, lazy = found.groups()
        least, most = _REPEATS[sign] if sign else (int(low), int(high) if high else None)
        if not sign and not comma:
            most = least
        if most is not None and most < least:
            raise ValueError("a repeat's bounds are out of order")
        return Repeat(term, least, most, bool(lazy))

    def _term(self, depth: int) -> Term:
        if found := self.take(r"\((?:\?(?::|<?[=!]|i:)|\?P?<([^>]+)>|(?!\?))"):
            opening, number = found[0], 0
            if opening == "(" or found[1]:
                self._groups += 1
                opening, number = "(", self._groups
                self._names[found[1]] = number
            group = self.group(opening, number, depth + 1)
            if not self.take(r"\)"):
                raise ValueError("unbalanced parenthesis")
            return group
        if self.take(r"[(*+?]|\{,\d+\}"):
            raise ValueError(f"unexpected syntax at position {self.position}")
        if found := self.take(r"\[(\^?)"):
            return self._set(found[1])
        if found := self.take(r"\^|\$|\\([bBAZz])"):
            return Anchor(_ANCHORS[found[1] or ("A" if found[0] == "^" else "Z")])
        if self.take(r"\."):
            return CharSet(r"[^\n\r\u2028\u2029]")
        if found := self.take(r"\\(?:([1-9]\d*)|k<([^>]+)>)"):
            if found[2] and found[2] not in self._names:
                raise ValueError("reference to an unknown group")
            return Backreference(int(found[1]) if found[1] else self._names[found[2]])
        return self._character()

    def _set(self, negation: str) -> CharSet:
        source = named = ""
        while not self.take(r"\]"):
            if self.take(r"\[:\^?[a-z]+:\]"):
                raise ValueError("POSIX classes are not ECMA-262")
            members = [self._character()]
            if self.take(r"-(?!\])"):
                members += [Text("-"), self._character()]
            match members:
                case [Text(first), _, Text(last)]:
                    source += f"{_escaped(first)}-{_escaped(last)}"
                case _:
                    source += "".join(map(translate, members))
            named += "".join(member.char for member in members if isinstance(member, Text))
        if not source:
            return CharSet("(?s:.)" if negation else "(?:(?!))")
        return CharSet(f"[{negation}{source}]", named)

    def _character(self) -> Text | CharSet:
        if found := self.take(r"[^\\]"):
            return Text(found[0])
        if found := self.take(r"\\([^A-Za-z0-9])"):
            return Text(found[1])
        if found := self.take(r"\\([dwsDWS])"):
            return CharSet(f"[{'^' * found[1].isupper()}{_SETS[found[1].lower()]}]")
        if found := self.take(r"\\[pP]\{[\w=]+\}"):
            return CharSet(found[0])
        if found := self.take(r"(?i)\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})"):
            return Text(bytes.fromhex(found[1] + found[2]).decode("utf-16-be"))
        if found := self.take(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]{1,6})\})"):
            return Text(chr(int(found[1] or found[2] or found[3], 16)))
        if found := self.take(r"\\c([A-Za-z])"):
            return Text(chr(ord(found[1]) % 32))
        if found := self.take(r"\\([tnvfrb]|0(?!\d))"):
            return Text(_CONTROLS[found[1]])
        raise ValueError(f"unknown escape or early end at position {self.position}")
