"""Edits for strings: lengths, awkward text, the ends of a format, and canaries, fitted to pass validation."""

from collections.abc import Iterator
from functools import partial
from random import Random

from farm.meaning.formats import FORMATS
from farm.schema import patterns
from farm.schema.canaries import CANARIES, Canary
from farm.schema.contrasts import CONTRASTS, Contrast
from farm.schema.edits.edit import Category, Edit, Rank, constant
from farm.schema.scalars import resized
from farm.schema.sites import Site
from farm.schema.values import brief

LONG = 100_000
MAX_LENGTH = 1_100_000
_FIRST_CANARIES, _EARLY_CANARIES = 3, 9
_EARLY_EDGES = 4

AWKWARD_TEXTS = (
    (Rank.FIRST, "nul", "a\0b"),
    (Rank.FIRST, "lone-surrogate", "\ud800"),
    (Rank.FIRST, "non-ascii", "é中😀ß"),
    (Rank.HIGH, "whitespace", " "),
    (Rank.HIGH, "regex-syntax", "([a+*?\\"),
    (Rank.HIGH, "quotes", "'\"`"),
    (Rank.HIGH, "percent", "%zz%"),
    (Rank.HIGH, "line-breaks", "a\r\nb\n"),
    (Rank.HIGH, "__proto__", "__proto__"),
    (Rank.HIGH, "constructor", "constructor"),
    (Rank.MIDDLE, "one-character", "a"),
    (Rank.MIDDLE, "emoji", "😀"),
    (Rank.MIDDLE, "braces", "{x}{"),
    (Rank.MIDDLE, "right-to-left", "\u202eabc\u05d0"),
    (Rank.MIDDLE, "zero-width", "\u200b\u200d\ufeff"),
    (Rank.MIDDLE, "zero-text", "0"),
    (Rank.MIDDLE, "separators", "a,,b;=:|/.@"),
    (Rank.MIDDLE, "malformed-json", '{"a":[1,'),
    (Rank.MIDDLE, "malformed-url", "http://[example.invalid"),
    (Rank.MIDDLE, "punctuation-only", "!#"),
    (Rank.MIDDLE, "padded-words", " a  b\t"),
    (Rank.MIDDLE, "backtracking", "a" * 40 + "!"),
    (Rank.MIDDLE, "long-list-bad-end", "a," * 40 + "/?#!"),
    (Rank.MIDDLE, "long-path-bad-end", "a/" * 40 + ",?#!"),
    (Rank.LOW, "blank-lines", "\n\t\n"),
    (Rank.LOW, "negative-text", "-1"),
    (Rank.LOW, "long-digits", "9" * 5000),
    (Rank.LOW, "other-digits", "²٣"),
    (Rank.LOW, "nan-text", "NaN"),
    (Rank.LOW, "null-text", "null"),
    (Rank.LOW, "division-by-zero", "1/0"),
    (Rank.LOW, "case-changing", "İǅﬃe\u0301"),
    (Rank.LOW, "controls", "\x1b[0m\x7f\x85\u2028"),
    (Rank.LOW, "low-surrogate", "a\udfff"),
    (Rank.LOW, "backslashes", "\\1\\u12\\"),
)
# In a field that names a host, a text such as "0" would be an address, so it goes inside a reserved name.
_FRAMES = {
    **dict.fromkeys(
        ("uri", "url", "iri", "uri-reference", "iri-reference"), ("https://example.invalid/", "")
    ),
    **dict.fromkeys(("hostname", "idn-hostname", "ipv4", "ipv6"), ("x", ".example.invalid")),
    **dict.fromkeys(("email", "idn-email"), ("", "@example.invalid")),
}


def _framed(site: Site, text: str) -> str:
    before, after = _FRAMES.get(site.format or "", ("", ""))
    return before + text + after


def _fitted(text: str, whole: bool, site: Site, old: str) -> str:
    """The text as the schema will take it, if a way is found. A `whole` text is never cut or altered."""
    shape = site.shape
    framed = _framed(site, text)
    if shape.sizes[0] > MAX_LENGTH or shape.surely_fits(framed):
        return framed

    def options() -> Iterator[str]:
        if framed is text and not whole:
            yield resized(text, shape)
            yield resized(text * shape.sizes[0], shape) if len(text) * shape.sizes[0] < LONG else text
        yield framed.ljust(shape.sizes[0], "a")
        yield from (old + text, text + old)
        for pattern in () if whole or framed is not text else shape.patterns:
            for stretch in (max(min(len(text), 100), shape.sizes[0]), 0):
                if (sampled := patterns.sample(pattern, Random(0), stretch, text[:40])) != old:
                    yield sampled

    return next(filter(shape.surely_fits, options()), framed)


def _of_length(length: int, filler: str, site: Site, old: str) -> str:
    frame = len(_framed(site, ""))
    text = _framed(site, filler * (length - frame)) if length > frame else filler * length
    if site.shape.patterns and not site.shape.surely_fits(text):
        pattern = site.shape.patterns[0]
        shortest = len(patterns.sample(pattern, Random(0)))
        sampled = patterns.sample(pattern, Random(0), length - shortest, filler)
        return sampled if len(sampled) == length else text
    return text


def _extreme_match(characters: str, site: Site, old: str) -> str:
    """What a pattern allows and its author forgot, such as month 99 or a count of 0."""
    return patterns.sample(site.shape.patterns[0], Random(0), site.shape.sizes[0] or 2, characters)


def _contrasted(contrast: Contrast, site: Site, old: str) -> str:
    return old + contrast.payload if contrast.appended else _framed(site, contrast.payload)


def _canary_edit(rank: Rank, canary: Canary) -> Edit:
    make = partial(_fitted, canary.payload, True)
    return Edit(rank, Category.INJECTION, canary.name, make, only_for_readers=canary.only_for_readers)


_TEXT_EDITS = [
    *(
        Edit(rank, Category.AWKWARD, name, partial(_fitted, text, False))
        for rank, name, text in AWKWARD_TEXTS
    ),
    *(
        _canary_edit(Rank.HIGH if index < _EARLY_CANARIES else Rank.LOW, canary)
        for index, canary in enumerate(CANARIES[_FIRST_CANARIES:], _FIRST_CANARIES)
    ),
    *(
        Edit(
            Rank.HIGH, Category.INJECTION, each.name, partial(_contrasted, each), True, each.only_for_readers
        )
        for each in CONTRASTS
    ),
    Edit(Rank.LOW, Category.AWKWARD, "final-newline", lambda site, old: old + "\n"),
    Edit(Rank.LOW, Category.AWKWARD, "upper-case", lambda site, old: old.upper()),
]


def strings(site: Site) -> Iterator[Edit]:
    shape = site.shape
    if shape.kind != "string" or shape.choices is not None:
        return
    least, most = shape.sizes
    yield constant(Rank.HIGH if least else Rank.FIRST, Category.BOUNDARY, "empty", "", not least)
    # An injection fails a run, so even a short one must look for it wherever any text is taken.
    for canary in CANARIES[:_FIRST_CANARIES]:
        yield _canary_edit(Rank.HIGH if site.format or shape.patterns else Rank.FIRST, canary)
    lengths = [(Rank.FIRST, "min-length", least), (Rank.MIDDLE, "past-min-length", least - 1)]
    if most < MAX_LENGTH:
        lengths += [(Rank.FIRST, "max-length", int(most)), (Rank.HIGH, "past-max-length", int(most) + 1)]
        yield Edit(Rank.HIGH, Category.BOUNDARY, "max-length-wide", partial(_of_length, int(most), "😀"))
    lengths += [(Rank.FIRST if most >= LONG else Rank.LOW, "very-long", LONG)]
    lengths += [(Rank.MIDDLE, f"length-{length}", length) for length in (300, 5000) if length < most]
    for rank, name, length in lengths:
        if 0 < length <= MAX_LENGTH:
            yield Edit(
                rank, Category.BOUNDARY, name, partial(_of_length, length, "a"), least <= length <= most
            )
    for index, text in enumerate(FORMATS[site.format].edges if site.format else ()):
        rank = Rank.FIRST if index < _EARLY_EDGES else Rank.HIGH
        yield constant(rank, Category.BOUNDARY, f"{site.format}={brief(text, 40)}", text)
    if site.format:
        yield constant(Rank.HIGH, Category.AWKWARD, f"not-{site.format}", "not valid")
    if shape.patterns and site.format not in _FRAMES:
        for name, characters in (("zeros", "0"), ("nines", "9"), ("signs", "-_+")):
            yield Edit(Rank.FIRST, Category.BOUNDARY, f"pattern-{name}", partial(_extreme_match, characters))
    yield from _TEXT_EDITS
