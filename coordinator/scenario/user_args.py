"""`${user.COLUMN}` in `--args`. Nothing else in those arguments is a variable."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from coordinator.scenario.feeds import fold
from coordinator.scenario.wanted import Wanted, usable
from farm.client import FarmError, Tool
from farm.jsontext import Json, JsonObject
from workers.calls.templates import Slot, escape, fill, references, whole_reference
from workers.identity import USER, Identity
from workers.storm.plan import Flow, Traffic

_ESCAPED_USE = re.compile(rf"\$(\$\{{{USER}\.[^{{}}]*\}})")


def uses_identity(arguments: JsonObject) -> bool:
    return any(references(_template(arguments, Wanted())))


def as_user(arguments: JsonObject, identity: Identity) -> JsonObject:
    """For calls that are made before the schemas are known, so every value is text."""
    filled: JsonObject = fill(_template(arguments, Wanted()), lambda name: _cell(name, identity))
    return filled


def personalize(
    traffic: Traffic, given: Mapping[str, JsonObject], tools: Sequence[Tool], identities: Sequence[Identity]
) -> Traffic:
    """Has each session fill these tools' arguments from its own row."""
    templates = {
        tool.name: _template(given[tool.name], Wanted.by(usable(tool.input_schema)))
        for tool in tools
        if tool.name in given
    }

    def personal(flow: Flow) -> Flow:
        name = traffic.rows[(step := flow.steps[-1]).row]
        if name not in templates:
            return flow
        variant = {"name": escape(name), "arguments": templates[name]}
        return replace(flow, steps=(replace(step, variants=(variant,), templated=True),))

    names = set(references(templates))
    learned: Sequence[JsonObject] = traffic.feeds.get(USER) or [{}] * len(identities)
    records = tuple(
        record | {name: _cell(name, identity) for name in names}
        for record, identity in zip(learned, identities, strict=True)
    )
    return replace(traffic, flows=tuple(map(personal, traffic.flows)), feeds={**traffic.feeds, USER: records})


def _template(value: Json, wanted: Wanted) -> Json:
    if isinstance(value, dict):
        return {key: _template(member, wanted.inside(key)) for key, member in value.items()}
    if isinstance(value, list):
        return [_template(item, wanted.inside(place)) for place, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    text = _ESCAPED_USE.sub(r"\1", escape(value))
    name = whole_reference(text)
    return Slot(name, "json") if name and wanted.kinds and "string" not in wanted.kinds else text


def _cell(reference: str, identity: Identity) -> str:
    column = reference.partition(".")[2]
    for title in (column, *(title for title in identity.cells if fold(title) == fold(column))):
        if title in identity.cells:
            return identity.cells[title]
    raise FarmError(f"--args uses ${{{reference}}}, and --identities has no column {column!r}.")
