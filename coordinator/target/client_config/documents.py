"""Reading a client's file, and finding the servers in it."""

import io
import re
import tomllib
from pathlib import Path

import rapidjson
from dotenv import dotenv_values
from dotenv.parser import parse_stream

from coordinator.reports.files import read_text
from farm.errors import FarmError
from farm.jsontext import JsonObject
from farm.protocol.messages import as_object

SERVER_KEYS = ("mcp", "context_servers", "mcp_servers", "servers", "mcpServers")

_MAX_BYTES = 16 << 20
_AS_EDITORS_ALLOW = rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS


def read_document(path: Path) -> JsonObject:
    text, is_toml = read_text(path, "config file", _MAX_BYTES), path.suffix.lower() == ".toml"
    try:
        return (
            tomllib.loads(text) if is_toml else as_object(rapidjson.loads(text, parse_mode=_AS_EDITORS_ALLOW))
        )
    except (ValueError, RecursionError) as error:
        why = re.sub(r"offset (\d+)", lambda at: _line_at(text, int(at[1])), str(error)).rstrip(".")
        raise FarmError(f"The config file {path} is not {'TOML' if is_toml else 'JSON'}: {why}.") from None


def _line_at(text: str, byte: int) -> str:
    return f"line {len(text.encode()[: byte + 1].splitlines()) or 1}"


def is_opencodes(entry: object) -> bool:
    fields = as_object(entry)
    return fields.get("type") == "remote" or isinstance(fields.get("command"), list)


def servers_in(document: JsonObject) -> JsonObject:
    mcp = as_object(document.get("mcp"))
    # OpenCode's stand directly under `mcp`, where other clients keep settings.
    servers = {name: entry for name, entry in mcp.items() if is_opencodes(entry)} | as_object(
        mcp.get("servers")
    )
    for key in SERVER_KEYS[1:]:
        servers |= as_object(document.get(key))
    # Claude Code keeps a project's own servers in the user's file, under the project's folder.
    projects = as_object(document.get("projects"))
    for folder in reversed((Path.cwd(), *Path.cwd().parents)):
        servers |= as_object(as_object(projects.get(str(folder))).get("mcpServers"))
    return servers


def read_env_file(path: Path) -> dict[str, str]:
    text = read_text(path, "envFile", _MAX_BYTES)
    for statement in parse_stream(io.StringIO(text)):
        if statement.error:  # The line is not quoted, since it may hold a secret.
            before = statement.original.string.partition(statement.original.string.strip())[0]
            line = statement.original.line + before.count("\n")
            raise FarmError(f"Line {line} of the envFile {path} is not NAME=VALUE.")
    return {
        name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value is not None
    }
