"""The items in a reply, and the way to its next page."""

import contextlib
import json
import re
from collections import defaultdict

from farm.jsontext import Json, walk
from farm.meaning.contents import as_data
from farm.meaning.paging import page_field
from farm.meaning.promises import names_a_cursor
from farm.meaning.words import words
from farm.protocol.messages import as_list, as_object
from farm.schema.values import Path
from workers.fuzz.cases.steps import Paging
from workers.fuzz.execute.transcript import Exchange

LINES = "\n"
"""Starts the path of the lines of one form, in a reply that is no JSON."""
ALIKE = "alike"
"""Comes next for lines that share only their punctuation, as a table's rows do with its header."""

_LONGEST_READ = 500_000
_OPENING = re.compile(r'^[\[{]|(?<=: )[\[{](?=\s*[{"])', re.M)
# An item's line opens with its id or number, after a label at most. Or it is one bare word, or a bullet with no label.
_ITEM = re.compile(r"(\W{0,6}(?:[^\W\d]{1,20}\W{1,4})?)\w*\d|()[\w./-]+$|([-*•] )[^:]+$")
_NUMBERING = re.compile(r"^\W{0,4}\d{1,4}[.)] ")
_CURSOR = re.compile(r"""\b(\w*(?:cursor|token|next))\W{0,2}[:=] ?["'`]?([^\s"'`,)]+)""", re.I)


def lists_in(exchange: Exchange) -> dict[Path, list[Json]]:
    """Its outermost lists, by their paths."""
    if (data := _data_of(exchange)) is not None:
        outermost = [(path, each) for path, each in walk(data, width=40) if int not in map(type, path)]
        keyed = {path: _records_by_key(each) for path, each in outermost if _records_by_key(each)}
        inner = ((path, each) for path, each in outermost if not any(path[: len(at)] == at for at in keyed))
        return keyed | {path: each for path, each in inner if isinstance(each, list)}
    text, lines = exchange.text[:_LONGEST_READ].strip(), defaultdict[Path, list[Json]](list)
    for line in filter(str.strip, text.splitlines() if "\n" in text else text.split(", ")):
        if found := _ITEM.match(line[:200]):
            lines[LINES, found.lastindex or 0, found[found.lastindex or 0]].append(_NUMBERING.sub("", line))
        elif (
            ":" not in (marks := re.sub(r"[\w\s]", "", line[:200]))[:2]
        ):  # Labelled lines may all be one item's.
            lines[LINES, ALIKE, marks].append(line)
    return dict(lines)


def _records_by_key(value: Json) -> list[Json]:
    members = as_object(value)
    shapes = {tuple(each) if isinstance(each, dict) else () for each in members.values()}
    is_a_list = len(members) > 1 and len(shapes) == 1 and all(shapes)
    return [{"key": key} | each for key, each in members.items()] if is_a_list else []


def next_page(paging: Paging, page: Exchange, number: int, items: int) -> Json:
    """What the paging argument is to be after page `number`, with so many items seen. None at the end."""
    if paging.by == "cursor":
        return cursor_in(page)
    return paging.first + (items if paging.by == "offset" else number)


def cursor_in(exchange: Exchange) -> Json:
    """None where it offers no next page."""
    if (data := _data_of(exchange)) is None:
        members = [(key, value.rstrip(".")) for key, value in _CURSOR.findall(exchange.text[-2000:])]
    else:
        outer = ((path, each) for path, each in walk(data, width=40) if path and int not in map(type, path))
        members = [(str(path[-1]), each) for path, each in outer]
    flags = [(page_field(key), value) for key, value in members if isinstance(value, bool)]
    if ("has-more", False) in flags or ("is-last", True) in flags:
        return None
    offered = [(key, value) for key, value in members if names_a_cursor(key) or page_field(key) == "next"]
    forward = [(key, value) for key, value in offered if {"next", "end"} & set(words(key))] or [
        (key, value) for key, value in offered if not {"prev", "previous", "start"} & set(words(key))
    ]
    cursors = (value for _, value in forward if value and type(value) in (str, int))
    return next((each for each in cursors if not re.match(r"(?i)none$|null$|https?:", str(each))), None)


def _data_of(exchange: Exchange) -> Json:
    structured = exchange.result.get("structuredContent")
    if any(isinstance(each, list) for _, each in walk(structured, width=40)):
        return structured
    # Python SDKs give each item of a list a block of its own.
    blocks = [as_data(str(as_object(each).get("text"))) for each in as_list(exchange.result.get("content"))]
    if len(blocks) > 1 and all(isinstance(each, dict) for each in blocks):
        return blocks
    text = exchange.text[:_LONGEST_READ]
    if start := _OPENING.search(text, 0, 300):
        with contextlib.suppress(ValueError, RecursionError):
            data, end = json.JSONDecoder().raw_decode(text, start.start())
            if end > len(text) / 2:
                return data
    return as_data(text)
