"""Values in the small languages that tools commonly take: SQL, cell ranges, colours, revisions and the like."""

import re
from collections.abc import Iterator

from farm.jsontext import Json
from farm.meaning.words import singular, words

_BY_WORD: dict[str, tuple[Json, ...]] = {
    name: values
    for names, values in {
        "cell": ("A1", "B2", "D5"),
        "range": ("A1:B2", "A1:B3", "A1"),
        "formula": ("=SUM(1,2)", "1 + 2"),
        "expression expr equation": ("1 + 2", "x**2 - 1", "x + 1 = 2"),
        "variable symbol var": ("x",),
        "color colour fill": ("336699", "#336699", "red"),
        "revision rev commit ref sha target": ("HEAD", "main"),
        "sheet worksheet": ("Sheet1", "Sheet"),
        "column col": ("A", "name", "id"),
        "time": ("14:10", "2030-10-15T14:10:00Z", "2030-10-15 14:10:00"),
        "date day due deadline": ("2030-10-15", "2030-10-15T14:10:00Z"),
        "duration interval period ttl": ("1h", "PT1H", "60"),
        "pattern glob": ("*", "e", "**/*"),
        "font": ("Arial",),
        "language lang": ("en", "python"),
        "code snippet": ("x = 1",),
        "html": ("<p>Hello</p>",),
        "xml": ("<a>Hello</a>",),
        "yaml": ("name: example",),
        "csv": ("name,count\nexample,1",),
        "json data payload": ('{"name": "example"}',),
        "jsonpath": ("$",),
        "xpath": ("//*",),
        "selector": ("body",),
        "where condition filter": ("1 = 0",),
        "password passphrase": ("Example-passw0rd",),
        "priority": ("medium", "high"),
        "status state": ("open", "done", "pending", "active"),
    }.items()
    for name in names.split()
}
_STATEMENTS = {
    "create": "CREATE TABLE {new} (id INTEGER, name TEXT)",
    "select": "SELECT * FROM {table} LIMIT 10",
    "update": "UPDATE {own} SET name = 'example' WHERE id = 1",
    "insert": "INSERT INTO {own} (id, name) VALUES (1, 'example')",
    "delete": "DELETE FROM {table} WHERE 1 = 0",
    "alter": "ALTER TABLE {own} ADD COLUMN {new} TEXT",
    "drop": "DROP TABLE {own}",
}
_SYNONYMS = {"read": "select", "write": "update", "explain": "select"}
CATALOGUES = (
    "SELECT name FROM sqlite_master WHERE type = 'table'",
    "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'",
    "SHOW TABLES",
)
TABLES: tuple[Json, ...] = (
    [["name", "count"], ["a", 1], ["b", 2]],
    [["name", "count"], ["a", "1"], ["b", "2"]],
)
MAKES_TABLE = re.compile(r"CREATE TABLE (\S+)")


def is_known(word: str) -> bool:
    return word in _BY_WORD


def usual_texts(name: str, about: str) -> list[Json]:
    """By the argument's name or, failing that, by the first words of its description."""
    named = [singular(word) for word in reversed(words(name))]
    values = [value for word in named for value in _BY_WORD.get(word, ())]
    if "cell" in named and "end" in named:
        return values[1:] + values[:1]
    return values or [value for word in words(about)[:6] for value in _BY_WORD.get(word, ())]


def statements(*descriptions: str) -> Iterator[str]:
    """SQL that suits these words, likeliest first. `{table}` is any table, and `{own}` one that this run made."""
    for said in descriptions:
        verbs = {_SYNONYMS.get(word, word) for word in words(said)}
        yield from (statement for verb, statement in _STATEMENTS.items() if verb in verbs)
    yield from (_STATEMENTS["select"], *CATALOGUES, "SELECT 1", _STATEMENTS["create"])
