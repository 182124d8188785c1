"""Reads a broken schema as its author probably meant it."""

from contextlib import suppress
from itertools import count

from farm.jsontext import Json, JsonObject
from farm.schema.document import TYPES

_MAX_NODES = 2_000
_MAX_DEPTH = 12
_MAX_SIZE = 1_000
_TYPE_NAMES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "dict": "object"}
_TYPE_NAMES |= {"list": "array", **{name: name for name in TYPES}}


def repaired(raw: Json, *, with_rules: bool) -> JsonObject:
    """A sound schema for an object, with the fields and types of `raw`, and its rules if asked."""
    if isinstance(raw, dict) and not isinstance(raw.get("type"), str) and "properties" not in raw:
        raw = {**raw, "properties": {key: member for key, member in raw.items() if _is_field(member)}}
    return {**_Repair(raw, with_rules).node(raw, 0), "type": "object"}


def _is_field(value: Json) -> bool:
    """Some authors write the fields where the schema's keywords belong."""
    return isinstance(value, dict) and "type" in value


def _is_scalar(value: Json) -> bool:
    return isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 1e300)


class _Repair:
    def __init__(self, root: Json, with_rules: bool) -> None:
        self._root = root
        self._with_rules = with_rules
        self._nodes = count()

    def node(self, raw: Json, depth: int) -> JsonObject:
        if isinstance(raw, str):
            raw = {"type": raw}
        if not isinstance(raw, dict) or depth > _MAX_DEPTH or next(self._nodes) > _MAX_NODES:
            return {}
        node = self._inherited(raw, depth)
        for name in raw["type"] if isinstance(raw.get("type"), list) else [raw.get("type")]:
            if isinstance(name, str) and name.lower() in _TYPE_NAMES:
                node["type"] = _TYPE_NAMES[name.lower()]
                break
        node |= {key: raw[key] for key in ("description", "format") if isinstance(raw.get(key), str)}
        node |= {"default": raw["default"]} if _is_scalar(raw.get("default")) else {}
        if "items" in raw:
            node["items"] = self.node(raw["items"], depth + 1)
        if isinstance(raw.get("properties"), dict):
            node |= self._members(raw, depth)
        return node | self._rules(raw) if self._with_rules else node

    def _inherited(self, raw: JsonObject, depth: int) -> JsonObject:
        for keyword in ("allOf", "anyOf", "oneOf"):
            if isinstance(raw.get(keyword), list) and raw[keyword]:
                return self.node(raw[keyword][0], depth + 1)
        if isinstance(raw.get("$ref"), str) and raw["$ref"].startswith("#/"):
            with suppress(LookupError, TypeError, ValueError):
                target = self._root
                for step in raw["$ref"].split("/")[1:]:
                    target = target[int(step) if isinstance(target, list) else step]
                return self.node(target, depth + 2)
        return {}

    def _members(self, raw: JsonObject, depth: int) -> JsonObject:
        members = dict(list(raw["properties"].items())[:_MAX_SIZE])
        listed = raw.get("required")
        if isinstance(members.get("required"), list):  # Put one level too deep.
            listed = members.pop("required")
        required = [
            name
            for name, member in members.items()
            if (isinstance(listed, list) and name in listed)
            or (isinstance(member, dict) and member.get("required") is True)
        ]
        return {"properties": {k: self.node(v, depth + 1) for k, v in members.items()}, "required": required}

    def _rules(self, raw: JsonObject) -> JsonObject:
        rules: JsonObject = {"pattern": raw["pattern"]} if isinstance(raw.get("pattern"), str) else {}
        for key in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
            if type(raw.get(key)) in (int, float) and _is_scalar(raw[key]):
                rules[key] = raw[key]
        for key in ("minLength", "maxLength", "minItems", "maxItems"):
            if type(raw.get(key)) is int and 0 <= raw[key] <= _MAX_SIZE:
                rules[key] = raw[key]
        listed = [raw["const"]] if "const" in raw else raw.get("enum")
        if isinstance(listed, list) and (choices := list(filter(_is_scalar, listed[:_MAX_SIZE]))):
            rules["enum"] = choices
        return rules
