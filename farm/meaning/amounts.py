"""Arguments that may make a call long, or its reply large."""

from farm.meaning.roles import WAITS
from farm.meaning.words import by_word, singular_words, word_set, words

_TIMES = WAITS | word_set("pause timeout latency interval time hold")
_SECS = by_word({"ms millis milliseconds msec": 0.001, "s sec secs seconds": 1.0})
_BYTES = by_word({"size bytes length": 1, "kb kib": 1024})
_REPEATS = word_set("steps times repeat repeats iterations ticks")
_BODIES = word_set("content text body value description message data")


def may_be_a_wait(name: str) -> bool:
    return not _TIMES.isdisjoint(words(name)) or unit_secs(name) is not None


def is_a_timeout(name: str) -> bool:
    return "timeout" in words(name)


def unit_secs(name: str) -> float | None:
    return min((_SECS[word] for word in words(name) if word in _SECS), default=None)


def unit_bytes(name: str) -> int | None:
    """Of an argument that is a size."""
    return next(map(_BYTES.get, words(name)[-1:]), None)


def counts_repeats(name: str) -> bool:
    return name in _REPEATS


def is_a_body(name: str) -> bool:
    """A text that is likely to be stored whole."""
    return not _BODIES.isdisjoint(singular_words(name))
