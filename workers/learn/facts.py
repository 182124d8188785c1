"""Values that a call may want: ids, paths and names, from JSON, tables, lists and prose."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain, islice

from farm import jsontext
from farm.client import Reply
from farm.jsontext import Json
from farm.meaning.contents import as_data
from farm.meaning.roles import ROLE_OF_WORD, Role, topic_of_key
from farm.meaning.words import singular, without_long_runs, words
from workers.calls.paths import BY_PATTERN
from workers.calls.templates import as_json, escape

_MAX_VALUES = 60
_MAX_TEXT = 20_000
_LONGEST_VALUE = 200
_ITEMS = 3

_UUID = r"[0-9a-fA-F]{8}-[0-9a-fA-F-]{27}"
_FILE = re.compile(r"(?<![\w:/.@-])(?:/?[\w-][\w.-]*/)*[\w-][\w.-]*\.[a-z][a-z0-9]{0,4}(?![\w/(@]|\.\w)")
_FOLDER = re.compile(r"(?<![\w:/.<])(?:/[\w.-]*\w)+")
_LABELLED = re.compile(
    r"""(?P<label>\b(?P<key>(?:[A-Za-z]+ )?[A-Za-z_]\w*)["'*`]{0,2} ?[:=][ *]{0,4})(?P<quote>["'`]?)"""
)
_ID_LIKE = re.compile(
    rf"(?P<label>(?:\b(?P<key>[A-Za-z]+)(?: is)? )?[#\[(`'\"*]{{0,2}})(?<![\w./:-])"
    rf"(?P<value>{_UUID}|(?P<prefix>[A-Za-z]+[-_])[A-Za-z_-]*\d[\w-]*|(?=[a-z]*\d)[0-9a-zA-Z]{{6,64}}|\d{{1,12}})"
    r"(?![\w/-]|[.:]\w)"
)
_QUOTED = re.compile(r"""(?:\b([A-Za-z]+):? )?(?<!\w)["'`]([\w][\w ./-]{0,60})["'`](?![\w:])""")
_LISTED = re.compile(
    r"^[ \t]*+(?:[-*•+]|\d+[.)]|\[\w+\])?[ \t*]*+([\w][\w ./-]{0,60}?)\**(?:$| \(| - |:\s)", re.M
)
_IN_A_ROW = re.compile(r"([A-Za-z ]{3,40}): ((?:[\w./-]+, )+[\w./-]*\w)")
_TABLE = re.compile(r"^\|(.+)\|[ \t]*\n\|[-:| ]+\|[ \t]*\n", re.M)


class Origin(Enum):
    NEW = auto()
    """It names nothing that is there."""
    MADE = auto()
    INSIDE = auto()
    """It was seen in a thing that this run made, such as the first sheet of a new workbook."""
    FOUND = auto()
    GUESSED = auto()


@dataclass(frozen=True, slots=True)
class Sighting:
    """A value in a reply."""

    value: str | int
    key: str
    """The words that stood with it."""
    path: str | None = None
    """How to pick its like out of another reply of the same tool."""
    listed: bool = False

    @property
    def role(self) -> Role:
        named = words(self.key)
        stated = ROLE_OF_WORD.get(singular(named[-1])) if named else None
        text = str(self.value)
        if _FILE.fullmatch(text) or _FOLDER.fullmatch(text):
            return Role.PATH
        if stated or named[-1:] in (("number",), ("index",)):
            return stated or Role.ID
        return Role.NAME if self.listed else Role.OTHER


@dataclass(frozen=True, eq=False)
class Fact:
    """A value that is known to mean something to the server, and how to come by it."""

    template: Json
    seen: Json
    role: Role
    key: tuple[str, ...]
    topic: frozenset[str]
    origin: Origin
    source: str | None = None
    """The call that must be made first."""
    variable: str | None = None
    path: str | None = None
    """Where `variable` is in that call's reply."""
    argument: str | None = None
    """The name under which several tools take it."""
    is_proven: bool = False


def sightings(reply: Reply, ours: tuple[str, str] | None = None) -> list[Sighting]:
    """`ours` is a new name and its template. In a list, the record that holds that name is then read."""
    structured, text = reply.result.get("structuredContent"), reply.text[:_MAX_TEXT]
    value = as_json(reply.text) if structured is None or _wraps(structured, reply) else structured
    found: Iterator[Sighting]
    if isinstance(value, dict | list) and (value is structured or structured is None):
        found = _in_json(value, ours)
    else:
        found = _in_prose(without_long_runs(text), ours)
        # No path can pick a value out of a Python literal, or of JSON that its SDK wrapped as a text.
        found = chain(found, (replace(each, path=None) for each in _in_json(as_data(text), ours)))
    distinct: dict[tuple[str | int, Role, frozenset[str]], Sighting] = {}
    for each in islice(found, 10 * _MAX_VALUES):
        # A web address would lead a tool to a real host.
        if 0 < len(str(each.value)) <= _LONGEST_VALUE and not re.search(
            r"(?:http|ftp|ws)s?://|\n", str(each.value)
        ):
            distinct.setdefault((each.value, each.role, topic_of_key(each.key)), each)
    return sorted(distinct.values(), key=lambda each: not each.role.refers)[:_MAX_VALUES]


def _wraps(value: Json, reply: Reply) -> bool:
    """SDKs repeat a text, or the whole content, as the one member of its structured content."""
    if not isinstance(value, dict) or len(value) != 1:
        return False
    (only,) = value.values()
    blocks = only if isinstance(only, list) else ()
    return only == reply.text or any(
        isinstance(each, dict) and each.get("text") == reply.text for each in blocks
    )


def _in_json(root: Json, ours: tuple[str, str] | None) -> Iterator[Sighting]:
    messages = []
    pending: deque[tuple[Json, str, str, str]] = deque([(root, "json", "", "")])
    while pending:
        value, path, key, parent = pending.popleft()
        if isinstance(value, dict):
            is_map = len(value) > 0 and all(isinstance(member, dict) for member in value.values())
            for name, member in islice(value.items(), _MAX_VALUES):
                if is_map and (key or re.search(r"[\d./]", name)):
                    yield Sighting(name, f"{key} id" if re.search(r"\d", name) else key, listed=True)
                step = f".{name}" if re.fullmatch(r"[A-Za-z_]\w*", name) else f'["{name}"]'
                if '"' not in name:
                    pending.append((member, path + step, name, key))
        elif isinstance(value, list):
            holding = [item for item in value if ours and ours[0] in jsontext.dumps(item).decode()]
            if ours and holding:
                pending.append((holding[0], f'{path}[has="{ours[1]}"]', key, parent))
            else:
                pending += ((item, f"{path}[{at}]", key, parent) for at, item in enumerate(value[:_ITEMS]))
                if len(value) > 1:
                    pending.append((value[-1], f"{path}[-1]", key, parent))
        elif type(value) in (str, int):
            yield Sighting(
                value, key if topic_of_key(key) else f"{parent} {key}", path, listed=path.endswith("]")
            )
            if isinstance(value, str) and " " in value and key.lower() in ("message", "result", "text"):
                messages.append(value)
    for message in messages:
        yield from _ids_in(message, "", own_line=False)


def _in_prose(text: str, ours: tuple[str, str] | None) -> Iterator[Sighting]:
    own_line = next((line for line in text.splitlines() if ours and ours[0] in line), None)
    if ours and own_line and "\n" in text.strip():
        yield from _ids_in(own_line, f"(?m)^(?=.*{ours[1]}).*?", own_line=True)
    yield from _in_table(text, ours if own_line else None)
    yield from _labelled(text)
    yield from (Sighting(name, "file") for name in _FILE.findall(text))
    yield from (Sighting(name, "directory") for name in _FOLDER.findall(text))
    yield from _ids_in(text, "", own_line=False)
    heading = text.partition("\n")[0] if text.partition("\n")[0].endswith(":") else ""
    for line in _LISTED.finditer(text[len(heading) :]):
        if line[1].count(" ") < 4:
            yield Sighting(line[1], " ".join(words(heading)[-1:]), listed=True)
    for key, values in _IN_A_ROW.findall(text):
        yield from (Sighting(value, key, listed=True) for value in values.split(", ")[:_ITEMS])
    yield from (Sighting(value, key, listed=True) for key, value in _QUOTED.findall(text))


def _pattern(*parts: str) -> str:
    return BY_PATTERN + "".join(parts)


def _literal(text: str) -> str:
    return str(escape(re.escape(text).replace("\\ ", " ")))


def _labelled(text: str) -> Iterator[Sighting]:
    for found in _LABELLED.finditer(text):
        shape = f"[^{found['quote']}]+" if found["quote"] else r"#?([\w./-]*\w)"
        shape = f"({shape})" if found["quote"] else shape
        if value := re.compile(shape).match(text, found.end()):
            yield Sighting(value[1], found["key"], _pattern(r"\b", _literal(found[0]), shape))


def _ids_in(text: str, before: str, own_line: bool) -> Iterator[Sighting]:
    for found in islice(_ID_LIKE.finditer(text), _MAX_VALUES):
        value, label = found["value"], found["label"]
        if value.isdecimal():
            shape = r"\d+"
            if not (own_line or label) or re.match(r" [a-z]+s\b| [KMG]?B\b|%", text[found.end() :]):
                continue  # A count.
        elif re.fullmatch(_UUID, value):
            shape, label = _UUID, label if found["key"] else ""
        elif found["prefix"]:
            shape, label = _literal(found["prefix"]) + r"[\w-]+", ""
        else:
            sizes = f"{max(6, len(value) - 4)},{len(value) + 4}"  # A random number is not always as long.
            shape = r"[a-z]*\d\w*" if len(value) < 8 else rf"(?=[a-zA-Z]*\d)\w{{{sizes}}}"
        key = f"{found['prefix'] or found['key'] or ''} id"
        yield Sighting(value, key, _pattern(before, _literal(label), rf"\b({shape})\b"))


def _in_table(text: str, ours: tuple[str, str] | None) -> Iterator[Sighting]:
    if not (table := _TABLE.search(text)):
        return
    rows = [line for line in text[table.end() :].splitlines() if line.startswith("|")]
    own = [row for row in rows if ours and ours[0] in row]
    start = f"(?m)^(?=.*{ours[1]})" if ours and own else r"\|[-:| ]+\|\s*\n"
    for row in (own or rows)[:1]:
        for at, (title, cell) in enumerate(zip(table[1].split("|"), row[1:].split("|"), strict=False)):
            path = _pattern(start, rf"(?:\|[^|\n]*){{{at}}}\|[ `*]*([^|\n]*?)[ `*]*\|")
            yield Sighting(cell.strip(" `*"), title, path, listed=at == 0)
