import json

import pytest

from coordinator.target.client_config import target_from_config
from farm.client import FarmError, Http, Stdio
from tests.support import MOCK, run

DESKTOP = {"mcpServers": {"files": {"command": "npx", "args": ["-y", "café", 8], "env": {"DEBUG": True}}}}
FILES = Stdio(["npx", "-y", "café", "8"], {"DEBUG": "true"})


@pytest.fixture
def save(tmp_path):
    def save(content, name="config.json", encoding="utf-8"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(
            content if isinstance(content, str) else json.dumps(content, ensure_ascii=False), encoding
        )
        return path

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_claude_desktop(save, encoding):
    assert target_from_config(save(DESKTOP, encoding=encoding)) == FILES


def test_claude_code_with_variables(save, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "abc")
    entry = {"type": "http", "url": "${UNSET_BASE:-http://localhost}/mcp", "headers": {"X": "a ${API_TOKEN}"}}
    path = save({"mcpServers": {"api": entry, "other": {}}}, ".mcp.json")
    assert target_from_config(path, "api") == Http("http://localhost/mcp", {"X": "a abc"})


def test_claude_code_keeps_servers_by_project(save, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    projects = {str(tmp_path): DESKTOP, "/elsewhere": {"mcpServers": {"other": {"command": "x"}}}}
    assert target_from_config(save({"projects": projects}, ".claude.json")) == FILES


def test_cursor_starts_a_server_in_its_project(save, monkeypatch, tmp_path):
    monkeypatch.setenv("KEY", "abc")
    entry = {"command": "python server.py", "env": {"K": "${env:KEY}"}}
    path = save({"mcpServers": {"a": entry}}, ".cursor/mcp.json")
    assert target_from_config(path) == Stdio(["python", "server.py"], {"K": "abc"}, str(tmp_path))


def test_vs_code_with_comments_commas_and_inputs(save, monkeypatch, tmp_path):
    monkeypatch.setenv("API_KEY", "abc")
    text = """{ // "servers": 1
      "inputs": [{"id": "api-key"}], /* a, } */
      "servers": {"a": {"command": "node", "args": ["${workspaceFolder}/s.js", "//x,]", "${input:api-key}",],
        "cwd": "src",},},
    }"""
    expected = Stdio(["node", f"{tmp_path}/s.js", "//x,]", "abc"], cwd=f"{tmp_path}/src")
    assert target_from_config(save(text, ".vscode/mcp.json")) == expected
    assert target_from_config(save({"mcp": {"servers": DESKTOP["mcpServers"]}}, "settings.json")) == FILES


@pytest.mark.parametrize(
    ("content", "name", "words"),
    [
        ('{\n// c\n"a" 1}', None, "not JSON.*line 3"),
        ("[" * 100_000, None, "not JSON"),
        ([], None, "lists no servers"),
        (DESKTOP, "file", "Did you mean 'files'"),
        ({"servers": {"a": {}, "b": {}}}, None, "--server.*a, b"),
        ({"servers": {"a": {}}}, None, "either a `command` or a `url`"),
        ({"servers": {"a": {"command": "x", "args": "-y"}}}, None, "args"),
        ({"servers": {"a": {"command": "x 'y"}}}, None, "quotation"),
        ({"servers": {"a": {"url": "ws://localhost"}}}, None, "not an HTTP URL"),
        ({"servers": {"a": {"url": "${NOT_SET_HERE}"}}}, None, "NOT_SET_HERE, which is not set"),
        ({"servers": {"a": {"url": "${input:not-set}"}}}, None, "Set the variable NOT_SET"),
    ],
    ids=range(11),
)
def test_a_bad_file_names_its_fault(save, content, name, words):
    with pytest.raises(FarmError, match=words):
        target_from_config(save(content), name)


def test_an_env_file_is_read_and_env_overrides_it(save):
    save('# Local settings\r\nexport KEY="a b"\r\nMODE=file\r\n', ".env", "utf-8-sig")
    entry = {"command": "node", "args": [], "envFile": "${workspaceFolder}/.env", "env": {"MODE": "entry"}}
    target = target_from_config(save({"servers": {"one": entry}}, ".vscode/mcp.json"))
    assert target.env == {"KEY": "a b", "MODE": "entry"}


@pytest.mark.parametrize(
    ("content", "encoding", "words"),
    [
        (None, None, r"Cannot read the envFile \S+/.env: No such file"),
        ("KEY=café", "cp1252", r"/.env:1: .*Save the envFile as UTF-8"),
        ("KEY=a", "utf-16", "Save the envFile as UTF-8"),
        ("A=1\n\n\nKEY='hunter22\n", "utf-8", r"Line 4 of the envFile \S+/.env is not NAME=VALUE.$"),
    ],
)
def test_a_bad_env_file_is_the_one_named(save, content, encoding, words):
    if content:
        save(content, ".env", encoding)
    with pytest.raises(FarmError, match=words):
        target_from_config(save({"servers": {"one": {"command": "node", "envFile": ".env"}}}))


@pytest.mark.parametrize(
    ("file", "more", "expanded"),
    [(".gemini/settings.json", {}, True), ("any.json", {"trust": True}, True), (".mcp.json", {}, False)],
)
def test_only_gemini_expands_a_bare_variable(save, monkeypatch, file, more, expanded):
    monkeypatch.setenv("KEY", "abc")
    entry = {"command": "sh", "args": ["-c", "$KEY $OWN $1"], "env": {"OWN": "a$KEY-${KEY}"}, **more}
    target, key = target_from_config(save({"mcpServers": {"a": entry}}, file)), "abc" if expanded else "$KEY"
    assert (target.command[2], target.env) == (f"{key} $OWN $1", {"OWN": f"a{key}-abc"})


def test_an_unset_bare_variable_is_never_sent_as_a_token(save):
    entry = {"httpUrl": "http://localhost/mcp", "headers": {"Authorization": "Bearer $NOT_SET_HERE"}}
    with pytest.raises(FarmError, match="NOT_SET_HERE, which is not set"):
        target_from_config(save({"mcpServers": {"a": entry}}))


def test_opencode(save, monkeypatch, tmp_path):
    monkeypatch.setenv("KEY", "abc")
    save("from-file\n", "token")
    local = {"type": "local", "command": ["my server", "$X", "{env:KEY}"], "environment": {"K": "{env:KEY}"}}
    remote = {
        "type": "remote",
        "url": "http://localhost/mcp",
        "headers": {"X": "{file:token}"},
        "enabled": False,
    }
    path = save({"mcp": {"db": local, "api": remote, "timeout": {"startup": 5}}}, "opencode.jsonc")
    assert target_from_config(path) == Stdio(["my server", "$X", "abc"], {"K": "abc"}, str(tmp_path))
    assert target_from_config(path, "api") == Http("http://localhost/mcp", {"X": "from-file"})


@pytest.mark.parametrize(
    ("rules", "allowed"),
    [
        ({"tools": {"db_drop*": False, "bash": False}}, ["get", "put"]),
        ({"permission": {"*": "deny", "db_get": "allow"}}, ["get"]),
        ({"tools": {"db*": False}, "permission": {"*_put": "deny"}}, ["get", "drop_all"]),
    ],
)
def test_opencode_switches_tools_off_by_pattern(save, rules, allowed):
    target = target_from_config(save({"mcp": {"db": {"type": "local", "command": ["x"]}}, **rules}))
    assert list(filter(target.tool_filter.allows, ["get", "put", "drop_all"])) == allowed


def test_codex(save, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN", "abc")
    text = """model = "any"
        [mcp_servers.local]
        command = "sh"
        args = ["-c", "${SHELL_OWN}"]
        enabled = false
        [mcp_servers.local.env]
        KEY = "$TOKEN"
        [mcp_servers.remote]
        url = "http://localhost/mcp"
        bearer_token_env_var = "TOKEN"
        http_headers = { A = "1" }
        env_http_headers = { B = "TOKEN", C = "NOT_SET_HERE" }
    """
    path = save(text, ".codex/config.toml", "utf-8-sig")
    headers = {"A": "1", "B": "abc", "Authorization": "Bearer abc"}
    assert target_from_config(path) == Http("http://localhost/mcp", headers)
    assert target_from_config(path, "local") == Stdio(
        ["sh", "-c", "${SHELL_OWN}"], {"KEY": "$TOKEN"}, str(tmp_path)
    )
    with pytest.raises(FarmError, match=r"not TOML.*line 1"):
        target_from_config(save("a = ?", "config.toml"))


def test_zed(save):
    rest = {"args": FILES.command[1:], "env": FILES.env}
    servers = {
        "new": {"source": "custom", "command": "npx", **rest},
        "old": {"command": {"path": "npx", **rest}},
    }
    path = save({"context_servers": servers | {"extension": {"settings": {}}}}, "zed/settings.json")
    assert target_from_config(path, "new") == target_from_config(path, "old") == FILES
    with pytest.raises(FarmError, match="extension's server has neither"):
        target_from_config(path, "extension")


@pytest.mark.parametrize(
    ("entry", "top", "allowed"),
    [
        ({"includeTools": ["a", "b(x)", "c"], "excludeTools": ["c"]}, {}, "ab"),
        ({"enabled_tools": ["a", "b"], "disabled_tools": ["a"]}, {}, "b"),
        ({"disabledTools": ["a"]}, {"excludeTools": ["b"], "tools": {"exclude": ["c"]}}, "d"),
        ({"includeTools": []}, {}, ""),
    ],
)
def test_the_tools_that_a_file_lets_through(save, entry, top, allowed):
    target = target_from_config(save({"mcpServers": {"a": {"command": "sh", **entry}}, **top}))
    assert "".join(filter(target.tool_filter.allows, "abcd")) == allowed


def test_an_excluded_tool_is_not_called_unless_it_is_named(save):
    entry = {"command": MOCK[0], "args": MOCK[1:], "includeTools": ["echo", "slow"], "excludeTools": ["slow"]}
    words = ("storm", "--config", save({"mcpServers": {"a": entry}}), "--requests", 4, "--json", "-")
    report = run(*words, "--include-destructive").report
    assert [row["tool"] for row in report["tools"]] == ["echo"]
    assert {"tool": "slow", "reason": "the config file excludes it", "needs": None} in report["skipped_tools"]
    assert [row["tool"] for row in run(*words, "--tool", "slow").report["tools"]] == ["slow"]
