"""What a description or a refusal says about a value: its format, its choices, its file type."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator

from farm.jsontext import Json
from farm.meaning.formats import FORMATS, with_reserved_hosts
from farm.meaning.words import without_long_runs, word_set

_LONGEST_READ = 2000
_PICTURE = re.compile(
    r"\b(?:YYYY|MM|DD|HH|SS|RRGGBB)(?:[-/:.T ]?(?:YYYY|YY|MM|DD|HH|SS))+Z?\b|#?RRGGBB|%[YdmH]\S*%[a-zA-Z]",
    re.I,
)
_PARTS = {"YYYY": "2030", "YY": "30", "MM": "10", "DD": "15", "HH": "14", "SS": "00", "RRGGBB": "336699"}
_PARTS |= {"%Y": "2030", "%m": "10", "%d": "15", "%H": "14", "%M": "10", "%S": "00"}
_PHRASES: tuple[tuple[str, tuple[Json, ...]], ...] = (
    (r"iso[ -]?(?:8601|format)|rfc ?3339", ("2030-10-15T14:10:00Z", "2030-10-15", "2030-10-15T14:10:00")),
    (r"\bjson\b", ('{"name": "example"}', "{}", '["example"]', '[{"name": "example"}]')),
    (r"\bhex(?:adecimal)?\b", ("336699", "#336699")),
    (r"\buuid\b", FORMATS["uuid"].ordinary[:1]),
    (r"\bbase ?64\b", FORMATS["base64"].ordinary[:1]),
    (r"\btime ?zone\b", ("UTC",)),
    (r"\be-?mail\b", FORMATS["email"].ordinary[:1]),
    (r"\bcron\b", ("0 9 1 1 *",)),
    (r"\bsemver|semantic version", ("1.0.0",)),
    (r"\bin the future|in the past", ("2030-10-15T14:10:00Z", "2030-10-15")),
    (r"\b(?:integer|numeric|a number|digits|to float|for int)\b", ("1",)),
)
_QUOTED = re.compile(r"""(?<![\w])(["'`])([^\s"'`][^\n"'`]{0,79})\1(?!\w)""")
_CUE = (
    r"one of|either|available|valid|allowed|known|supported|options|choices|choose|expected|must be|use|try"
)
_ITEM = r"[\w/+#.-]*\w"
_SERIES = re.compile(
    rf"(?:\b(?:{_CUE})\b(?:[\w ]{{0,24}}?(?::| are| is| from))?|[:(]) *[\[({{]?"
    rf"({_ITEM}(?:(?:, or |, | or | ?\| ?|/){_ITEM})+)",
    re.IGNORECASE,
)
_SINGLE = re.compile(
    rf"(?:\b(?:e\.g\.|for example|example|such as|like|try)[,:]?"
    rf"|\b(?:{_CUE})[\w ]{{0,20}}:) ({_ITEM}(?::\w+)?)",
    re.I,
)
_BOUND = re.compile(
    r"(?:between|from|at least|at most|least|minimum|maximum|than|range|[<>]=?)\D{0,12}?(-?\d+(?:\.\d+)?)"
    r"|\((\d+) ?- ?\d+\)",
    re.I,
)
_LENGTH = re.compile(r"(?:at least|minimum(?: length)?(?: of)?|longer than) (\d{1,3}) char", re.IGNORECASE)

_NAME = r"""['"`]?([A-Za-z_]\w{1,40})['"`]?"""
_QUOTED_NAME = r"""['"`]([A-Za-z_]\w{1,40})['"`]"""
_ASKED = re.compile(
    rf"{_QUOTED_NAME} (?:is (?:a )?|(?:field|parameter|argument|key) is )(?:required|missing)"
    rf"|\b(?:missing|requires?|must (?:have|include|contain|provide))(?: an?| the)?(?: required)?"
    rf"(?: (?:field|parameter|argument|key|property)s?(?:\(s\))?:? {_NAME}|:? {_QUOTED_NAME})"
    rf"(?:(?:,| and|, and) {_NAME})?"
    rf"|(?:^|[\s,]){_NAME}(?:: Required|\s+Field required)|^(?:\w+: )?{_NAME} is required|KeyError: {_QUOTED_NAME}",
    re.IGNORECASE | re.MULTILINE,
)
_EXAMPLE_CUE = re.compile(
    r"\b(?:e\.g\b|eg\b|examples?\b|for instance|such as|like\b|one of|defaults?\b)", re.I
)
_BARE_EXAMPLE = re.compile(r"(?:e\.g\.|[Ee]xample:)[,:]? ([\w/.:+@#-]*\w)(?:[,)]|\.?$| or )")
_QUOTED_EXAMPLE = re.compile(r"""(?<!\w)(["'`])([^\s"'`][^\n]{0,79}?)\1(?!\w)""")

# What a refusal is about.
NO_SUCH_THING = re.compile(r"not found|no such|not exist|\bavailable\b|\bexisting\b", re.IGNORECASE)
ABOUT_FORM = re.compile(r"must|invalid|expected|such as|format", re.IGNORECASE)
ABOUT_FILES = word_set("file path extension directory")
WANTS_ABSOLUTE = re.compile(r"absolute|full path|outside|allowed dir", re.IGNORECASE)

_FILE_TYPES = {
    "docx": "word|docx",
    "xlsx": "excel|workbook|spreadsheet|xlsx",
    "pptx": "powerpoint|presentation|pptx",
    "md": "markdown",
    "png": "image|picture|png",
    "db": "sqlite",
    "ipynb": "jupyter",
    **{name: name for name in ("pdf", "csv", "json", "yaml", "html", "xml", "svg")},
}
_EXTENSION = re.compile(
    r"(?:(?<![\w.])\*?\.([a-z][a-z0-9]{1,5})|\w\.(docx?|xlsx?|pptx?|md|txt|pdf|csv|json|ya?ml|png|jpg|py|db))\b(?!\.\w)"
)


def described_values(text: str) -> list[Json]:
    """Strings that the text spells out, lists or gives the format of."""
    return list(_described_values(text[:_LONGEST_READ]))


@functools.lru_cache(1024)
def _described_values(text: str) -> list[Json]:
    text = re.sub(r"(?<![\w)])/\S+", " ", without_long_runs(text))
    found: list[Json] = [_by_picture(picture) for picture in _PICTURE.findall(text)]
    found += [quoted for _, quoted in _QUOTED.findall(text) if not _PICTURE.search(quoted)][:8]
    for series in _SERIES.findall(text)[:2]:
        found += re.split(r", or |, | or | ?\| ?|(?<![A-Z]\w{3})/(?=[a-z]+(?:/|$))", series)[:4]
    found += _SINGLE.findall(text)[:2]
    found[:0] = _json_examples(text)
    found += [value for phrase, values in _PHRASES if re.search(phrase, text, re.I) for value in values]
    found += [("An example. " * 100)[: int(length) + 1] + "." for length in _LENGTH.findall(text)]
    # An address or a path that climbs could lead a tool to something real.
    return [
        value
        for value in with_reserved_hosts(found)
        if not re.search(r"\.\.|^[/~]|\$\{|^$|^(?:Invalid|Error|Expected|Required|null)$", value)
    ]


def missing_names(refusal: str) -> list[str]:
    return list(
        dict.fromkeys(
            name for groups in _ASKED.findall(without_long_runs(refusal[:1500])) for name in groups if name
        )
    )[:4]


def quoted_examples(description: str) -> list[Json]:
    """Only those that it calls examples, which are safe to send untried."""
    if (cue := _EXAMPLE_CUE.search(description)) is None:
        return []
    quoted = [text for _, text in _QUOTED_EXAMPLE.findall(description, cue.end())]
    return list(with_reserved_hosts((quoted or _BARE_EXAMPLE.findall(description))[:8]))


def pictured_values(text: str) -> list[Json]:
    """From a format such as HH:MM, which says more than a field's name does."""
    return [_by_picture(picture) for picture in _PICTURE.findall(text[:_LONGEST_READ])]


def described_numbers(text: str) -> Iterator[Json]:
    for groups in _BOUND.findall(text[:_LONGEST_READ])[:3]:
        written = "".join(groups)[:12]
        number = float(written) if "." in written else int(written)
        yield from (number, number + 1)


def extensions_in(text: str) -> list[str]:
    text = text[:_LONGEST_READ]
    written = ["".join(groups) for groups in _EXTENSION.findall(text)]
    named = [kind for kind, names in _FILE_TYPES.items() if re.search(rf"\b(?:{names})s?\b", text, re.I)]
    return list(dict.fromkeys(written + named))


def _json_examples(text: str) -> Iterator[str]:
    if start := re.search(r'\[\s*[{"]|\{\s*"', text):
        with contextlib.suppress(ValueError, RecursionError):
            yield text[start.start() : json.JSONDecoder().raw_decode(text, start.start())[1]]


def _by_picture(picture: str) -> str:
    parts = r"%[a-zA-Z]" if "%" in picture else "(?i)RRGGBB|YYYY|YY|MM|DD|HH|SS"
    return re.sub(parts, lambda part: _PARTS.get(part[0]) or _PARTS.get(part[0].upper(), ""), picture)
