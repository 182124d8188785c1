"""The values that a real caller would send, by the words in an argument's name."""

import re
from typing import TypeVar

from farm.jsontext import Json
from farm.meaning.words import by_word, singular_words, words

_Entry = TypeVar("_Entry")

WORDS = ("example", "test", "hello", "sample", "alpha", "demo", "report", "notes")
_FORMAT_OF_WORD = by_word(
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
GUARDED_STRINGS = by_word(
    {
        "path dir directory folder cwd root": (".",),
        "file filename filepath": ("example.txt",),
        "command cmd script shell": ("echo hello",),
        "sql": ("SELECT 1",),
    }
)
STRINGS: dict[str, tuple[str, ...]] = by_word(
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
GUARDED_NUMBERS = by_word({"duration delay sleep wait seconds ms steps": (1, 2)})
UNUSED_PROCESS_ID = 2**22 + 1
NUMBERS: dict[str, tuple[int, ...]] = by_word(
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
# The small languages that tools take. Learning tries these when a generated value is refused.
LANGUAGES: dict[str, tuple[Json, ...]] = by_word(
    {
        "cell": ("A1", "B2", "D5"),
        "range": ("A1:B2", "A1:B3", "A1"),
        "formula": ("=SUM(1,2)", "1 + 2"),
        "expression expr equation": ("1 + 2", "x**2 - 1", "x + 1 = 2"),
        "variable symbol var": ("x",),
        "color colour fill": ("336699", "#336699", "red"),
        "revision rev commit ref sha target": ("HEAD", "main"),
        "sheet worksheet": ("Sheet1", "Sheet"),
        "column col": ("A", "name", "id"),
        "time": ("14:10", "2030-10-15T14:10:00Z", "2030-10-15 14:10:00"),
        "date day due deadline": ("2030-10-15", "2030-10-15T14:10:00Z"),
        "duration interval period ttl": ("1h", "PT1H", "60"),
        "pattern glob": ("*", "e", "**/*"),
        "font": ("Arial",),
        "language lang": ("en", "python"),
        "code snippet": ("x = 1",),
        "html": ("<p>Hello</p>",),
        "xml": ("<a>Hello</a>",),
        "yaml": ("name: example",),
        "csv": ("name,count\nexample,1",),
        "json data payload": ('{"name": "example"}',),
        "jsonpath": ("$",),
        "xpath": ("//*",),
        "selector": ("body",),
        "where condition filter": ("1 = 0",),
        "password passphrase": ("Example-passw0rd",),
        "priority": ("medium", "high"),
        "status state": ("open", "done", "pending", "active"),
    }
)
TABLES: tuple[Json, ...] = (
    [["name", "count"], ["a", 1], ["b", 2]],
    [["name", "count"], ["a", "1"], ["b", "2"]],
)


def look_up(table: dict[str, _Entry], name: str) -> _Entry | None:
    last = words(name)[-1] if words(name) else ""
    return table.get(last) or table.get(last.removesuffix("s"))


def format_of(name: str, description: str) -> str | None:
    """The key in FORMATS that a text seems to have."""
    described = (found for phrase, found in _FORMAT_OF_PHRASE if phrase.search(description))
    named = look_up(_FORMAT_OF_WORD, name) or ("date" if words(name)[:1] == ("date",) else None)
    named = "email" if words(name)[-2:] == ("email", "address") else named
    return named if named in ("uri", "timezone", "hostname") else next(described, named)


def usual_texts(name: str, about: str) -> list[Json]:
    """By the argument's name or, failing that, by the first words of its description."""
    named = singular_words(name)[::-1]
    values = [value for word in named for value in LANGUAGES.get(word, ())]
    if "cell" in named and "end" in named:
        return values[1:] + values[:1]
    return values or [value for word in words(about)[:6] for value in LANGUAGES.get(word, ())]
