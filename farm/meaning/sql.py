"""Ordinary SQL statements, in the dialect that a server's refusals show."""

import re
from collections.abc import Iterator

from farm.meaning.words import words

_STATEMENTS = {
    "create": "CREATE TABLE {new} (id INTEGER, name TEXT)",
    "select": "SELECT * FROM {table} LIMIT 10",
    "update": "UPDATE {own} SET name = 'example' WHERE id = 1",
    "insert": "INSERT INTO {own} (id, name) VALUES (1, 'example')",
    "delete": "DELETE FROM {table} WHERE 1 = 0",
    "alter": "ALTER TABLE {own} ADD COLUMN {new} TEXT",
    "drop": "DROP TABLE {own}",
    "constant": "SELECT 1",
}
_SYNONYMS = {"read": "select", "write": "update", "explain": "select"}
_IN_SCHEMA = "SELECT table_name FROM information_schema.tables WHERE "
# How each shows in a refusal, and the statements that it words in its own way.
_DIALECTS = {
    r"sqlite(?!_master)|no such table|near \".*\": syntax": {
        "tables": "SELECT name FROM sqlite_master WHERE type = 'table'"
    },
    r"postgres|psycopg|relation \".*\" does not|syntax error at or near": {
        "tables": _IN_SCHEMA + "table_schema = 'public'"
    },
    r"mysql|mariadb|\bER_[A-Z]|Table '\w+\.\w+' doesn": {"tables": "SHOW TABLES"},
    r"sql ?server|Incorrect syntax near|Invalid object name": {
        "tables": _IN_SCHEMA + "table_type = 'BASE TABLE'",
        "select": "SELECT TOP 10 * FROM {table}",
        "create": "CREATE TABLE {new} (id INTEGER, name VARCHAR(100))",
        "alter": "ALTER TABLE {own} ADD {new} VARCHAR(100)",
    },
    r"\bORA-\d": {
        "tables": "SELECT table_name FROM user_tables",
        "select": "SELECT * FROM {table} FETCH FIRST 10 ROWS ONLY",
        "create": "CREATE TABLE {new} (id INTEGER, name VARCHAR2(100))",
        "alter": "ALTER TABLE {own} ADD {new} VARCHAR2(100)",
        "constant": "SELECT 1 FROM dual",
    },
    r"DB::Exception|clickhouse": {
        "tables": "SHOW TABLES",
        "create": "CREATE TABLE {new} (id Int32, name String) ENGINE = MergeTree ORDER BY id",
    },
}
CATALOGUES = tuple(dict.fromkeys(each["tables"] for each in _DIALECTS.values()))
MAKES_TABLE = re.compile(r"CREATE TABLE (\S+)")


def dialect_of(refusal: str) -> str | None:
    return next((sign for sign in _DIALECTS if re.search(sign, refusal[:400], re.IGNORECASE)), None)


def statements(dialect: str | None, *descriptions: str) -> Iterator[str]:
    """SQL that suits these words, likeliest first. `{table}` is any table, and `{own}` one that this run made."""
    wording = _STATEMENTS | _DIALECTS.get(dialect or "", {})
    for said in descriptions:
        verbs = {_SYNONYMS.get(word, word) for word in words(said)} - {"constant"}
        yield from (wording[verb] for verb in _STATEMENTS if verb in verbs)
    catalogues = [wording["tables"]] if dialect else CATALOGUES[:3]
    yield from (wording["select"], *catalogues, wording["constant"], wording["create"])
