"""Builders for the planted schemas, and a validator for their keywords that costs nothing to import."""

import re

from farm.jsontext import HugeNumber

BOOLEAN = {"type": "boolean"}
_TYPES = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}


def record(optional=(), /, **properties):
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


def string(**keywords):
    return {"type": "string", **keywords}


def integer(minimum=None, maximum=None, **keywords):
    bounds = {"minimum": minimum, "maximum": maximum}
    return {
        "type": "integer",
        **{key: bound for key, bound in bounds.items() if bound is not None},
        **keywords,
    }


def number(minimum=-1e9, maximum=1e9):
    return {"type": "number", "minimum": minimum, "maximum": maximum}


def array(items, **keywords):
    return {"type": "array", "items": items, **keywords}


def choice(*values):
    return string(enum=list(values))


def union(*branches):
    return {"anyOf": list(branches)}


def nullable(schema):
    return union(schema, {"type": "null"})


def problems(value, schema, root, path="arguments"):
    """Yields what is wrong with `value`. As the JSON Schema default has it, `format` is not checked."""
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    if "anyOf" in schema and all(any(problems(value, each, root)) for each in schema["anyOf"]):
        yield f"{path} matches none of its alternatives"
    if "type" not in schema:
        return
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) not in _TYPES[schema["type"]]:
        yield f"{path} must be {'a smaller number' if isinstance(value, HugeNumber) else schema['type']}"
    elif value not in schema.get("enum", [value]):
        yield f"{path} must be one of {', '.join(schema['enum'])}"
    elif isinstance(value, dict):
        yield from (f"{path}.{name} is required" for name in schema.get("required", ()) if name not in value)
        for name, inner in schema.get("properties", {}).items():
            if name in value:
                yield from problems(value[name], inner, root, f"{path}.{name}")
    elif isinstance(value, list):
        yield from _outside(len(value), schema, "minItems", "maxItems", path)
        for index, item in enumerate(value):
            yield from problems(item, schema["items"], root, f"{path}[{index}]")
    elif isinstance(value, str):
        yield from _outside(len(value), schema, "minLength", "maxLength", path)
        if "pattern" in schema and not re.fullmatch(schema["pattern"], value):
            yield f"{path} must match {schema['pattern']}"
    elif value is not None:
        yield from _outside(value, schema, "minimum", "maximum", path)


def _outside(size, schema, least, most, path):
    if size < schema.get(least, size):
        yield f"{path} has a {least} of {schema[least]}"
    if size > schema.get(most, size):
        yield f"{path} has a {most} of {schema[most]}"
