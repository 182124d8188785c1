"""Reading a client's file, and finding the servers in it."""

import io
import json
import re
import tomllib
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from coordinator.reports.files import read_bytes
from farm.errors import FarmError
from farm.jsontext import JsonObject
from farm.protocol.messages import as_object

SERVER_KEYS = ("context_servers", "mcp_servers", "servers", "mcpServers")

_MAX_BYTES = 16 << 20
# Editors allow comments and trailing commas. Strings are matched first, so that they stay whole.
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.S)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*+[}\]])")


def read_document(path: Path) -> JsonObject:
    text, is_toml = _read_text(path, "config file"), path.suffix.lower() == ".toml"
    try:
        if is_toml:
            return tomllib.loads(text)
        for pattern in (_COMMENT, _TRAILING_COMMA):
            text = pattern.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)
        return as_object(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise FarmError(f"The config file {path} is not {'TOML' if is_toml else 'JSON'}: {error}.") from None


def servers_in(document: JsonObject) -> JsonObject:
    servers = dict(as_object(as_object(document.get("mcp")).get("servers")))
    for key in SERVER_KEYS:
        servers |= as_object(document.get(key))
    # Claude Code keeps a project's own servers in the user's file, under the project's folder.
    projects = as_object(document.get("projects"))
    for folder in reversed((Path.cwd(), *Path.cwd().parents)):
        servers |= as_object(as_object(projects.get(str(folder))).get("mcpServers"))
    return servers


def read_env_file(path: Path) -> dict[str, str]:
    text = _read_text(path, "envFile")
    for statement in parse_stream(io.StringIO(text)):
        if statement.error:  # The line is not quoted, since it may hold a secret.
            before = statement.original.string.partition(statement.original.string.strip())[0]
            line = statement.original.line + before.count("\n")
            raise FarmError(f"Line {line} of the envFile {path} is not NAME=VALUE.")
    return {
        name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value is not None
    }


def _read_text(path: Path, what: str) -> str:
    content = read_bytes(path, what, _MAX_BYTES)
    try:
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except UnicodeError as error:
        raise FarmError(f"The {what} {path} is not UTF-8: {error}. Save it as UTF-8.") from None
