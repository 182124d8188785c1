"""A GraphQL query spells out its own reply, but for the types of its leaves and which fields are lists."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from farm import jsontext
from farm.jsontext import Json
from farm.meaning.payloads import is_best_left_out, member_value
from farm.protocol.messages import as_object
from farm.upstream.messages import Request

_LONGEST_BODY, _MAX_DEPTH, _MAX_FIELDS = 100_000, 30, 5000
_OPENING = re.compile(r"\s*(?:#.*\n\s*)*+(?:(?:query|mutation|fragment)\b[^{]*)?\{\s*[A-Za-z_.]")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|#.*|\.\.\.|@?\w+|[{}():]')

_Selection: TypeAlias = list[tuple[str, "_Selection | None"]]
"""A fragment's name starts with three dots. One that is written in place has only those."""


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    """The same for every query with these fields."""
    reply: Json


def operation_of(request: Request) -> Operation | None:
    if b'"query"' not in request.body or len(request.body) > _LONGEST_BODY:
        return None
    query = as_object(jsontext.loads_or_none(request.body)).get("query")
    return _operation(query) if isinstance(query, str) and _OPENING.match(query) else None


@lru_cache(maxsize=512)
def _operation(query: str) -> Operation | None:
    tokens, heading, definitions = _without_arguments(query), list[str](), dict[str, _Selection]()
    for token in tokens:
        if token == "{":
            name = f"...{heading[1]}" if heading[:1] == ["fragment"] and heading[1:] else ""
            definitions.setdefault(name, _selection(tokens, 0))
        heading = [] if token == "{" else [*heading[:2], token]
    if not (data := _object(definitions.get("", []), definitions, iter(range(_MAX_FIELDS)), 0)):
        return None
    return Operation(f"{next(iter(data))[:60]}-{zlib.crc32(jsontext.dumps(data)):08x}", {"data": data})


def _without_arguments(query: str) -> Iterator[str]:
    depth = 0
    for token in _TOKEN.findall(query):
        if token in "()":
            depth += 1 if token == "(" else -1
        elif depth <= 0 and token[0] not in '"#@':
            yield token


def _selection(tokens: Iterator[str], depth: int) -> _Selection:
    fields: _Selection = []
    for token in tokens:
        if token == "}" or depth > _MAX_DEPTH:
            break
        if token == "{":
            fields[-1:] = [(fields[-1][0] if fields else "...", _selection(tokens, depth + 1))]
        elif token == ":":  # What came before is an alias, and names the member.
            next(tokens, None)
        elif fields[-1:] != [("...", None)]:
            fields.append((token, None))
        elif token == "on":
            next(tokens, None)
        else:
            fields[-1] = (f"...{token}", None)
    return fields


def _object(fields: _Selection, fragments: dict[str, _Selection], budget: Iterator[int], depth: int) -> Json:
    members: dict[str, Json] = {}
    for (name, inner), _ in zip(fields if depth < _MAX_DEPTH else (), budget, strict=False):
        if name.startswith("..."):
            members = _object(inner or fragments.get(name, []), fragments, budget, depth + 1) | members
            continue
        guess = member_value(name)
        if inner is None:
            members[name] = member_value(name, "string") if isinstance(guess, dict | list) else guess
        elif is_best_left_out(name):
            members[name] = []
        else:
            held = _object(inner, fragments, budget, depth + 1)
            is_list = isinstance(guess, list) and held.keys().isdisjoint(("nodes", "edges", "items"))
            members[name] = [held] if is_list else held
    return members
