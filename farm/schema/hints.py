"""Guesses what a real caller would send, from a field's name, description, default and examples."""

import re
from collections.abc import Iterable
from typing import TypeVar

from farm.jsontext import Json
from farm.meaning.words import words as words
from farm.schema.formats import FORMATS, with_reserved_hosts
from farm.schema.shapes import Shape

_Entry = TypeVar("_Entry")
_LONGEST_HINT = 2000


def _by_word(table: dict[str, _Entry]) -> dict[str, _Entry]:
    return {word: entry for names, entry in table.items() for word in names.split()}


WORDS = ("example", "test", "hello", "sample", "alpha", "demo", "report", "notes")
_FORMAT_OF_WORD = _by_word(
    {
        "url uri link href endpoint website webhook": "uri",
        "email mail cc bcc recipient": "email",
        "host hostname domain": "hostname",
        "ip": "ipv4",
        "date dt day birthday dob since until deadline": "date",
        "datetime timestamp time at": "date-time",
        "timezone tz": "timezone",
        "uuid guid": "uuid",
        "regex regexp": "regex",
        "json": "json",
        "base64": "base64",
    }
)
_FORMAT_OF_PHRASE = (
    (re.compile(r"YYYY-MM-DD[T ]HH|RFC ?3339", re.IGNORECASE), "date-time"),
    (re.compile(r"YYYY-MM-DD", re.IGNORECASE), "date"),
    (re.compile(r"ISO[ -]?8601(?! duration)", re.IGNORECASE), "date-time"),
    (re.compile(r"\bUUID\b"), "uuid"),
    (re.compile(r"\bJSON[ -](?:string|encoded)"), "json"),
)
# A tool may act on these, so an example from its description is not sent in their place.
_GUARDED_STRINGS = _by_word(
    {
        "path dir directory folder cwd root": (".",),
        "file filename filepath": ("example.txt",),
        "command cmd script shell": ("echo hello",),
        "sql": ("SELECT 1",),
    }
)
_STRINGS: dict[str, tuple[str, ...]] = _by_word(
    {
        "id identifier number num count limit amount page": ("1", "2", "3"),
        "message text content body description comment prompt": ("Hello, world", "A short example"),
        "language lang locale": ("en", "fr"),
        "country": ("US", "GB"),
        "currency": ("USD", "EUR"),
        "city location": ("London", "Tokyo"),
        "user username owner author": ("alice", "bob"),
        "color colour": ("#336699",),
        "version": ("1.0.0",),
        "branch ref": ("main",),
        "expression formula": ("1 + 2",),
        "phone": ("+12025550100",),
        "encoding": ("utf-8",),
        "year": ("2024",),
    }
)
# Defaults for these are often long waits.
_GUARDED_NUMBERS = _by_word({"duration delay sleep wait seconds ms steps": (1, 2)})
_UNUSED_PROCESS_ID = 2**22 + 1
_NUMBERS: dict[str, tuple[int, ...]] = _by_word(
    {
        "limit size max results": (10, 5, 20),
        "page depth": (1, 2),
        "year": (2024, 2023),
        "port": (8080,),
        "timeout": (30,),
        "width height": (100, 200),
        "timestamp epoch": (1_705_314_600, 1_718_965_800),
    }
)
_COUNTED_FROM_ZERO = {"offset", "skip", "index", "cursor", "start"}
_OPPOSITES = dict(
    zip(
        ("min", "minimum", "start", "begin", "from", "since", "after", "low", "lower", "first", "earliest"),
        ("max", "maximum", "end", "end", "to", "until", "before", "high", "upper", "last", "latest"),
        strict=True,
    )
)

_CUE = re.compile(
    r"\b(?:e\.g\b|eg\b|examples?\b|for instance|such as|like\b|one of|defaults?\b)", re.IGNORECASE
)
_QUOTED = re.compile(r"""(?<!\w)(["'`])([^\s"'`][^\n]{0,79}?)\1(?!\w)""")
_BARE = re.compile(r"(?:e\.g\.|[Ee]xample:)[,:]? ([\w/.:+@#-]*\w)(?:[,)]|\.?$| or )")


def _look_up(table: dict[str, _Entry], name: str) -> _Entry | None:
    last = words(name)[-1] if words(name) else ""
    return table.get(last) or table.get(last.removesuffix("s"))


def is_process_id(name: str) -> bool:
    return words(name)[-1:] in (("pid",), ("pids",)) or words(name)[-2:] == ("process", "id")


def _description(shape: Shape) -> str:
    return " ".join(shape.stated("description"))[:_LONGEST_HINT]


def format_of(shape: Shape, name: str) -> str | None:
    """The key in FORMATS that a string field states, or seems to have."""
    if shape.format in FORMATS:
        return shape.format
    description = _description(shape)
    described = (found for phrase, found in _FORMAT_OF_PHRASE if phrase.search(description))
    named = _look_up(_FORMAT_OF_WORD, name) or ("date" if words(name)[:1] == ("date",) else None)
    named = "email" if words(name)[-2:] == ("email", "address") else named
    return named if named in ("uri", "timezone", "hostname") else next(described, named)


def likely(shape: Shape, name: str) -> list[Json]:
    """Values worth trying, the likeliest first. They may not fit the shape."""
    declared = shape.stated("default") + [value for values in shape.stated("examples") for value in values]
    declared = [value for value in declared + shape.stated("example") if len(repr(value)) <= _LONGEST_HINT]
    if shape.choices is not None:
        return [value for value in declared if value in shape.choices]
    declared = with_reserved_hosts(declared[:16])
    if shape.kind == "string":
        return _strings(shape, name, [value for value in declared if isinstance(value, str) and value])
    if shape.kind in ("integer", "number"):
        if is_process_id(name):
            return [_UNUSED_PROCESS_ID]
        if guarded := _look_up(_GUARDED_NUMBERS, name):
            return list(guarded)
        zero_is_usual = not _COUNTED_FROM_ZERO.isdisjoint(words(name))
        usual = [v for v in declared if type(v) in (int, float) and (v > 0 or (v == 0 and zero_is_usual))]
        return usual + list(_look_up(_NUMBERS, name) or ())
    return [value for value in declared if value not in ([], {})]


def _strings(shape: Shape, name: str, declared: list[str]) -> list[str]:
    if shape.format in FORMATS:
        ordinary = FORMATS[shape.format].ordinary
        if ordinary is FORMATS["uri"].ordinary:
            return [url for url in declared if re.fullmatch(r"https?://[\w./?=&-]+", url, re.ASCII)] + [
                *ordinary
            ]
        return list(ordinary)
    if guarded := _look_up(_GUARDED_STRINGS, name):
        defaults = [
            v for v in declared if v in shape.stated("default") and not re.match(r"[/~\\]|\.\.|\w:", v)
        ]
        return defaults + list(guarded)
    description = _description(shape)
    if words(name)[-1:] == ("query",) and "SQL" in description:
        return ["SELECT 1"]
    found = declared + with_reserved_hosts(_quoted_examples(description))
    guessed = format_of(shape, name)
    if guessed in ("uri", "hostname", "ipv4", "email"):
        found = [value for value in found if "example.invalid" in value or "." not in value]
    return found or list(FORMATS[guessed].ordinary if guessed else _look_up(_STRINGS, name) or ())


def _quoted_examples(description: str) -> list[str]:
    cue = _CUE.search(description)
    if cue is None:
        return []
    found = [text for _, text in _QUOTED.findall(description, cue.end())] or _BARE.findall(description)
    return found[:8]


def ranges(names: Iterable[str]) -> list[tuple[str, str]]:
    """The pairs of fields that bound a range, such as (`min_price`, `max_price`), lower end first."""
    by_words = {words(name): name for name in names}
    return [
        (name, by_words[opposite])
        for parts, name in by_words.items()
        for index, word in enumerate(parts)
        if word in _OPPOSITES
        and (opposite := (*parts[:index], _OPPOSITES[word], *parts[index + 1 :])) in by_words
    ]
