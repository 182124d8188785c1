"""Gives a scenario's values the types that a schema wants, and holds them to its rules."""

from collections.abc import Mapping
from contextlib import suppress

from coordinator.scenario.cells import convert
from coordinator.scenario.document import YamlNode
from coordinator.scenario.feeds import Column
from coordinator.scenario.mistakes import Mistakes, nearest, quote
from coordinator.scenario.wanted import Wanted
from farm.jsontext import Json, JsonObject
from farm.schema import Schema, Violation
from farm.schema.values import kind_of, pointer
from workers.calls.templates import Slot, as_text, fill, references, whole_reference
from workers.identity import USER

# What these say of a container holds whatever its members turn out to be.
_BLIND_TO_MEMBERS = {"type", "required", "additionalProperties", "dependentRequired", "false"}
_BLIND_TO_MEMBERS |= {"minItems", "maxItems", "minProperties", "maxProperties"}


class Values:
    def __init__(self, columns: Mapping[str, Column], mistakes: Mistakes) -> None:
        self._columns, self._mistakes = columns, mistakes
        self._cells: dict[str, list[Json]] = {name: column.cells for name, column in columns.items()}
        self._judged: set[tuple[str, Wanted]] = set()

    def records(self) -> dict[str, tuple[JsonObject, ...]]:
        """Each feed's, with every column as text and in each other type that was asked for."""
        feeds: dict[str, dict[str, list[Json]]] = {}
        for name, cells in self._cells.items():
            feeds.setdefault(name.partition(".")[0], {})[name] = cells
        return {
            feed: tuple(dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
            for feed, columns in feeds.items()
        }

    def template(self, node: YamlNode, wanted: Wanted, *, strict: bool = True) -> Json:
        """Without `strict`, a value may be wrong on purpose."""
        if isinstance(node.value, dict | list):
            members = {k: self.template(v, wanted.inside(k), strict=strict) for k, v in node.children()}
            return members if isinstance(node.value, dict) else list(members.values())
        name = whole_reference(node.value) if isinstance(node.value, str) else None
        if name is None:
            return _scalar(node, wanted.kinds, strict)
        if name in self._columns:
            return Slot(self._typed_column(name, wanted, strict))
        if strict and name == "uuid" and wanted.kinds and "string" not in wanted.kinds:
            self._mistakes.add(node.place, f"${{uuid}} is text, where the schema wants {min(wanted.kinds)}.")
        if wanted.kinds and wanted.kinds <= {"string", "null"}:
            return Slot(name, "text")
        return Slot(name, "json" if wanted.kinds and "string" not in wanted.kinds else None)

    def _typed_column(self, name: str, wanted: Wanted, strict: bool) -> str:
        """Returns the key under which records hold it. No reference has braces, so none can clash."""
        column, kinds = self._columns[name], wanted.kinds
        key = name if "string" in kinds or not kinds else f"{name}{{{'|'.join(sorted(kinds))}}}"
        if (key, wanted) in self._judged:
            return key
        if strict:
            self._judged.add((key, wanted))
        converted: dict[str, Json] = {}
        for record, cell in enumerate(column.cells):
            if cell in converted:
                continue
            try:
                converted[cell] = convert(cell, kinds, decimal_comma=column.decimal_comma)
                if strict and (objection := wanted.objection(converted[cell])):
                    raise ValueError(f"breaks the schema: {objection}")
            except ValueError as error:
                if strict:
                    shown = "this cell" if name.startswith(f"{USER}.") else quote(cell)  # It may be a token.
                    self._mistakes.add(column.place(record), f"{shown}, for ${{{name}}}, {error}.")
                    break
        self._cells[key] = [converted.get(cell, cell) for cell in column.cells]
        return key

    def check(self, arguments: Json, node: YamlNode, schema: Schema, whose: str) -> None:
        """Holds what is fixed to the schema. What is filled in later can't be judged."""
        for violation in schema.violations(fill(arguments, str)):
            at, inside = node, arguments
            for key in violation.path:
                if isinstance(key, str) and key not in at.keys:
                    break  # A generated value.
                at, inside = at[key], inside[key]
            else:
                if _is_certain(violation, inside):
                    self._report(violation, at, Wanted.by(schema), whose)

    def _report(self, violation: Violation, node: YamlNode, wanted: Wanted, whose: str) -> None:
        for step in violation.path:
            wanted = wanted.inside(step)
        place, hint = node.place, ""
        if violation.keyword == "additionalProperties":
            key = next((k for k in node.keys if k not in wanted.names and repr(k) in violation.message), None)
            if key is not None:
                place, hint = node.keys[key], f" {nearest(key, wanted.names)}"
        elif violation.keyword == "required" and not violation.path:
            hint = " Give it, or add `generate: true` to generate what args leaves out."
        where = f" at {pointer(violation.path)}" if violation.path else ""
        self._mistakes.add(
            place, f"the arguments of {whose} break its schema{where}: {violation.message}.{hint}"
        )


def _is_certain(violation: Violation, template: Json) -> bool:
    if not any(references(template)):
        return True
    return not isinstance(template, Slot) and violation.keyword in _BLIND_TO_MEMBERS


def _scalar(node: YamlNode, kinds: frozenset[str], strict: bool) -> Json:
    """YAML guesses the type of a scalar without quotes, and the schema knows better."""
    if node.bare is None or node.value is None:
        return node.value
    if not kinds or (not strict and as_text(node.value) == node.bare):
        return node.plain()
    kind = kind_of(node.value)
    if kind in kinds or (kind == "integer" and "number" in kinds):
        return node.plain() if "string" in kinds else node.value
    with suppress(ValueError):
        return convert(node.bare, kinds)
    return node.value
