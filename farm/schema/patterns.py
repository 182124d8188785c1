"""Matches patterns within a time allowance, and makes strings that match them."""

import string
import time
from functools import lru_cache
from random import Random

import regex

from farm.schema import ecma
from farm.schema.errors import Undecidable
from farm.schema.values import brief

MATCH_SECONDS = 0.1
SLOW_SECONDS_PER_SCHEMA = 1.0
_QUICK_SECONDS = 0.001
_QUICK_SECONDS_PER_CHARACTER = 5e-7
_MAX_UNROLLED = 50_000
_PLAIN = string.ascii_letters + string.digits
_OTHERS = string.punctuation + " \t\néÉßжЖλΩ中あア한א٣ع€😀\u0301"


class Patterns:
    """One schema's patterns. Once slow matches have used up its allowance, only quick ones are waited for."""

    def __init__(self) -> None:
        self._allowance = SLOW_SECONDS_PER_SCHEMA

    def search(self, pattern: str, text: str) -> bool:
        """Raises Undecidable if the pattern can't be compiled or takes too long."""
        compiled = _compile(pattern)
        if isinstance(compiled, str):
            raise Undecidable(f"pattern {brief(pattern, 60)} can't be compiled: {compiled}")
        quick = _QUICK_SECONDS + len(text) * _QUICK_SECONDS_PER_CHARACTER
        timeout = max(quick, min(MATCH_SECONDS, self._allowance))
        started = time.thread_time()
        try:
            return compiled[1].search(text, timeout=timeout, concurrent=False) is not None
        except (TimeoutError, MemoryError):
            raise Undecidable(f"pattern {brief(pattern, 60)} takes too long to match") from None
        finally:
            if (spent := time.thread_time() - started) > quick:
                self._allowance -= spent


def sample(pattern: str, rng: Random, stretch: int = 0, prefer: str = "") -> str:
    """A string that probably matches: assertions are not solved, so the caller checks it.

    Repeats grow past their minimum until `stretch` characters are added. Sets take the characters of
    `prefer`, in turn, where they can.
    """
    compiled = _compile(pattern)
    return "" if isinstance(compiled, str) else _Sampler(rng, stretch, prefer).write(compiled[0])


@lru_cache(maxsize=512)
def _compile(pattern: str) -> "tuple[ecma.Group, regex.Pattern[str]] | str":
    try:
        tree = ecma.parse(pattern)
        if ecma.unrolled_size(tree) > _MAX_UNROLLED:
            return "its repeats are too large"
        return tree, regex.compile(ecma.translate(tree), regex.VERSION1)
    except (ValueError, OverflowError, regex.error) as error:
        return brief(str(error))


@lru_cache(maxsize=2048)
def _members(chars: ecma.CharSet, among: str) -> str:
    return "".join(regex.findall(chars.source, among, regex.VERSION1))


class _Sampler:
    def __init__(self, rng: Random, stretch: int, prefer: str) -> None:
        self._rng = rng
        self._spare = stretch
        self._prefer = prefer
        self._turn = 0
        self._captured: dict[int, str] = {}

    def write(self, term: ecma.Term) -> str:
        match term:
            case ecma.Text(char):
                return char
            case ecma.CharSet():
                return self._character(term)
            case ecma.Group(opening, branches, number) if opening[-1] not in "=!":
                text = "".join(map(self.write, self._rng.choice(branches)))
                self._captured[number] = text
                return text
            case ecma.Repeat():
                return self._repeat(term)
            case ecma.Backreference(number):
                return self._captured.get(number, "")[:1000]
        return ""

    def _character(self, chars: ecma.CharSet) -> str:
        if self._prefer and (wanted := _members(chars, self._prefer)):
            self._turn += 1
            return wanted[(self._turn - 1) % len(wanted)]
        return self._rng.choice(_members(chars, _PLAIN) or _members(chars, chars.named + _OTHERS) or "?")

    def _repeat(self, repeat: ecma.Repeat) -> str:
        pieces = [self.write(repeat.term) for _ in range(repeat.least)]
        optional = repeat.most == 1 and self._rng.random() < 0.5
        while self._spare > 0 and len(pieces) != repeat.most and not optional:
            before = self._spare
            if len(pieces) > 64 and repeat.most is None:  # Long strings are copied, not drawn.
                pieces.append(pieces[-1] * max(1, before // max(1, len(pieces[-1]))))
            else:
                pieces.append(self.write(repeat.term))
            self._spare = before - max(1, len(pieces[-1]))
        return "".join(pieces)
