"""The places in a tool's arguments, and what each is for."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random

from farm.client import Tool
from farm.jsontext import Json, JsonObject
from farm.meaning import profile_of, roles, samples
from farm.meaning.profile import nouns_in
from farm.meaning.roles import Role
from farm.meaning.words import singular_words, words
from farm.protocol.messages import as_object
from farm.schema import SchemaError, hints
from farm.schema.generator import Generator
from farm.schema.schema import best_effort_schema
from farm.schema.shapes import Node, Shape
from farm.schema.values import Path
from workers.calls import NAME_PREFIX

_MAX_ARGUMENTS = 80
_MAX_ITEMS = 3
UNUSED_NAME = f"{NAME_PREFIX}0unused"
_UNUSED_NUMBER = 999_999_937
_UNUSED_IDS = ("6f0e0000-0000-4000-8000-00000000f0e0", "f0e0" * 6, "f0e0" * 10)


@dataclass(frozen=True, eq=False)
class Argument:
    """A scalar, a table of them, or an object that declares no members."""

    path: Path
    name: str
    shape: Shape
    about: str
    generated: Json
    role: Role
    topic: frozenset[str]
    """The words of its name that say what it refers to: `task` in `task_id`."""
    optional: Path | None
    """The optional member that it is, or lies in."""
    _texts: dict[str, bool] = field(default_factory=dict, init=False, repr=False)
    """Whether each fits. Learning asks about the same ones again and again."""

    def fits(self, value: Json) -> bool:
        if not isinstance(value, str):
            return self.shape.node.accepts(value) is not False
        if value not in self._texts:
            self._texts[value] = self.shape.node.accepts(value) is not False
        return self._texts[value]

    def unused_value(self) -> Json:
        """A value that fits and names nothing, or None if there is none."""
        values: list[Json] = [UNUSED_NAME, str(_UNUSED_NUMBER), _UNUSED_NUMBER] * (
            self.shape.format != "uuid"
        )
        values += _UNUSED_IDS
        if isinstance(usual := self.generated, str) and (self.shape.patterns or self.shape.format):
            stem = usual.rstrip("0123456789")
            values += [f"{stem}{_UNUSED_NUMBER}", stem.ljust(len(usual), "9"), "GFQXZ", "gfqxz"]
        return next((value for value in values if value != usual and self.fits(value)), None)


class Signature:
    """A tool, with the arguments that it must and may be given."""

    def __init__(self, tool: Tool, seed: int, things: frozenset[str] = frozenset()) -> None:
        """`things` are the nouns in the names of all the server's tools."""
        self.tool, self.profile = tool, profile_of(tool)
        self.effect, self.nouns = self.profile.effect, self.profile.nouns
        self.schema = best_effort_schema({"type": "object", **as_object(tool.input_schema)}, seed)
        self.example: JsonObject = as_object(self.schema.example(seed))
        self.optional: dict[Path, Json] = {}
        """A plain value for each optional member."""
        self._seed, self.things = seed, things | roles.THINGS
        found = self._walk(self.example, self.schema.model.root, (), "", None)
        self.arguments = sorted(found, key=lambda argument: argument.optional is not None)[:_MAX_ARGUMENTS]

    @property
    def required(self) -> list[Argument]:
        return [argument for argument in self.arguments if argument.optional is None]

    def _walk(
        self, value: Json, node: Node, path: Path, about: str, optional: Path | None
    ) -> Iterator[Argument]:
        shape = next((each for each in node.shapes if each.is_kind(value)), None)
        if shape is None:
            return
        about = " ".join(map(str, shape.stated("description")))[:1000] or about
        is_table = isinstance(value, list) and value and isinstance(value[0], list) and path[-1:] != (0,)
        if isinstance(value, list) and not (is_table and any(map(node.accepts, samples.TABLES))):
            for index, item in enumerate(value[:_MAX_ITEMS]):
                yield from self._walk(item, shape.item(index), (*path, index), about, optional)
        elif isinstance(value, dict) and (shape.names or not path):
            for key in shape.names[:_MAX_ARGUMENTS]:
                member, place = shape.member(key), (*path, key)
                if key in value:
                    yield from self._walk(value[key], member, place, self._documented(key), optional)
                elif optional is None:
                    with suppress(SchemaError):
                        self.optional[place] = Generator(Random(self._seed), plain=True).value(member, key)
                        yield from self._walk(
                            self.optional[place], member, place, self._documented(key), place
                        )
        elif value is not None:
            keys = [step for step in path if isinstance(step, str)]
            role = self._role(keys[-1], isinstance(path[-1], int), shape, about)
            topic = roles.topic_of_argument(keys[-1])
            if not topic and len(keys) > 1:
                topic = nouns_in(keys[-2])
            yield Argument(path, keys[-1], shape, about, value, role, topic, optional)

    def _documented(self, key: str) -> str:
        """Its line in a description that was a docstring."""
        line = rf"(?:^|[\s*`-]){re.escape(key)}[`*]*\s*(?:\([^)\n]*\))?(?::| -) *([^\n]+)"
        found = re.search(line, self.tool.description[:8000])
        return found[1][:1000] if found else ""

    def _role(self, name: str, is_item: bool, shape: Shape, about: str) -> Role:
        if shape.choices is not None or shape.kind not in ("string", "integer", "number"):
            return Role.OTHER
        if shape.kind == "string":
            text_format = hints.format_of(shape, " ".join(singular_words(name)))
            return roles.role_of_text(
                name, about, self.things, self.tool, self.profile, text_format=text_format
            )
        role = roles.role_of_number(name, about, self.things, is_whole=shape.kind == "integer")
        is_count = (
            role is Role.INDEX and not is_item and singular_words(name)[-1] != words(name)[-1]
        )  # As `rows` is.
        return Role.OTHER if is_count else role
