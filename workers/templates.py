"""`${…}` in a scenario's values, and the paths that pick values out of a reply."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from operator import itemgetter
from typing import TYPE_CHECKING, Literal

from farm import jsontext
from farm.client import Reply
from farm.jsontext import Json, JsonObject

if TYPE_CHECKING:
    import regex

REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)\}")
"""`$${` stands for a plain `${`."""
BUILT_IN = ("n", "uuid")
BY_PATTERN = "regex:"
"""Starts a path that is a regular expression, whose first group picks from the reply's text."""
MISSING = object()

_ROOT = re.compile(r"(?:text$|json|result|error)(?=$|[.\[])")
_KEY = re.compile(r"""\.([^.\[\]\s*]+)|\[(-?[0-9]{1,9})\]|\["([^"]*)"\]|\['([^']*)'\]|\[has="([^"]*)"\]""")
_MATCH_SECS = 0.1


@dataclass(frozen=True, slots=True)
class Having:
    """In a path, the first item of a list that holds this text."""

    text: str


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


def compile_fill(template: Json) -> Callable[[JsonObject], Json]:
    """`fill` from a mapping, for a template that is filled many times."""
    if isinstance(template, Slot):
        return lambda values: template.shape(values[template.name])
    if not any(references(template)):
        constant = fill(template, str)
        return lambda values: constant
    if not isinstance(template, str):
        return lambda values: fill(template, values.__getitem__)
    if name := whole_reference(template):
        return itemgetter(name)
    form = REFERENCE.sub(lambda match: "${" if match[1] is None else "%s", template.replace("%", "%%"))
    names = [match[1].strip() for match in REFERENCE.finditer(template) if match[1] is not None]
    if len(names) == 1:
        return lambda values: form % as_text(values[names[0]])
    return lambda values: form % tuple([as_text(values[name]) for name in names])


def rename(value: Json, template_for: Callable[[str], str]) -> Json:
    """The template with each reference replaced by another template. A Slot's must be a whole reference."""
    if isinstance(value, dict):
        return {key: rename(item, template_for) for key, item in value.items()}
    if isinstance(value, list):
        return [rename(item, template_for) for item in value]
    if isinstance(value, Slot):
        return Slot(whole_reference(template_for(value.name)) or value.name, value.wants)
    if not isinstance(value, str):
        return value
    return REFERENCE.sub(
        lambda match: match[0] if match[1] is None else template_for(match[1].strip()), value
    )


def as_text(value: Json) -> str:
    if isinstance(value, str):
        return value
    return str(value) if type(value) is int else jsontext.dumps(value).decode()


def as_json(value: Json) -> Json:
    """What a text stands for, if it is JSON."""
    if isinstance(value, str):
        with suppress(ValueError):
            return jsontext.loads(value)
    return value


@cache
def split_path(path: str) -> tuple[str | int | Having, ...]:
    """The root, then the keys. Raises ValueError."""
    if path.startswith(BY_PATTERN):
        return ("text",)
    if not (match := _ROOT.match(path)):
        raise ValueError("write text, or start with json, result, error or regex:, as in json.items[0].id")
    parts: list[str | int | Having] = [match[0]]
    while (end := match.end()) < len(path):
        if not (match := _KEY.match(path, end)):
            raise ValueError(f'after {path[:end]} must come .key, [0] or ["key"]')
        key = match[match.lastindex or 0]
        parts.append(int(key) if match[2] else Having(key) if match[5] is not None else key)
    return tuple(parts)


def path_references(path: str) -> Iterator[str]:
    """Only a pattern and `[has="…"]` take variables."""
    if path.startswith(BY_PATTERN):
        return references(path)
    return references([key.text for key in split_path(path) if isinstance(key, Having)])


def pick(reply: Reply, path: str, look_up: Callable[[str], Json] = str) -> Json:
    """`text`, `json.…` (structured content, or else the text as JSON), `result.…`, `error.…` or `regex:…`.

    MISSING if the reply has no such value.
    """
    if path.startswith(BY_PATTERN):
        return pick_by_pattern(reply.text, path, look_up)
    root, *keys = split_path(path)
    value: Json = reply.text if root == "text" else reply.message.get(str(root), MISSING)
    if root == "json" and (value := reply.result.get("structuredContent")) is None:
        try:
            value = jsontext.loads(reply.text)
        except ValueError:
            return MISSING
    return descend(value, keys, look_up)


def descend(value: Json, keys: Sequence[str | int | Having], look_up: Callable[[str], Json]) -> Json:
    for key in keys:
        if not isinstance(value, dict | list):
            return MISSING
        if isinstance(key, Having):
            text = as_text(fill(key.text, look_up))
            items = value.values() if isinstance(value, dict) else value
            value = next((item for item in items if text in as_text(item)), MISSING)
            continue
        try:
            value = value[int(key)] if isinstance(value, list) else value[str(key)]
        except (LookupError, ValueError):
            return MISSING
    return value


def pick_by_pattern(text: str, path: str, look_up: Callable[[str], Json]) -> Json:
    if "${" in path:
        path = fill(path, lambda name: re.escape(as_text(look_up(name))))
    try:
        found = _compiled(path).search(text, timeout=_MATCH_SECS)
    except TimeoutError:
        return MISSING
    return found[1 if found.re.groups else 0] if found else MISSING


@lru_cache(maxsize=1024)
def _compiled(path: str) -> "regex.Pattern[str]":
    """The module's own cache takes as long as a short search."""
    import regex

    return regex.compile(path.removeprefix(BY_PATTERN), cache_pattern=False)
