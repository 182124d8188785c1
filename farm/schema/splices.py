"""The ways to put a dictionary's words into a value, in the order in which conditions tend to ask for them."""

import re
from collections.abc import Iterator, Sequence
from random import Random
from typing import TypeAlias

from farm.jsontext import Json
from farm.schema import patterns

Word: TypeAlias = str | int | float

EMPTY_JSON = ("{}", "[{}]")
"""The first texts to try where JSON is read out of a string."""

_LONGEST_TEXT = 2000
_MAX_ITEMS = 128
_PATTERN = re.compile(r"^\^|\\[dws]|\[\w-\w|\$$|\w\|\w")
_ANY_VALUES: tuple[Json, ...] = ({}, "a", 1, True, ["a"], [{}], [1])


def likely_splices(old: Json, words: Sequence[Word], free: bool) -> Iterator[Json]:
    """New values, from the first of `words`. The others follow it in the source, as a value follows its key.

    A `free` value has no schema, and may change its type.
    """
    word = words[0]
    if free and isinstance(word, str) and not isinstance(old, dict):
        # A stand-in of the wrong type may have passed the check that its key is there.
        yield from likely_splices({}, words, free)
    if isinstance(old, dict):
        if isinstance(word, str):
            values = [value for each in words[1:2] for value in _around(each)]
            values += [] if word in old else _ANY_VALUES[:2]
            yield from ({**old, word: value} for value in values)
    elif isinstance(old, list):
        if _is_size(word, _MAX_ITEMS) and old:
            yield from ((old * _MAX_ITEMS)[: int(word) + extra] for extra in (0, 1))
        if free:
            yield [*old, word]
    elif isinstance(old, str):
        yield from (_around(word) if free else [str(word)])
        if isinstance(word, str):
            yield old + word
            if _PATTERN.search(word) and (matching := patterns.sample(word, Random(0))):
                yield from (matching, old + matching)
    elif free or not isinstance(word, str):
        yield from _around(word)


def other_splices(old: Json, words: Sequence[Word], free: bool) -> Iterator[Json]:
    word = words[0]
    if isinstance(old, dict) and isinstance(word, str):
        later = [value for each in words[2:4] for value in _around(each)]
        inner = [{key: value} for key in words[1:2] if isinstance(key, str) for value in words[2:3]]
        listed = [[each] for each in words[1:2]]
        yield from ({**old, word: value} for value in (*inner, *later, *listed, *_ANY_VALUES[2:]))
    elif isinstance(old, str) and isinstance(word, str):
        yield from (word + old, old + word + "a", *(f"{old}{word}{each}" for each in words[1:2]))
        yield from (f"{word}{each}" for each in words[1:2])
    elif isinstance(old, str):
        numbers = _around(word)
        yield from (f"{start}{number}" for start in ("", old.rstrip("0123456789")) for number in numbers)
        if _is_size(word, _LONGEST_TEXT):
            size, half = int(word), len(old) // 2
            yield from (old[:length].ljust(length, "a") for length in (size, size + 1))
            yield old[:half].ljust(size - len(old[half:]), "a") + old[half:]
            for text in (each for each in words[1:2] if isinstance(each, str)):
                yield old[:size].ljust(size, "a") + text + old[size + len(text) :]
    elif isinstance(old, int | float) and not isinstance(word, str):
        yield from (
            old + word,
            word * 2,
            -word,
            *(word + each for each in words[1:2] if not isinstance(each, str)),
        )


def _around(word: Word) -> list[Word]:
    return [word] if isinstance(word, str) else [word, word + 1, word - 1]


def _is_size(word: Word, most: int) -> bool:
    return isinstance(word, int) and 0 < word < most
