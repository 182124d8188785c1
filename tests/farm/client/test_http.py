"""HTTP's and SSE's quirks and limits, on both engines."""

import asyncio
import gzip
import random
import tracemalloc
import zlib
from dataclasses import replace

import pytest

from farm.client import Bearer, ConnectError, Kind
from farm.client.http import engine
from farm.protocol.limits import MAX_MESSAGE_BYTES
from tests.farm.client.scripted import (
    LAST_CHUNK,
    STREAM_HEAD,
    chunk,
    encoded,
    event,
    failure_of,
    response,
    said,
    silence,
    until,
)

TEXT = "a\u2028b\x85é"
GZIP = ["Content-Encoding: gzip"]
EVENTS = "text/event-stream"
STREAMS = {
    "crlf": lambda data: b"event: message\r\ndata: %b\r\n\r\n" % data,
    "cr": lambda data: b"data: %b\r\r" % data,
    "comments": lambda data: b": hello\n\n:\ndata:%b\n: inside\n\n" % data,
    "empty data": lambda data: b"id: 1\ndata:\n\ndata\n\ndata: %b\n\n" % data,
    "several lines": lambda data: b"data: %b\n\n" % data.replace(b", ", b",\ndata: "),
    "other events": lambda data: b"event: ping\ndata: 1\n\ndata: not JSON\n\ndata: %b\n\n" % data,
}
RESPONSES = {
    "plain": response,
    "charset": lambda data: response(data, kind="Application/JSON; charset=utf-8"),
    "stream with a charset": lambda data: response(event(data), kind=f"{EVENTS}; charset=utf-8"),
    "gzip": lambda data: response(gzip.compress(data), headers=GZIP),
    "gzip in members": lambda data: response(
        gzip.compress(data[:9]) + gzip.compress(data[9:]) + bytes(3), headers=GZIP
    ),
    "deflate": lambda data: response(zlib.compress(data), headers=["Content-Encoding: deflate"]),
    "raw deflate": lambda data: response(
        zlib.compress(data, wbits=-15), headers=["Content-Encoding: deflate"]
    ),
    "gzip stream": lambda data: response(gzip.compress(event(data)), headers=GZIP, kind=EVENTS),
    "bom": lambda data: response(b"\xef\xbb\xbf" + data),
    "early hints": lambda data: b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + response(data),
    "chunked": lambda data: STREAM_HEAD + chunk(event(data)) + LAST_CHUNK,
}


def reply_to(heard):
    return encoded(heard.result(said(TEXT)))


@pytest.mark.parametrize("way", ["fast", "httpx", "sse"])
async def test_event_streams_split_at_every_byte(start, way):
    async def drip(heard):
        for byte in form(reply_to(heard)):
            heard.stream(bytes([byte]))
            await asyncio.sleep(0)

    peer = await start(way)
    peer.on["tools/call"] = drip
    async with peer.client() as client:
        for name, form in STREAMS.items():  # noqa: B007
            assert (await client.call_tool("t")).text == TEXT, name


@pytest.mark.parametrize("form", RESPONSES)
async def test_forms_of_response_keep_their_connection(http, form):
    http.on["tools/call"] = lambda heard: heard.write(RESPONSES[form](reply_to(heard)))
    async with http.client() as client:
        for _ in range(3):
            assert (await client.call_tool("t")).text == TEXT
    assert len(http.writers) <= (2 if http.way == "httpx" else 1)  # httpx sees a stream's end a moment later.


@pytest.mark.parametrize(
    "form",
    [
        lambda data: response(data, headers=["Connection: close"]),
        lambda data: b"HTTP/1.0 200 OK\r\n\r\n" + data,
    ],
)
async def test_connection_close(http, form):
    http.on["tools/call"] = lambda heard: (heard.write(form(reply_to(heard))), heard.writer.close())
    async with http.client() as client:
        for _ in range(3):
            assert (await client.call_tool("t")).text == TEXT
    assert len(http.all("tools/call")) == 3


async def test_bad_responses_fail_by_name(http):
    cases = [
        (response(b"<html><h1>Bad Gateway</h1></html>", 502, kind="text/html"), "http-502", "Bad Gateway"),
        (response(b"<html>Log in</html>", kind="text/html"), Kind.BAD_REPLY, "Log in"),
        (response(status=202), Kind.BAD_REPLY, "no reply"),
        (response({"jsonrpc": "2.0", "id": 1, "result": {}}), Kind.BAD_REPLY, "not a reply to this call"),
        (response('{"jsonrpc":"2.0","error":{}}'.encode("utf-16")), Kind.BAD_REPLY, "not JSON"),
        (response(b"not gzip", headers=GZIP), Kind.BAD_REPLY, "damaged"),
        (b"SSH-2.0-OpenSSH\r\n\r\n", Kind.BAD_REPLY, ""),
        (STREAM_HEAD + LAST_CHUNK, Kind.CONNECTION_LOST, "before the reply"),
        (response(headers=["X: " + "x" * 70_000]), Kind.TOO_LARGE, "headers"),
        (response(headers=["X: " + "x" * 700] * 100), Kind.TOO_LARGE, "headers"),
        (b"HTTP/1.1 200 OK\r\nX: " + b"x" * 1_000_000, Kind.TOO_LARGE, "headers"),
    ]
    async with http.client() as client:
        for wire, kind, words in cases:
            http.gate = lambda heard, wire=wire: wire
            failure = await failure_of(client.call_tool("t"))
            assert (failure.kind, words in failure.message) == (kind, True), (failure, wire[:80])


@pytest.mark.parametrize(
    ("given", "wait"),
    [("7", 7), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None), ("9" * 400, 86_400)],
    ids=range(4),
)
async def test_retry_after(http, given, wait):
    async with http.client() as client:
        http.gate = lambda heard: response(status=429, headers=[f"Retry-After: {given}"])
        failure = await failure_of(client.call_tool("t"))
    assert (failure.kind, failure.retry_after) == ("http-429", wait)


async def test_a_redirect_is_followed_each_time_and_its_target_keeps_the_login(http):
    moved = response(status=307, headers=[f"Location: {http.url}/"])
    http.gate = lambda heard: moved if heard.path == "/mcp" else None
    async with http.client(replace(http.target(), url=http.url.replace("//", "//me:pw@"))) as first:
        assert (await first.call_tool("t")).ok
    async with http.client(first.target):
        assert [heard.path for heard in http.heard] == ["/mcp", "/mcp/"] * 3
    assert {heard.headers.get("authorization") for heard in http.heard} == {"Basic bWU6cHc="}


async def test_a_redirect_to_another_origin_or_without_end_is_refused(http, start):
    other = await start("fast")
    for location, words in [
        (other.url, "another origin"),
        (other.url[5:], "another origin"),
        ("/mcp", "307"),
    ]:
        http.gate = lambda heard, location=location: response(status=307, headers=[f"Location: {location}"])
        with pytest.raises(ConnectError, match=words):
            await http.client(bearer=Bearer("secret")).connect()
    assert not other.writers


async def test_a_new_token_is_used_at_once_and_only_its_own_401_rejects_it(http):
    bearer = Bearer("first")
    http.on["tools/call"] = silence
    async with http.client(bearer=bearer) as client:
        for count, (token, rejected) in enumerate([("first", False), ("second", True)], 1):
            call = asyncio.create_task(failure_of(client.call_tool("t")))
            heard = await http.hears("tools/call", count)
            bearer.replace("second")
            heard.write(response(status=401))
            await call
            assert (heard.headers["authorization"], bearer.rejected) == (f"Bearer {token}", rejected)


@pytest.mark.parametrize("how", ["close", "abort"])
@pytest.mark.parametrize("idle", [False, True])
async def test_a_dropped_call_is_sent_again_only_if_its_connection_was_idle(http, monkeypatch, idle, how):
    def drop_once(heard):
        http.on.clear()
        getattr(heard.writer.transport, how)()

    monkeypatch.setattr(engine, "_IDLE_NS", 0 if idle else 10**11)
    monkeypatch.setattr(engine, "_RACE_NS", 10**11)
    async with http.client() as client:
        http.on["tools/call"] = drop_once
        call = client.call_tool("t")
        assert (await call).ok if idle else (await failure_of(call)).kind == Kind.CONNECTION_LOST
        assert (len(http.all("tools/call")), client.session.transport.resent) == (1 + idle, idle)


async def test_a_call_that_ends_the_server_is_lost_and_not_refused(http, monkeypatch):
    def die(heard):
        http.stop_listening()
        heard.writer.close()

    monkeypatch.setattr(engine, "_IDLE_NS", 0)
    monkeypatch.setattr(engine, "_RACE_NS", 10**11)
    async with http.client() as client:
        http.on["tools/call"] = die
        kinds = [(await failure_of(client.call_tool("t"))).kind for _ in range(2)]
    assert kinds == [Kind.CONNECTION_LOST, Kind.CONNECT]


async def test_a_connection_that_was_closed_while_idle_is_not_used(http):
    async with http.client() as client:
        for _ in range(3):
            http.writers[-1].transport.abort()
            await asyncio.sleep(0)
            await asyncio.sleep(0.02)
            assert (await client.call_tool("t")).ok
    assert len(http.all("tools/call")) == 3


async def test_streams_left_open_after_their_reply_do_not_pile_up(http):
    http.on["tools/call"] = lambda heard: heard.emit(heard.result())
    async with http.client() as client:
        for _ in range(40):
            assert (await client.call_tool("t")).ok
        await until(lambda: http.open_connections <= 17)
    await until(lambda: not http.open_connections)


async def test_a_dripping_stream_does_not_put_off_the_timeout(http):
    async def drip(heard):
        while not heard.writer.is_closing():
            heard.stream(b": still here\n\n")
            await asyncio.sleep(0.01)

    http.on["tools/call"] = drip
    async with http.client() as client:
        assert (await failure_of(client.call_tool("t", timeout_secs=0.15))).kind == Kind.TIMEOUT
        await until(lambda: not http.open_connections)


@pytest.fixture(scope="module")
def bombs():
    def bomb(fill, kind):
        return response(gzip.compress(fill * 3 * MAX_MESSAGE_BYTES, 4), headers=GZIP, kind=kind)

    return [bomb(b" ", "application/json"), bomb(b"\n", EVENTS)]


async def test_bombs_and_endless_bodies_are_refused_in_bounded_memory(http, bombs):
    async def endless(heard):
        heard.write(head)
        assert await heard.pour(chunk(b"data: " + b"x" * (1 << 18) + b"\n"), 1000) < 1000

    async with http.client() as client:
        http.on["tools/call"] = endless
        tracemalloc.start()
        try:
            for head in [*bombs, STREAM_HEAD, STREAM_HEAD.replace(EVENTS.encode(), b"application/json")]:  # noqa: B007
                assert (await failure_of(client.call_tool("t"))).kind == Kind.TOO_LARGE
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < 1.5 * MAX_MESSAGE_BYTES


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        pieces = [
            b"",
            b"\r",
            b"\n",
            b"\r\n",
            b"\0",
            b"\xff",
            b'"',
            b"{",
            b"-1",
            b"ff",
            b":",
            b"\\ud800",
            b" ",
        ]
        data[at : at + rng.choice([0, 0, 1, 9])] = rng.choice(pieces)
    return bytes(data)


async def outcome_of(client):
    (outcome,) = await asyncio.gather(client.call_tool("t"), return_exceptions=True)
    return outcome.failure.kind if isinstance(outcome, Exception) else (outcome.failure_kind, outcome.text)


async def test_a_damaged_response_always_ends_its_call(http):
    rng = random.Random(1)
    redirect = [lambda data: response(data, 307, ["Location: http://127.0.0.1/x", "Retry-After: 1"])]
    forms = [*RESPONSES.values(), *redirect]

    def answer(heard):
        heard.write(damaged(rng.choice(forms)(reply_to(heard)), rng))
        heard.writer.close()

    async with http.client() as client:
        http.on["tools/call"] = answer
        outcomes = {await outcome_of(client) for _ in range(400)}
    assert Kind.TIMEOUT not in outcomes
    assert {Kind.BAD_REPLY, Kind.CONNECTION_LOST, (None, TEXT)} <= outcomes
