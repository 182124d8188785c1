"""`${…}` in the values of a call."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Literal

from farm import jsontext
from farm.jsontext import Json, JsonObject, rebuild, walk

REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)\}")
"""`$${` stands for a plain `${`."""
BUILT_IN = ("n", "uuid")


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
    for _, leaf in walk(value):
        if isinstance(leaf, Slot):
            yield leaf.name
        elif isinstance(leaf, str):
            yield from (match[1].strip() or " " for match in REFERENCE.finditer(leaf) if match[1] is not None)


def whole_reference(text: str) -> str | None:
    match = REFERENCE.fullmatch(text)
    return match[1].strip() if match and match[1] else None


def escape(value: Json) -> Json:
    """The template that `fill` turns into this very value."""
    return rebuild(value, lambda text: text.replace("${", "$${"), only=str)


def fill(value: Json, look_up: Callable[[str], Json]) -> Json:
    """A string that is one reference and nothing else becomes the value itself, of whatever type."""
    return rebuild(value, partial(_filled, look_up))


def _filled(look_up: Callable[[str], Json], value: Json) -> Json:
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
    return rebuild(value, partial(_renamed, template_for))


def _renamed(template_for: Callable[[str], str], value: Json) -> Json:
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
