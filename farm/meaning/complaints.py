"""What a validator's issues or an exception's text say that a piece of data lacks."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from farm import jsontext
from farm.jsontext import Json, Path
from farm.meaning.contents import as_data
from farm.meaning.runtimes import mistake_in
from farm.meaning.words import by_word
from farm.protocol.messages import as_list, as_object

_LONGEST_READ = 200_000
_MAX_ISSUES = 300
_KINDS = by_word(
    {
        "array list slice sequence tuple": "array",
        "object dict dictionary model record map mapping dataclass": "object",
        "string str": "string",
        "number integer int int32 int64 uint uint64 float float64 decimal": "integer",
        "boolean bool": "boolean",
        "datetime date time timestamp": "date-time",
        "url": "uri",
        "uuid": "uuid",
        "email": "email",
        "null none": "null",
    }
)
_KIND_WITH_MEMBER = by_word(
    {
        "map forEach filter length slice find some every reduce join sort flatMap concat push append 0": "array",
        "split replace trim toLowerCase toUpperCase substring startsWith endsWith includes match charAt padEnd "
        "toString lower upper strip rstrip startswith endswith title capitalize encode": "string",
        "toFixed toLocaleString": "integer",
        "get items keys values": "object",
    }
)
_ZOD_START = re.compile(r'\[\s*\{\s*"(?:code|expected|received|validation|origin)"')
_ZOD_IN_WORDS = re.compile(
    r"(?:(?<![\w.])([\w.]+): )?(?:Invalid input: )?(?:[Ee]xpected (\w+), received \w+|Required\b)"
    r"""(?:\s*(?:→ )?at "?([\w.\[\]]+))?"""
)
_PYDANTIC = re.compile(r"^(?:([^\s]+)\n)?  (\S.{0,300}?) \[type=([a-z]+)", re.M)
_GO = re.compile(
    r"cannot unmarshal \w+ into Go (?:value|struct field \w*\.([\w.]+)) of type \*?(\[\]|[\w.]+)"
)
_KEY = re.compile(
    r"KeyError\W{1,3}([\w@$-]+)|(?:^|: )'([\w@$-]+)'\s*$|missing field `(\w+)`|'(\w+)' is a required property"
    r"|must have required property '(\w+)'|(?:: )(0)$",
    re.M,
)
_UNDEFINED = re.compile(
    r"propert(?:y|ies) of (?:undefined|null) \(\w+ '([\w$]+)'|destructure property '(\w+)'"
)
_MISUSED = re.compile(
    r"([\w$]{1,60})?\)?\??\.(\w{1,60}) is not a function"
    r"|([\w$]{1,60})?\)? is not (?:a function or .{0,30})?iterable"
)
_ATTRIBUTE = re.compile(r"'(\w+)' object has no attribute '(\w+)'")
_LOGGED_ERROR = re.compile(r"\bERROR\b|^\W*Error\b|Traceback \(most", re.M)
_PLACE = re.compile(r'", line \d+|\.[cm]?js:\d+:\d+|\.go:\d+')


@dataclass(frozen=True, slots=True)
class Issue:
    """A validator's. Its path starts at whatever was validated, which may lie deep in the data."""

    path: Path
    kind: str | None = None
    choices: tuple[Json, ...] = ()


@dataclass(frozen=True, slots=True)
class Lack:
    """What an exception tells of a value, which is never where it belongs."""

    key: str | None = None
    kind: str | None = None
    member: str | None = None
    """What the code read from it."""
    is_absent: bool = False


@dataclass(frozen=True, slots=True)
class Complaint:
    issues: tuple[Issue, ...]
    lack: Lack | None
    places: tuple[str, ...]
    """Of a stack trace, which tell two like exceptions apart."""

    def __bool__(self) -> bool:
        return bool(self.issues or self.lack)


def complaint_in(said: str, logged: str = "") -> Complaint:
    """An SDK may keep an exception out of the reply, and only log it."""
    inner = (each for _, each in jsontext.walk(as_data(said), width=20) if isinstance(each, str))
    texts = [
        said[:_LONGEST_READ],
        *(each for each in inner if " " in each or each[:1] == "'"),
        logged[-_LONGEST_READ:],
    ]
    issues = next(filter(None, (tuple(_issues(text))[:_MAX_ISSUES] for text in texts)), ())
    lack = None if issues else next(filter(None, (_lack(text[-4000:]) for text in texts)), None)
    return Complaint(issues, lack, tuple(_PLACE.findall(logged))[:40])


def logs_an_error(logged: str) -> bool:
    return bool(_LOGGED_ERROR.search(logged) or mistake_in(logged[-2000:]))


def _issues(text: str) -> Iterator[Issue]:
    if start := _ZOD_START.search(text):
        with contextlib.suppress(ValueError, RecursionError):
            yield from _zod_issues(json.JSONDecoder().raw_decode(text, start.start())[0], ())
            return
    for place, message, code in _PYDANTIC.findall(text):
        choices = re.findall(r"'([^']*)'", message) if code in ("enum", "literal") else ()
        yield Issue(_path(place), _KINDS.get(code), tuple(choices))
    for place, name in _GO.findall(text):
        yield Issue(
            _path(place), "array" if name == "[]" else _KINDS.get(name.split(".")[-1].lower(), "object")
        )
    for before, expected, after in _ZOD_IN_WORDS.findall(text[:8000]):
        if expected in _KINDS or before or after:
            yield Issue(_path(after or before), _KINDS.get(expected))


def _zod_issues(issues: Json, within: Path) -> Iterator[Issue]:
    for issue in map(as_object, as_list(issues)):
        path = (*within, *(step for step in as_list(issue.get("path")) if type(step) in (str, int)))
        if branches := as_list(issue.get("unionErrors")):
            yield from _zod_issues(as_object(branches[0]).get("issues"), ())
        elif branches := as_list(issue.get("errors")):
            yield from _zod_issues(branches[0], path)
        elif issue.get("code") == "invalid_literal":
            yield Issue(path, None, (issue.get("expected"),))
        else:
            named = (
                issue.get("expected") or issue.get("validation") or issue.get("format") or issue.get("type")
            )
            choices = as_list(issue.get("options") or issue.get("values")) or re.findall(
                r"'([^']*)'", str(named)
            )
            yield Issue(path, _KINDS.get(str(named)), tuple(choices))


def _path(text: str) -> Path:
    return tuple(int(step[:3]) if step.isdecimal() else step for step in re.findall(r"[^.\[\]]+", text))


def _lack(text: str) -> Lack | None:
    if found := _UNDEFINED.search(text):
        return _reading(found[1] or found[2], is_absent=True)
    if found := _ATTRIBUTE.search(text):
        return _reading(found[2], is_absent=found[1] == "NoneType")
    if re.search(r"indices must be integers|'(?:int|bool)' object is not subscriptable", text):
        return Lack(kind="object")
    if re.search(r"unhashable type: 'slice'|slice\(\w+, \w+, None\)", text):
        return Lack(kind="array")
    if " is not " in text and (found := _MISUSED.search(text)):
        return Lack(found[1] or found[3], _KIND_WITH_MEMBER.get(found[2] or "map"))
    if found := _KEY.search(text):
        key = "".join(filter(None, found.groups()))
        return Lack(kind="array") if key == "0" else Lack(key, is_absent=True)
    family = mistake_in(text)
    return Lack(is_absent=family.startswith("null")) if family and family != "stack trace" else None


def _reading(member: str, is_absent: bool) -> Lack:
    return Lack(None, _KIND_WITH_MEMBER.get(member), member, is_absent)
