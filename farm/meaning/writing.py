"""The arguments by which even a tool that only reads can write: a file to save to, and a statement."""

import re
from collections.abc import Iterator, Set

from farm.jsontext import Json, JsonObject, walk
from farm.meaning.words import singular_words, word_set
from farm.protocol.messages import as_list, as_object

_FILE = word_set("file filename filepath")
_PLACE = _FILE | word_set("path dir directory folder location")
_OUTPUT = word_set("out output outfile outdir dest destination save write export download dump")
_SAYS_PLACE = re.compile(r"\b(?:file(?:name)?|path|directory|folder)\b", re.IGNORECASE)
_SAYS_OUTPUT = re.compile(
    r"\b(?:saves?|writes?|store|export|download|dump|output|destination|(?:be|is|are) (?:saved|written))\b",
    re.IGNORECASE,
)
_STATEMENT = re.compile(
    r"\b(?:(?:insert|replace|merge)\s+(?:or \w+ )?into|update\s+\S+\s+set|delete\s+from|detach\s+delete"
    r"|(?:create|drop|alter|truncate)\s+(?:\w+ ){0,2}(?:table|index|view|schema|database|user|role|function))\b"
    r"|\b(?-i:INSERT|UPDATE|DELETE|DROP|CREATE|ALTER|TRUNCATE|MERGE|GRANT|REVOKE|ATTACH|VACUUM) +(?=[\w(\"'`])"
    r"|\bmutation\s*\w*\s*[({]",
    re.IGNORECASE,
)


def is_writing_statement(value: Json) -> bool:
    """In SQL, Cypher or GraphQL."""
    return isinstance(value, str) and _STATEMENT.search(value[:10_000]) is not None


def asks_to_write(arguments: Json, files: Set[str]) -> bool:
    """`files` are the names of its tool's files to save to."""
    return any(
        is_writing_statement(value) or (value and not files.isdisjoint(path[-1:]))
        for path, value in walk(arguments)
    )


def files_to_save_to(schema: Json) -> Iterator[tuple[str, bool]]:
    """The name of each such argument, at any depth, and whether it is required."""
    for _, node in walk(schema):
        required = as_list(as_object(node).get("required"))
        for name, declared in as_object(as_object(node).get("properties")).items():
            if _saves(name, as_object(declared), name in required):
                yield name, name in required


def for_reading(schema: Json) -> Json:
    """The schema without its files to save to, and without the statements that write among its examples."""
    return _without(schema, {name for name, _ in files_to_save_to(schema)})


def _saves(name: str, declared: JsonObject, is_required: bool) -> bool:
    named, about = singular_words(name), str(declared.get("description", ""))[:1000]
    if not named or declared.get("type") in ("integer", "number") or "enum" in declared:
        return False
    if named[0] in ("save", "write", "outfile", "outdir"):
        return True
    if named[-1] in _PLACE:
        # A file that the tool can do without is seldom the one that it reads.
        is_spare = named[-1] in _FILE and not is_required and not about
        return is_spare or not _OUTPUT.isdisjoint(named) or bool(_SAYS_OUTPUT.search(about))
    return named[-1] in _OUTPUT and bool(_SAYS_PLACE.search(about) or not (about or is_required))


def _without(node: Json, names: set[str]) -> Json:
    if isinstance(node, list):
        return [_without(item, names) for item in node if not is_writing_statement(item)]
    if not isinstance(node, dict):
        return _STATEMENT.sub("SELECT ", node) if isinstance(node, str) else node
    if isinstance(properties := node.get("properties"), dict):
        node = node | {"properties": {name: each for name, each in properties.items() if name not in names}}
    return {key: _without(member, names) for key, member in node.items()}
