"""The stream that stays open between calls, progress, and tasks."""

import asyncio

import pytest

from farm.client import Kind
from farm.client.http import standing_stream
from farm.protocol.revisions import LEGACY, MODERN
from farm.protocol.rounds import TASKS_EXTENSION
from tests.farm.client.scripted import ENGINES, LAST_CHUNK, WAYS, event, failure_of, response, said, until

ACCEPT = {"action": "accept", "content": {}}


def hold(heard):
    heard.stream(b"retry: 10\n\n")


def progress(call):
    params = {"progressToken": call.params["_meta"]["progressToken"], "progress": 1}
    return {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}


def offering(capabilities):
    return lambda heard: heard.result({"supportedVersions": [MODERN], "capabilities": capabilities})


@pytest.fixture(params=ENGINES)
async def legacy(request, start):
    peer = await start(request.param, LEGACY[0])
    peer.on["GET"] = hold
    return peer


async def test_a_request_on_the_stream_is_answered(legacy):
    async def ask(heard):
        legacy.all("GET")[0].emit({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create"})
        answer = await legacy.hears(None)
        return heard.result(said(answer.message["result"]["action"]))

    legacy.on["tools/call"] = ask
    async with legacy.client(answers={"elicitation/create": ACCEPT}) as client:
        assert (await client.call_tool("t")).text == "accept"
    await until(lambda: not legacy.open_connections)


async def test_a_stream_that_ends_is_opened_again_and_tells_when_its_session_is_gone(legacy):
    async with legacy.client() as client:
        transport = client.session.transport
        first = await legacy.hears("GET")
        await until(lambda: transport.streams == 1)
        first.stream(b"id: 41\ndata:\n\n")
        first.write(LAST_CHUNK)
        second = await legacy.hears("GET", 2)
        assert second.headers["last-event-id"] == "41"
        await until(lambda: transport.streams == 2)
        legacy.sessions.clear()
        second.writer.transport.abort()
        await until(lambda: transport.session_lost)
        assert (await client.call_tool("t")).ok and len(legacy.all("tools/call")) == 1
        await until(lambda: transport.streams == 3)
        assert "last-event-id" not in legacy.all("GET")[-1].headers


@pytest.mark.parametrize("status", [200, 400, 404, 405, 501])
async def test_a_server_without_a_stream_is_asked_once(legacy, status, monkeypatch):
    ended, end = [], standing_stream.StreamKeeper.ended
    monkeypatch.setattr(standing_stream.StreamKeeper, "ended", lambda *a: (end(*a), ended.append(a[0])))
    legacy.gate = lambda heard: response(status=status) if heard.verb == "GET" else None
    async with legacy.client() as client:
        await until(lambda: ended)
        assert ended[0]._timer is None and (await client.call_tool("t")).ok
        assert (len(legacy.all("initialize")), client.session.transport.streams) == (1, 0)


async def test_the_modern_revision_listens_only_for_what_is_announced(http):
    async with http.client() as client:
        await client.call_tool("t")
    assert not http.all("subscriptions/listen")
    http.on["server/discover"] = offering({"tools": {"listChanged": True}, "prompts": {}})
    http.on["subscriptions/listen"] = hold
    async with http.client():
        listen = await http.hears("subscriptions/listen")
        assert listen.params["notifications"] == {"toolsListChanged": True}
        assert listen.headers["mcp-method"] == "subscriptions/listen"
    await until(listen.writer.is_closing)


@pytest.mark.parametrize(
    ("way", "apart"), [*((way, False) for way in WAYS), *((way, True) for way in ENGINES)]
)
async def test_progress_reaches_the_call_that_it_is_about(start, way, apart):
    peer, told = await start(way, LEGACY[-1]), {"a": [], "b": []}
    if apart:
        peer.on["GET"] = hold

    async def work(heard):
        if heard.params["name"] == "b":
            (peer.all("GET")[0] if apart else heard).emit(progress(heard))
        await until(lambda: told["b"])
        return heard.result()

    peer.on["tools/call"] = work
    async with peer.client(answers={"roots/list": {}}) as client:
        calls = (client.session.complete("tools/call", {"name": n}, (), 20, told[n].append) for n in told)
        assert all(reply.ok for reply in await asyncio.gather(*calls))
    assert (len(told["a"]), len(told["b"])) == (0, 1)


async def test_a_task_is_followed_and_cancelled_when_it_takes_too_long(http):
    task = {"taskId": "t-1", "status": "working", "pollIntervalMs": 10}
    states = iter([task, task | {"status": "completed", "result": said("done")}])
    http.on["server/discover"] = offering({"extensions": {TASKS_EXTENSION: {}}})
    http.on["tools/call"] = lambda heard: heard.result(task | {"resultType": "task"})
    http.on["tasks/get"] = lambda heard: heard.result(next(states, task))
    async with http.client() as client:
        assert (await client.call_tool("t")).text == "done"
        declared = http.all("tools/call")[0].params["_meta"]["io.modelcontextprotocol/clientCapabilities"]
        assert declared == {"extensions": {TASKS_EXTENSION: {}}}
        assert [heard.headers["mcp-name"] for heard in http.all("tasks/get")] == ["t-1", "t-1"]
        assert (await failure_of(client.call_tool("t", timeout_secs=0.7))).kind == Kind.TIMEOUT
        assert (await http.hears("tasks/cancel")).params["taskId"] == "t-1"


async def test_a_subscription_that_is_refused_in_its_stream_is_not_asked_for_again(http, monkeypatch):
    ended, end = [], standing_stream.StreamKeeper.ended
    monkeypatch.setattr(standing_stream.StreamKeeper, "ended", lambda *a: (end(*a), ended.append(a[0])))
    http.on["server/discover"] = offering({"tools": {"listChanged": True}})
    refusal = event({"jsonrpc": "2.0", "id": 1, "error": {"code": -32601, "message": "No"}})
    http.gate = lambda heard: (
        response(refusal, kind="text/event-stream") if "listen" in heard.method else None
    )
    async with http.client():
        await until(lambda: ended)
        assert ended[0]._timer is None


async def test_the_standalone_stream_follows_a_redirect(legacy):
    moved = response(status=307, headers=[f"Location: {legacy.url}/"])
    legacy.gate, legacy.on["GET"] = lambda heard: moved if heard.path == "/mcp" else None, hold
    async with legacy.client() as client:
        await until(lambda: client.session.transport.streams)
    assert [heard.path for heard in legacy.all("GET")] == ["/mcp", "/mcp/"]


async def test_a_task_is_kept_for_longer_than_we_wait(legacy):
    async with legacy.client(timeout_secs=300, task_tools=frozenset("t")) as client:
        await client.call_tool("t")
        await client.call_tool("t", timeout_secs=900)
    assert [heard.params["task"]["ttl"] for heard in legacy.all("tools/call")] == [600_000, 1_800_000]
