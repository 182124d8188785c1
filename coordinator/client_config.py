"""Taking a target from the file in which an editor or desktop client keeps its MCP servers."""

import io
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import msgspec
from dotenv import dotenv_values

from coordinator.reports.files import read_bytes
from coordinator.selection import suggest
from farm.client import FarmError, Http, Stdio, Target
from farm.jsontext import Json, JsonObject
from farm.protocol.messages import as_object

_MAX_BYTES = 16 << 20
# Editors allow comments and trailing commas. Strings are matched first, so that they stay whole.
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.S)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*+[}\]])")
_VARIABLE = re.compile(r"\$\{([^{}]+)\}")

_Scalar = str | int | float | bool


class _Entry(msgspec.Struct, rename="camel"):
    type: str | None = None
    command: str | None = None
    args: list[_Scalar] | None = None
    env: dict[str, _Scalar | None] | None = None
    env_file: str | None = None
    cwd: str | None = None
    url: str | None = None
    server_url: str | None = None
    http_url: str | None = None
    headers: dict[str, _Scalar] | None = None


def target_from_config(path: Path | str, name: str | None = None) -> Target:
    """Reads `mcpServers` or `servers`. `name` may be left out where the file has only one."""
    path = Path(path)
    servers = _read_servers(path)
    if name is None and len(servers) == 1:
        (name,) = servers
    if name not in servers:
        problem = (
            "has several servers; choose one with --server" if name is None else f"has no server {name!r}"
        )
        raise FarmError(f"{path} {problem}. {suggest(name or '', list(servers))}")
    try:
        return _target(msgspec.convert(servers[name], _Entry), path)
    except (ValueError, FarmError) as error:
        raise FarmError(f"{path}, server {name!r}: {error}") from None


def _read_servers(path: Path) -> JsonObject:
    content = read_bytes(path, "config file", _MAX_BYTES)
    try:
        text = content.decode(json.detect_encoding(content))
        for pattern in (_COMMENT, _TRAILING_COMMA):
            text = pattern.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)
        top = as_object(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise FarmError(f"The config file {path} is not JSON: {error}.") from None
    servers = {**as_object(as_object(top.get("mcp")).get("servers")), **as_object(top.get("servers"))}
    servers |= as_object(top.get("mcpServers"))
    # Claude Code keeps a project's own servers in the user's file, under the project's folder.
    projects = as_object(top.get("projects"))
    for folder in reversed((Path.cwd(), *Path.cwd().parents)):
        servers |= as_object(as_object(projects.get(str(folder))).get("mcpServers"))
    if not servers:
        raise FarmError(f"{path} lists no servers under `mcpServers` or `servers`.")
    return servers


def _target(entry: _Entry, path: Path) -> Target:
    folder = path.absolute().parent
    workspace = folder.parent if folder.name.startswith(".") else folder

    def expand(value: Json) -> str:
        text = value if isinstance(value, str) else json.dumps(value)
        return _VARIABLE.sub(lambda match: _variable(match[1], workspace), text)

    url = entry.url or entry.http_url or entry.server_url
    if bool(url) == bool(entry.command):
        raise FarmError("it needs either a `command` or a `url`.")
    if url:
        return Http(expand(url), {name: expand(value) for name, value in (entry.headers or {}).items()})
    program = expand(entry.command)
    whole_line = entry.args is None and not shutil.which(program) and not os.path.exists(program)
    command = [*(shlex.split(program) if whole_line else [program]), *map(expand, entry.args or ())]
    env = {name: expand(value) for name, value in (entry.env or {}).items() if value is not None}
    if entry.env_file:
        env = _read_env_file(workspace / expand(entry.env_file)) | env
    cwd = str(workspace / os.path.expanduser(expand(entry.cwd))) if entry.cwd else None
    in_project = folder.name in (".vscode", ".cursor") or path.name == ".mcp.json"
    if cwd is None and in_project and workspace.resolve() not in (Path.cwd(), Path.home().resolve()):
        cwd = str(workspace)  # Where its editor starts it, so that relative paths hold.
    return Stdio(command, env, cwd)


def _read_env_file(path: Path) -> dict[str, str]:
    lines = io.StringIO(read_bytes(path, "envFile", _MAX_BYTES).decode("utf-8-sig"), newline=None)
    return {name: value for name, value in dotenv_values(stream=lines).items() if value is not None}


def _variable(reference: str, workspace: Path) -> str:
    known = {"workspaceFolder": str(workspace), "workspaceFolderBasename": workspace.name}
    known |= {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
    if reference in known:
        return known[reference]
    if reference.startswith("input:"):
        name = re.sub(r"\W", "_", reference.removeprefix("input:")).upper()
        if name not in os.environ:
            raise FarmError(
                f"an editor would ask for ${{{reference}}}. Set the variable {name} to its value."
            )
        return os.environ[name]
    name, has_default, default = reference.removeprefix("env:").partition(":-")
    if name not in os.environ and not has_default:
        raise FarmError(f"it uses the variable {name}, which is not set.")
    return os.environ.get(name) or default
