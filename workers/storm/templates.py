"""`${…}` in a scenario's values, and the paths that pick values out of a reply."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Literal

from farm import jsontext
from farm.client import Reply
from farm.jsontext import Json

REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)\}")
"""`$${` stands for a plain `${`."""
BUILT_IN = ("n", "uuid")
MISSING = object()

_ROOT = re.compile(r"(?:text$|json|result|error)(?=$|[.\[])")
_KEY = re.compile(r"""\.([^.\[\]\s*]+)|\[(-?[0-9]{1,9})\]|\["([^"]*)"\]|\['([^']*)'\]""")


@dataclass(frozen=True, slots=True)
class Slot:
    """A reference that is a whole value, with what the schema wants there."""

    name: str
    wants: Literal["text", "json"] | None = None

    def shape(self, value: Json) -> Json:
        if self.wants == "text" and isinstance(value, int | float):
            return as_text(value)
        return as_json(value) if self.wants == "json" else value


def references(value: Json) -> Iterator[str]:
    """Their names. An empty one is given as a space, so that `any` sees it."""
    if isinstance(value, Slot):
        yield value.name
    elif isinstance(value, str):
        yield from (match[1].strip() or " " for match in REFERENCE.finditer(value) if match[1] is not None)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references(item)


def whole_reference(text: str) -> str | None:
    match = REFERENCE.fullmatch(text)
    return match[1].strip() if match and match[1] else None


def escape(value: Json) -> Json:
    """The template that `fill` turns into this very value."""
    if isinstance(value, dict):
        return {key: escape(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(escape, value))
    return value.replace("${", "$${") if isinstance(value, str) else value


def fill(value: Json, look_up: Callable[[str], Json]) -> Json:
    """A string that is one reference and nothing else becomes the value itself, of whatever type."""
    if isinstance(value, dict):
        return {key: fill(item, look_up) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, look_up) for item in value]
    if isinstance(value, Slot):
        return value.shape(look_up(value.name))
    if not isinstance(value, str) or "${" not in value:
        return value
    if name := whole_reference(value):
        return look_up(name)
    return REFERENCE.sub(
        lambda match: "${" if match[1] is None else as_text(look_up(match[1].strip())), value
    )


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else jsontext.dumps(value).decode()


def as_json(value: Json) -> Json:
    """What a text stands for, if it is JSON."""
    if isinstance(value, str):
        with suppress(ValueError):
            return jsontext.loads(value)
    return value


@cache
def split_path(path: str) -> tuple[str | int, ...]:
    """The root, then the keys. Raises ValueError."""
    if not (match := _ROOT.match(path)):
        raise ValueError("write text, or start with json, result or error, as in json.items[0].id")
    parts: list[str | int] = [match[0]]
    while (end := match.end()) < len(path):
        if not (match := _KEY.match(path, end)):
            raise ValueError(f'after {path[:end]} must come .key, [0] or ["key"]')
        parts.append(int(match[2]) if match[2] else match[match.lastindex or 0])
    return tuple(parts)


def pick(reply: Reply, path: str) -> Json:
    """`text`, `json.…` (structured content, or else the text as JSON), `result.…` or `error.…`. Or MISSING."""
    root, *keys = split_path(path)
    value: Json = reply.text if root == "text" else reply.message.get(str(root), MISSING)
    if root == "json" and (value := reply.result.get("structuredContent")) is None:
        try:
            value = jsontext.loads(reply.text)
        except ValueError:
            return MISSING
    for key in keys:
        if not isinstance(value, dict | list):
            return MISSING
        try:
            value = value[int(key)] if isinstance(value, list) else value[str(key)]
        except (LookupError, ValueError):
            return MISSING
    return value
