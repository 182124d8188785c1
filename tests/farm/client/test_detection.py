import asyncio
import socket
import sys
from dataclasses import replace

import pytest

from farm.client import Client, ConnectError, FarmError, Http, Stdio, connector
from farm.protocol.revisions import LEGACY, MODERN, REVISIONS
from tests.farm.client.scripted import ENGINES, STREAM_HEAD, chunk, response, silence


@pytest.fixture(params=[*ENGINES, "stdio"])
def way(request):
    return request.param


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connector, "_SILENCE_SECS", 0.05)


async def revision_of(peer, target=None):
    async with peer.client(target) as client:
        assert (await client.call_tool("t")).text == "ok"
        assert client.server.name == "peer"
        return client.server.protocol


@pytest.mark.parametrize("revision", REVISIONS)
async def test_each_revision_is_detected_once_and_then_pinned(start, way, revision):
    peer = await start(way, revision)
    async with peer.client() as client:
        assert client.server.protocol == client.target.protocol == revision
    peer.heard.clear()
    assert await revision_of(peer, client.target) == revision
    opening = ["server/discover"] if revision == MODERN else ["initialize", "notifications/initialized"]
    assert [heard.method for heard in peer.heard if heard.verb == "POST"] == [*opening, "tools/call"]


@pytest.mark.parametrize(("spoken", "wanted"), [(LEGACY[1], MODERN), (LEGACY[1], LEGACY[0])])
async def test_a_pinned_revision_is_insisted_on(start, way, spoken, wanted):
    peer = await start(way, spoken)
    with pytest.raises(ConnectError, match=wanted):
        await peer.client(peer.target(protocol=wanted)).connect()
    assert way == "stdio" or not peer.sessions


async def test_http_sse_is_found_and_remembered(start):
    peer = await start("sse")
    async with peer.client() as client:
        assert (client.server.transport, client.server.protocol) == ("sse", "2024-11-05")
    peer.heard.clear()
    assert await revision_of(peer, client.target) == "2024-11-05"
    assert peer.heard[0].verb == "GET"


@pytest.mark.parametrize("code", [-32600, -32602, -32000, [], None])
async def test_any_other_error_means_legacy(start, way, code):
    peer = await start(way, LEGACY[0])
    peer.on["server/discover"] = lambda heard: heard.error(code) | {"id": None}
    assert await revision_of(peer) == LEGACY[0]


@pytest.mark.parametrize("status", [400, 404, 405, 500])
async def test_most_bad_statuses_mean_legacy(http, status):
    http.revision = LEGACY[0]
    http.on["server/discover"] = lambda heard: heard.write(response(b"no", status))
    assert await revision_of(http) == LEGACY[0]


async def test_silence_means_legacy(start, way, impatient):
    peer = await start(way, LEGACY[0])
    peer.on["server/discover"] = silence
    assert await revision_of(peer) == LEGACY[0]
    assert not peer.all("notifications/cancelled")


async def test_exit_on_the_probe_means_legacy(stdio):
    stdio.revision = LEGACY[0]
    stdio.on["server/discover"] = lambda heard: heard.writer.close()
    assert await revision_of(stdio) == LEGACY[0]


async def test_a_slow_start_is_not_silence(stdio, monkeypatch):
    monkeypatch.setattr(connector, "_SILENCE_SECS", 0.8)
    slow = Stdio(["sh", "-c", 'sleep 1; exec "$@"', "sh", *stdio.target().command])
    assert await revision_of(stdio, slow) == MODERN
    assert not stdio.all("initialize")


async def test_a_late_answer_to_the_probe_still_means_modern(start, way, impatient):
    peer = await start(way)

    async def late(heard):
        await peer.hears("initialize")
        return peer.usual(heard)

    peer.on["server/discover"] = late
    assert await revision_of(peer) == MODERN


@pytest.mark.parametrize("status", [401, 403, 429, 502, 503, 504])
async def test_these_statuses_are_failures_to_connect(http, status):
    http.gate = lambda heard: response(b"<h1>Nope</h1>", status, kind="text/html")
    with pytest.raises(ConnectError, match=f"HTTP {status} Nope"):
        await http.client().connect()
    assert len(http.heard) == 1


async def test_a_refused_event_stream_is_reported_and_not_the_405_before_it(http):
    http.gate = lambda heard: response(status=401 if heard.verb == "GET" else 405)
    with pytest.raises(ConnectError, match="HTTP 401"):
        await http.client().connect()


async def test_an_endpoint_on_another_origin_is_refused(start):
    peer, other = await start("sse"), await start("sse")
    opening = STREAM_HEAD + chunk(f"event: endpoint\ndata: {other.url}\n\n".encode())
    peer.gate = lambda heard: opening if heard.verb == "GET" else None
    with pytest.raises(ConnectError, match="another origin"):
        await peer.client().connect()
    assert not other.writers


async def test_unsupported_version_names_the_one_to_use(start, way):
    peer = await start(way, LEGACY[1])
    peer.on["server/discover"] = lambda heard: heard.error(-32022, data={"supported": ["2099", LEGACY[1]]})
    assert await revision_of(peer) == LEGACY[1]
    assert peer.all("initialize")[0].params["protocolVersion"] == LEGACY[1]


async def test_a_version_that_is_refused_but_listed_is_tried_once_more(http):
    def refuse_once(heard):
        del http.on["server/discover"]
        heard.write(response(heard.error(-32022, data={"supported": [MODERN]}), 400))

    http.on["server/discover"] = refuse_once
    assert await revision_of(http) == MODERN


@pytest.mark.parametrize(
    ("code", "supported", "words"),
    [
        (-32022, "2099", "speaks only"),
        (-32022, MODERN, "though it lists"),
        (-32020, "", "-32020"),
        (-32021, "", "-32021"),
    ],
)
async def test_a_modern_refusal_is_not_taken_for_legacy(start, way, code, supported, words):
    peer = await start(way)
    peer.on["server/discover"] = lambda heard: heard.error(code, data={"supported": [supported]})
    with pytest.raises(ConnectError, match=words):
        await peer.client().connect()
    assert not peer.all("initialize")


async def test_a_server_that_never_answers(peer):
    peer.on = dict.fromkeys(["server/discover", "initialize"], silence)
    with pytest.raises(ConnectError, match=r"did not answer within 0\.1 s"):
        await peer.client(connect_timeout_secs=0.1).connect()


@pytest.mark.parametrize("engine", ENGINES)
async def test_a_refused_connection(engine):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        target = Http(f"http://me:hunter22@127.0.0.1:{unused.getsockname()[1]}/?key=abcd", engine=engine)
        with pytest.raises(ConnectError, match=r"to http://127\.0\.0\.1:\d+/: connection refused"):
            await Client(target).connect()


async def test_a_command_that_is_missing_or_exits_at_once():
    with pytest.raises(ConnectError, match="command not found"):
        await Client(Stdio(["/no/such/server"])).connect()
    target = Stdio([sys.executable, "-Sc", "import os, sys; sys.exit('bad key ' + os.environ['API_KEY'])"])
    with pytest.raises(ConnectError, match=r"(?s)status 1.*bad key \[redacted\]$"):
        await Client(replace(target, env={"API_KEY": "sk-12345678"})).connect()


async def test_a_cancelled_connect_deletes_its_session(http):
    http.revision = LEGACY[0]
    http.on["initialize"] = silence
    connecting = asyncio.create_task(http.client().connect())
    handshake = await http.hears("initialize")
    connecting.cancel()
    await asyncio.sleep(0.02)
    http.usual(handshake)
    with pytest.raises(asyncio.CancelledError):
        await connecting
    assert not http.sessions
    assert http.all("DELETE")[0].headers["mcp-protocol-version"] == LEGACY[0]


@pytest.mark.parametrize("password", ["se/cret", "se#cret", "se?cret", "se@cret"])
def test_a_password_that_was_not_escaped_is_not_shown(password):
    try:
        shown = repr(Http(f"http://me:{password}@localhost:x/mcp"))
    except FarmError as error:
        shown = str(error)
    assert "http://localhost:x/mcp" in shown


def test_a_command_is_shown_without_its_secrets():
    assert repr(Stdio(["serve", "--password", "it's mine"])) == "serve --password '[redacted]'"
