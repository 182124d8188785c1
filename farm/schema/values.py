"""Small operations on JSON values. None changes its argument."""

import json
from collections.abc import Hashable

from farm.jsontext import Json
from farm.jsontext import Path as Path


def identity(value: Json) -> Hashable:
    """Equal exactly where JSON Schema calls two values equal: 1 is 1.0, but is not true."""
    if isinstance(value, dict):
        return frozenset([(key, identity(member)) for key, member in value.items()])
    if isinstance(value, list):
        return tuple(map(identity, value))
    return (bool, value) if isinstance(value, bool) else value


def kind_of(value: Json) -> str:
    """The name of the value's JSON Schema type."""
    if value is None:
        return "null"
    for python_type, kind in _KINDS:
        if isinstance(value, python_type):
            return kind
    return "number"


_KINDS = ((str, "string"), (bool, "boolean"), (int, "integer"), (dict, "object"), (list, "array"))


def at(value: Json, path: Path) -> Json:
    for step in path:
        value = value[step]
    return value


def replaced(value: Json, path: Path, new: Json) -> Json:
    """Copies only the containers along the path. The last step may be a new key."""
    containers = []
    for step in path[:-1]:
        containers.append(value)
        value = value[step]
    for container, step in zip(reversed([*containers, value]), reversed(path), strict=False):
        container = container.copy()
        container[step] = new
        new = container
    return new


def pointer(path: Path) -> str:
    """A JSON Pointer, except that the root is written `/`."""
    return "/" + "/".join(str(step).replace("~", "~0").replace("/", "~1") for step in path)


def brief(text: str, limit: int = 200) -> str:
    """One printable line. A long text loses its middle, since the reason usually comes last."""
    if len(text) > limit:
        text = f"{text[: limit // 2]}...{text[-limit // 2 :]}"
    return text if text.isprintable() else json.dumps(text)[1:-1]
