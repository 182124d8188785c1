"""The places in a tool's arguments, and what each is for."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from random import Random

from farm.client import Tool
from farm.jsontext import Json, JsonObject
from farm.meaning import Effect, profile_of
from farm.meaning.profile import nouns_in
from farm.meaning.words import singular, word_set, words
from farm.protocol.messages import as_object
from farm.schema import SchemaError, hints
from farm.schema.generator import Generator
from farm.schema.schema import best_effort_schema
from farm.schema.shapes import Node, Shape
from farm.schema.values import Path
from workers.calls import NAME_PREFIX
from workers.learn import languages

_MAX_ARGUMENTS = 80
_MAX_ITEMS = 3
UNUSED_NAME = f"{NAME_PREFIX}0unused"
_UNUSED_NUMBER = 999_999_937
_UNUSED_IDS = ("6f0e0000-0000-4000-8000-00000000f0e0", "f0e0" * 6, "f0e0" * 10)


class Role(Enum):
    PATH = auto()
    ID = auto()
    NAME = auto()
    INDEX = auto()
    TEXT = auto()
    SQL = auto()
    OTHER = auto()

    @property
    def refers(self) -> bool:
        """Whether it may name a thing that exists."""
        return self in (Role.PATH, Role.ID, Role.NAME)


def _by_word(table: dict[Role, str]) -> dict[str, Role]:
    return {word: role for role, names in table.items() for word in names.split()}


FOLDER_WORDS = frozenset({"dir", "directory", "folder", "cwd", "root", "repo", "repository", "workdir"})
ROLE_OF_WORD = _by_word(
    {
        Role.PATH: "path file filename filepath dir directory folder cwd root workdir glob",
        Role.ID: "id uuid guid identifier handle sha hash pk",
        Role.NAME: "name title key slug label ref",
        Role.TEXT: "text content body message description comment note query search keyword term summary",
    }
)
_THINGS = word_set(
    "branch table user username project database collection bucket channel repo repository workspace "
    "document sheet target source src destination dest revision namespace"
)
_INDEX_WORDS = word_set("index idx row col column pos position line start end page slide number")
_NUMBERED = frozenset({"number", "num", "no"})
_SAYS_PATH = re.compile(r"^\W*(?:\w+ ){0,4}(?:path|file ?name|directory|folder)s?\b", re.IGNORECASE)
_SAYS_ID = re.compile(r"^\W*(?:\w+ ){0,3}(?:id|identifier|uuid)s?\b", re.IGNORECASE)
_SAYS_SQL = re.compile(r"SQL|\bSELECT\b|\bINSERT\b|DuckDB|Postgres")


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

    def fits(self, value: Json) -> bool:
        return self.shape.node.accepts(value) is not False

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
        self._seed, self.things = seed, things | _THINGS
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
        if isinstance(value, list) and not (is_table and any(map(node.accepts, languages.TABLES))):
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
            named = [singular(word) for word in words(keys[-1])]
            role = self._role(named, shape, about)
            if role is Role.INDEX and isinstance(path[-1], str) and named[-1] != words(keys[-1])[-1]:
                role = Role.OTHER  # A count, such as rows.
            topic = frozenset(word for word in named if word not in ROLE_OF_WORD and word not in _NUMBERED)
            if not topic and len(keys) > 1:
                topic = nouns_in(keys[-2])
            yield Argument(path, keys[-1], shape, about, value, role, topic, optional)

    def _documented(self, key: str) -> str:
        """Its line in a description that was a docstring."""
        line = rf"(?:^|[\s*`-]){re.escape(key)}[`*]*\s*(?:\([^)\n]*\))?(?::| -) *([^\n]+)"
        found = re.search(line, self.tool.description[:8000])
        return found[1][:1000] if found else ""

    def _role(self, named: list[str], shape: Shape, about: str) -> Role:
        last = named[-1] if named else ""
        if shape.choices is not None or shape.kind not in ("string", "integer", "number"):
            return Role.OTHER
        if hints.is_process_id(" ".join(named)):
            return Role.OTHER
        numbered = last in _NUMBERED and len(named) > 1 and named[-2] in self.things - _INDEX_WORDS
        if ROLE_OF_WORD.get(last) is Role.ID or numbered:
            return Role.ID
        if shape.kind != "string":
            if _SAYS_ID.match(about):
                return Role.ID
            is_index = not _INDEX_WORDS.isdisjoint(named) and {"max", "count", "per"}.isdisjoint(named)
            return Role.INDEX if is_index and shape.kind == "integer" else Role.OTHER
        about_tool = "" if "search" in words(self.tool.name) else self.tool.description[:500]
        says_sql = _SAYS_SQL.search(f"{about} {about_tool}") or "sql" in self.nouns
        if "sql" in named or (last in ("query", "statement") and says_sql):
            return Role.SQL
        if ROLE_OF_WORD.get(last) is Role.PATH or _SAYS_PATH.match(about):
            return Role.PATH
        if last in ("source", "src", "destination", "dest", "target", "from", "to") and "file" in self.nouns:
            return Role.PATH
        if hints.format_of(shape, " ".join(named)) not in (None, "uuid", "regex"):
            return Role.OTHER
        if _SAYS_ID.match(about):
            return Role.ID
        if last in ROLE_OF_WORD:
            return ROLE_OF_WORD[last]
        if "text" in named[:1] or last == "pattern":
            return Role.TEXT
        if (languages.is_known(last) and last not in _THINGS) or (
            last in ("source", "target") and "e.g" in about
        ):
            return Role.OTHER
        is_thing = last in self.things or last in ("from", "to", "parent")
        is_deleted = self.effect is Effect.DELETES and not shape.stated("default")
        return Role.NAME if is_thing or is_deleted else Role.OTHER
