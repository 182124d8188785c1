"""The official Python SDK's client uses the mock, in both eras and on both transports."""

import sys

import pytest
from mcp import Client, StdioServerParameters

from farm.mock import MockServer

MODES = [("auto", "2026-07-28"), ("legacy", "2025-11-25")]


async def use_everything(client):
    tools = (await client.list_tools()).tools
    assert [tool.name for tool in tools] == ["echo", "slow", "divide", "fragile"]
    assert all(tool.annotations.read_only_hint for tool in tools)
    assert (await client.call_tool("echo", {"text": "héllo"})).content[0].text == "héllo"
    assert (await client.call_tool("slow", {"ms": 1})).content[0].text == "Waited 1 ms"
    assert (await client.call_tool("divide", {"a": 1, "b": 4})).structured_content == {"quotient": 0.25}
    assert (await client.call_tool("divide", {"a": 1, "b": 0})).is_error
    (resource,) = (await client.list_resources()).resources
    assert "demo" in (await client.read_resource(resource.uri)).contents[0].text
    (template,) = (await client.list_resource_templates()).resource_templates
    greeting = await client.read_resource(template.uri_template.format(name="Ada%20L"))
    assert greeting.contents[0].text == "Hello, Ada L!"
    (prompt,) = (await client.list_prompts()).prompts
    assert (await client.get_prompt(prompt.name, {"text": "x"})).messages[0].content.text == "Summarize: x"


@pytest.mark.parametrize(("mode", "revision"), MODES)
async def test_over_stdio(mode, revision):
    command = StdioServerParameters(command=sys.executable, args=["-m", "farm.mock"])
    async with Client(command, mode=mode) as client:
        assert client.protocol_version == revision
        await use_everything(client)


@pytest.mark.parametrize(("mode", "revision"), MODES)
async def test_over_http(mode, revision):
    async with MockServer() as mock:
        async with Client(mock.url, mode=mode) as client:
            assert client.protocol_version == revision
            await use_everything(client)
            assert len(mock.sessions) == (mode == "legacy")
        assert mock.sessions == set()
        assert mock.calls == {"echo": 1, "slow": 1, "divide": 2}


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"])
async def test_the_sdk_detects_a_restricted_revision(revision):
    async with MockServer(revision) as mock, Client(mock.url) as client:
        assert client.protocol_version == revision
        await use_everything(client)
