import json

import pytest

from coordinator.client_config import target_from_config
from farm.client import FarmError, Http, Stdio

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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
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


def test_an_env_file_is_read_and_env_goes_before_it(save):
    save('# Local settings\r\nexport KEY="a b"\r\nMODE=file\r\n', ".env", "utf-8-sig")
    entry = {"command": "node", "args": [], "envFile": "${workspaceFolder}/.env", "env": {"MODE": "entry"}}
    target = target_from_config(save({"servers": {"one": entry}}, ".vscode/mcp.json"))
    assert target.env == {"KEY": "a b", "MODE": "entry"}
