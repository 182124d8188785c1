"""A shortcut past jsonschema for the plain keywords that most schemas keep to. It only ever says "valid"."""

import operator
from collections.abc import Callable
from typing import TypeAlias

from farm.jsontext import Json, JsonObject

Check: TypeAlias = Callable[[Json], bool]

_MAX_SUBSCHEMAS = 500
_ANNOTATIONS = {"title", "description", "default", "examples", "format", "$defs", "definitions", "$schema"}
_ANNOTATIONS |= {"discriminator", "deprecated", "x-mcp-header"}
_TYPES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "string": (str,),
    "array": (list,),
    "object": (dict,),
}
_BOUNDS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
_SIZES = {
    "minLength": (str, operator.ge),
    "maxLength": (str, operator.le),
    "minItems": (list, operator.ge),
    "maxItems": (list, operator.le),
}


def surely_valid(root: Json) -> Check:
    """A test that is false for every invalid value, and for any that meets a keyword which it does not know."""
    return _Compiler(root).schema(root, ())


def _unsure(value: Json) -> bool:
    return False


def _all_of(checks: list[Check]) -> Check:
    def check(value: Json) -> bool:
        for each in checks:  # noqa: SIM110 (a generator takes twice as long)
            if not each(value):
                return False
        return True

    return checks[0] if len(checks) == 1 else check


class _Compiler:
    def __init__(self, root: Json) -> None:
        self._root, self._count = root, 0

    def schema(self, schema: Json, within: tuple[str, ...]) -> Check:
        """`within` holds the references that led here."""
        self._count += 1
        if schema is True:
            return lambda value: True
        if not isinstance(schema, dict) or self._count > _MAX_SUBSCHEMAS:
            return _unsure
        return _all_of([self._keyword(key, schema, within) for key in schema if key not in _ANNOTATIONS])

    def _keyword(self, keyword: str, schema: JsonObject, within: tuple[str, ...]) -> Check:
        given = schema[keyword]
        if keyword in _BOUNDS and type(given) in (int, float):
            holds = _BOUNDS[keyword]
            return lambda value: value is None or (type(value) in (int, float) and holds(value, given))
        if keyword in _SIZES:
            kind, holds = _SIZES[keyword]
            return lambda value: type(value) is not kind or holds(len(value), given)
        match keyword:
            case "type":
                types = {
                    each for name in ([given] if isinstance(given, str) else given) for each in _TYPES[name]
                }
                return lambda value: type(value) in types
            case "enum" | "const":
                texts = {each for each in (given if keyword == "enum" else [given]) if isinstance(each, str)}
                return lambda value: type(value) is str and value in texts
            case "required":
                names = set(given)
                return lambda value: type(value) is not dict or names <= value.keys()
            case "properties":
                members = {name: self.schema(member, within) for name, member in given.items()}
                return lambda value: (
                    type(value) is not dict
                    or all(members[name](member) for name, member in value.items() if name in members)
                )
            case "additionalProperties":
                declared, other = schema.get("properties", {}), self.schema(given, within)
                return lambda value: (
                    type(value) is not dict
                    or all(other(member) for name, member in value.items() if name not in declared)
                )
            case "items":
                item = self.schema(given, within)
                return lambda value: type(value) is not list or all(map(item, value))
            case "anyOf":
                options = [self.schema(option, within) for option in given]
                return lambda value: any(option(value) for option in options)
            case "$ref" if given not in within:
                _, *place = given.split("/")
                if (
                    given.startswith(("#/$defs/", "#/definitions/"))
                    and len(place) == 2
                    and place[1].isidentifier()
                ):
                    return self.schema(self._root[place[0]][place[1]], (*within, given))
        return _unsure
