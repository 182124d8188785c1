"""Against servers on the official SDKs, and the spec's own schemas."""

import asyncio
import json
import os
import shutil
from pathlib import Path

import jsonschema
import pytest

from farm.client import Client, Http, Kind, Stdio
from farm.protocol.revisions import LEGACY, MODERN, REVISIONS
from tests.farm.client.scripted import ENGINES, PATIENCE_SECS, failure_of, silence
from tests.support import PYTHON_SDK, SERVERS, TYPESCRIPT_V1, TYPESCRIPT_V2, serving

needs_node = pytest.mark.skipif(
    not (shutil.which("node") and (SERVERS / "node/node_modules").is_dir()),
    reason="needs node, and `npm ci` in tests/servers/node",
)
SDKS = [
    pytest.param(PYTHON_SDK, MODERN, id="python"),
    pytest.param(TYPESCRIPT_V1, LEGACY[0], id="typescript-1", marks=needs_node),
    pytest.param(TYPESCRIPT_V2, MODERN, id="typescript-2", marks=needs_node),
]


async def use_everything(target):
    async with Client(target, timeout_secs=PATIENCE_SECS) as client:
        tools = {tool.name: tool for tool in await client.list_tools()}
        assert tools["echo"].read_only and tools["clear_cache"].destructive
        texts = [f"é\u2028{number}" for number in range(6)]
        replies = await asyncio.gather(*(client.call_tool("echo", {"text": text}) for text in texts))
        assert [reply.text for reply in replies] == texts
        assert (await client.call_tool("add", {"a": 1, "b": 2})).result["structuredContent"] == {"sum": 3}
        assert (await client.call_tool("lookup", {"key": "x"})).failure_kind == Kind.TOOL_ERROR
        assert (await client.call_tool("add", {"a": "x"})).failure_kind in (Kind.TOOL_ERROR, Kind.RPC_ERROR)
        assert (
            await failure_of(client.call_tool("sleep", {"ms": 200}, timeout_secs=0.01))
        ).kind == Kind.TIMEOUT
        assert [found["uri"] for found in await client.list_resources()] == ["test://about"]
        assert len(await client.list_resource_templates()) == len(await client.list_prompts()) == 1
        assert (await client.read_resource("test://greetings/Ada")).text == "Hello, Ada!"
        assert (await client.get_prompt("summarize", {"text": "x"})).text == "Summarize: x"
        return client.server


@pytest.mark.parametrize(("command", "newest"), SDKS)
async def test_over_stdio(command, newest):
    assert (await use_everything(Stdio(command))).protocol == newest


@pytest.mark.parametrize(
    ("command", "newest"), [*SDKS, pytest.param([*PYTHON_SDK, "--json-response"], MODERN, id="python-json")]
)
async def test_over_http(command, newest):
    with serving(*command, "--http", 0) as url:
        for engine in ENGINES:
            for pinned in (None, *LEGACY):
                server = await use_everything(Http(url, engine=engine, protocol=pinned))
                assert (server.transport, server.protocol) == ("http", pinned or newest)


async def test_over_http_sse():
    with serving(*PYTHON_SDK, "--sse", 0) as url:
        for engine in ENGINES:
            assert (await use_everything(Http(url, engine=engine))).transport == "sse"


@pytest.mark.parametrize("revision", REVISIONS)
async def test_all_that_we_send_fits_the_schema(start, revision):
    path = Path(os.environ.get("MCP_SCHEMA_DIR", "/absent"), f"{revision}.json")
    if not path.exists():
        pytest.skip("needs MCP_SCHEMA_DIR, a folder with the spec's schema for each revision")
    peer = await start("stdio", revision)
    peer.on["resources/read"] = silence
    async with peer.client(peer.target(protocol=revision), answers={"roots/list": {"roots": []}}) as client:
        for listing in (
            client.list_tools,
            client.list_resources,
            client.list_resource_templates,
            client.list_prompts,
        ):
            await listing()
        await client.call_tool("t", {"a": 1})
        await client.get_prompt("p")
        await failure_of(client.request("resources/read", {"uri": "test://a"}, timeout_secs=0.01))
        heard = await peer.hears("notifications/cancelled")
        if revision != MODERN:
            for method in ("ping", "roots/list", "sampling/createMessage"):
                heard.emit({"jsonrpc": "2.0", "id": method, "method": method})
            await peer.hears(None, 3)
    schema = json.loads(path.read_text())
    section = "$defs" if "$defs" in schema else "definitions"
    assert len(peer.heard) >= 9
    for heard in peer.heard:
        own = "ClientNotification" if heard.id is None else "ClientRequest"
        for name in ["JSONRPCMessage", own] if heard.method else ["JSONRPCMessage"]:
            validator = jsonschema.validators.validator_for(schema)(schema | {"$ref": f"#/{section}/{name}"})
            validator.validate(heard.message)
