"""Taking a target from the file in which an editor or desktop client keeps its MCP servers."""

import json
import os
import re
import shlex
import shutil
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
from msgspec import field

from coordinator.target.client_config.documents import (
    SERVER_KEYS,
    is_opencodes,
    read_document,
    read_env_file,
    servers_in,
)
from coordinator.target.client_config.variables import Expander, variable
from coordinator.target.selection import suggest
from farm.client import FarmError, Http, Stdio, Target
from farm.client.target import ToolFilter
from farm.jsontext import JsonObject
from farm.protocol.messages import as_list, as_object

__all__ = ["target_from_config"]

_PROJECT_FOLDERS = (".codex", ".cursor", ".gemini", ".opencode", ".vscode", ".zed")
_PROJECT_FILES = (".mcp.json", "opencode.json", "opencode.jsonc")
_ONLY_IN_GEMINI = {"excludeTools", "httpUrl", "includeTools", "trust"}

_Scalar = str | int | float | bool


class _ServerEntry(msgspec.Struct):
    command: str | None = None
    args: list[_Scalar] | None = None
    env: dict[str, _Scalar | None] | None = None
    env_file: str | None = field(default=None, name="envFile")
    cwd: str | None = None
    url: str | None = None
    server_url: str | None = field(default=None, name="serverUrl")
    http_url: str | None = field(default=None, name="httpUrl")
    headers: dict[str, _Scalar] | None = None
    include_tools: list[str] | None = field(default=None, name="includeTools")
    exclude_tools: list[str] | None = field(default=None, name="excludeTools")
    switched_off_tools: list[str] | None = field(default=None, name="disabledTools")
    settings: object = None
    # Codex's.
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    bearer_token_env_var: str | None = None
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = []


def target_from_config(path: Path | str, name: str | None = None) -> Target:
    """`name` may be left out where the file has only one server that is enabled."""
    path = Path(path)
    document = read_document(path)
    if not (servers := servers_in(document)):
        raise FarmError(f"{path} lists no servers under any of {', '.join(SERVER_KEYS)}.")
    enabled = [name for name, entry in servers.items() if _is_enabled(as_object(entry))] or list(servers)
    if name is None and len(enabled) == 1:
        (name,) = enabled
    if name not in servers:
        problem = (
            "has several servers; choose one with --server" if name is None else f"has no server {name!r}"
        )
        raise FarmError(f"{path} {problem}. {suggest(name or '', list(servers))}")
    try:
        entry = msgspec.convert(_flattened(servers[name]), _ServerEntry)
        target = _target(entry, path, _expander(path, document, name))
    except (ValueError, FarmError) as error:
        raise FarmError(f"{path}, server {name!r}: {error}") from None
    if is_opencodes(servers[name]):
        return replace(target, tool_filter=_opencodes_filter(name, document))
    return replace(target, tool_filter=_tool_filter(entry, document))


def _is_enabled(entry: JsonObject) -> bool:
    return entry.get("enabled") is not False and entry.get("disabled") is not True


def _flattened(entry: object) -> object:
    """Zed once wrote `command: {path, args, env}`, and OpenCode writes a list."""
    if isinstance(entry, dict) and isinstance(words := entry.get("command"), list) and words:
        return entry | {
            "command": words[0],
            "args": words[1:],
            "env": entry.get("environment", entry.get("env")),
        }
    if isinstance(entry, dict) and isinstance(command := entry.get("command"), dict):
        return entry | command | {"command": command.get("path")}
    return entry


def _expander(path: Path, document: JsonObject, name: str) -> Expander:
    """Only Gemini CLI expands `$VAR`, and Codex and Zed expand nothing. Elsewhere a `$` may be a password's."""
    folder = path.absolute().parent
    workspace = folder.parent if folder.name.startswith(".") else folder
    if is_opencodes(servers_in(document)[name]):
        return Expander("opencode", workspace, folder)
    if any(name in as_object(document.get(key)) for key in ("mcp_servers", "context_servers")):
        return Expander("none", workspace)
    entries = list(map(as_object, as_object(document.get("mcpServers")).values()))
    named_so = path.name == "settings.json" or "gemini" in path.name.lower()
    is_gemini = bool(entries) and (named_so or any(_ONLY_IN_GEMINI & entry.keys() for entry in entries))
    return Expander("braces-or-bare" if is_gemini else "braces", workspace)


def _target(entry: _ServerEntry, path: Path, expand: Expander) -> Target:
    url = entry.url or entry.http_url or entry.server_url
    if url and not entry.command:
        return Http(expand(url), _headers(entry, expand))
    if url or not entry.command:
        extension = " An extension's server has neither." * (entry.settings is not None)
        raise FarmError(f"it needs either a `command` or a `url`.{extension}")
    program, workspace = expand(entry.command, for_a_shell=True), expand.workspace
    whole_line = entry.args is None and not shutil.which(program) and not os.path.exists(program)
    command = shlex.split(program) if whole_line else [program]
    command += [expand(_text(word), for_a_shell=True) for word in entry.args or ()]
    env = {name: expand(_text(value)) for name, value in (entry.env or {}).items() if value is not None}
    if entry.env_file:
        env = read_env_file(workspace / os.path.expanduser(expand(entry.env_file))) | env
    cwd = str(workspace / os.path.expanduser(expand(entry.cwd))) if entry.cwd else None
    in_project = path.absolute().parent.name in _PROJECT_FOLDERS or path.name in _PROJECT_FILES
    in_project = in_project and workspace.name != "opencode"  # The user's own file.
    if cwd is None and in_project and workspace.resolve() not in (Path.cwd(), Path.home().resolve()):
        cwd = str(workspace)  # Where its editor starts it, so that relative paths hold.
    return Stdio(command, env, cwd)


def _headers(entry: _ServerEntry, expand: Expander) -> dict[str, str]:
    headers = {
        name: expand(_text(value)) for name, value in (entry.headers or {}).items()
    } | entry.http_headers
    # Codex leaves out a header whose variable is empty or not set.
    headers |= {name: os.environ[var] for name, var in entry.env_http_headers.items() if os.environ.get(var)}
    if entry.bearer_token_env_var:
        headers["Authorization"] = f"Bearer {variable(entry.bearer_token_env_var)}"
    return headers


def _tool_filter(entry: _ServerEntry, document: JsonObject) -> ToolFilter:
    # Gemini CLI also excludes for the whole file, and allows `name(arguments)` among those included.
    everywhere = [
        *as_list(document.get("excludeTools")),
        *as_list(as_object(document.get("tools")).get("exclude")),
    ]
    excluded = [*(entry.exclude_tools or ()), *(entry.switched_off_tools or ()), *entry.disabled_tools]
    included = entry.enabled_tools if entry.include_tools is None else entry.include_tools
    return ToolFilter(
        None if included is None else frozenset(name.partition("(")[0] for name in included),
        frozenset(map(str, excluded + everywhere)),
    )


def _opencodes_filter(server: str, document: JsonObject) -> ToolFilter:
    """Its rules name a tool as `server_tool`."""
    prefix = re.sub(r"[^\w-]", "_", server) + "_"
    rules = [(pattern, on is not False) for pattern, on in as_object(document.get("tools")).items()]
    rules += [
        (pattern, action != "deny") for pattern, action in as_object(document.get("permission")).items()
    ]
    if not any(allowed and pattern.startswith(prefix) for pattern, allowed in rules):
        # A whole server is switched off to keep it for one agent. Choosing it here switches it on.
        rules = [rule for rule in rules if not fnmatchcase(f"{prefix}*", rule[0])]
    return ToolFilter(rules=tuple(rules), prefix=prefix if rules else "")


def _text(value: _Scalar) -> str:
    return value if isinstance(value, str) else json.dumps(value)
