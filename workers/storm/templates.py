"""`${…}` in a scenario's values, and the paths that pick values out of a reply."""

import re
from collections.abc import Callable, Iterator

from farm import jsontext
from farm.client import Reply
from farm.jsontext import Json

REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)\}")
"""`$${` stands for a plain `${`."""
BUILT_IN = ("n", "uuid")
MISSING = object()


def references(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield from (match[1].strip() for match in REFERENCE.finditer(value) if match[1] is not None)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references(item)


def fill(value: Json, look_up: Callable[[str], Json]) -> Json:
    """A string that is one reference and nothing else becomes the value itself, of whatever type."""
    if isinstance(value, dict):
        return {key: fill(item, look_up) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, look_up) for item in value]
    if not isinstance(value, str) or "${" not in value:
        return value
    if (whole := REFERENCE.fullmatch(value)) and whole[1] is not None:
        return look_up(whole[1].strip())
    return REFERENCE.sub(
        lambda match: "${" if match[1] is None else as_text(look_up(match[1].strip())), value
    )


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else jsontext.dumps(value).decode()


def pick(reply: Reply, path: str) -> Json:
    """`text`, `json.…` (structured content, or else the text as JSON) or `result.…`. MISSING if absent."""
    root, *keys = re.findall(r"[^.\[\]]+", path)
    value: Json = reply.text if root == "text" else reply.result
    if root == "json":
        try:
            value = value["structuredContent"] if "structuredContent" in value else jsontext.loads(reply.text)
        except ValueError:
            return MISSING
    for key in keys:
        try:
            value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError, ValueError):
            return MISSING
    return value
