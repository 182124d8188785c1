"""Splits names into words."""

import re
from functools import lru_cache
from typing import TypeVar

_Entry = TypeVar("_Entry")
_WORD = re.compile(r"base64|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """`startTimeZone` is start, timezone."""
    spaced = " ".join(_WORD.findall(name[:200])).lower()
    return tuple(re.sub(r"\b(time|file|host) (zone|name|path)\b", r"\1\2", spaced).split())


def singular(word: str) -> str:
    """`entries` is entry, and `searches` is search."""
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("ches", "shes", "xes")) else re.sub(r"(?<=[^su])s$", "", word)


@lru_cache(maxsize=4096)
def singular_words(text: str) -> tuple[str, ...]:
    """Its words, each in the singular."""
    return tuple(map(singular, words(text)))


def by_word(table: dict[str, _Entry]) -> dict[str, _Entry]:
    """From a table whose keys are several words each."""
    return {word: entry for names, entry in table.items() for word in names.split()}


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def without_long_runs(text: str) -> str:
    """No value lies in a huge word or a wide gap, and a pattern may take quadratic time over one."""
    return re.sub(r"(?<!\S)\S{300,}|(?<![^\S\n])[^\S\n]{40,}", " ", text)
