"""A connection reads regular responses by itself. It must make of them what the HTTP parser would."""

import asyncio
import random
from unittest.mock import Mock

import pytest

from farm.client import Bearer, Http
from farm.client.http import fast_connection, head_layout
from farm.client.http.streamable import StreamableTransport
from farm.client.transport import Call, clock
from farm.protocol.requests import build_request
from tests.farm.client.scripted import LAST_CHUNK, STREAM_HEAD, chunk, event, response
from tests.farm.client.test_http import damaged

REPLY = b'{"jsonrpc":"2.0","id":1000000000,"result":{"content":[]}}'
PROGRESS = chunk(event(b'{"method":"notifications/progress","params":{}}'))
END = chunk(event(REPLY)) + LAST_CHUNK
UVICORN = (
    b"HTTP/1.1 200 OK\r\ndate: Sat, 26 Dec 2026 10:58:03 GMT\r\nconnection: keep-alive\r\n"
    b"content-type: text/event-stream; charset=utf-8\r\ntransfer-encoding: chunked\r\n\r\n"
)
REGULAR = {
    "stamped": [response(REPLY, headers=["X-Request-Id: 1f"])],
    "late": [response(REPLY).removesuffix(REPLY), REPLY],
    "chunked": [STREAM_HEAD.replace(b"text/event-stream", b"application/json") + chunk(REPLY) + LAST_CHUNK],
    "event": [STREAM_HEAD + END],
    "late event": [UVICORN, chunk(b"event: message\r\nid: 7\r\ndata: %b\r\n\r\n" % REPLY) + LAST_CHUNK],
    "late end": [UVICORN, chunk(event(REPLY)), LAST_CHUNK],
    "more after the reply": [STREAM_HEAD + chunk(event(REPLY)), chunk(b": ping\n\n"), LAST_CHUNK],
    "progress": [STREAM_HEAD + PROGRESS + PROGRESS + END],
    "late progress": [STREAM_HEAD, PROGRESS, PROGRESS + END],
}
HEADERS = (
    b"Set-Cookie: a=b",
    b"Connection: close",
    b"Connection: keep-alive, close",
    b"Proxy-Connection: close",
    b"Content-Encoding: gzip",
    b"Content-Length: 0",
    b"Content-Length: 3",
    b"Content-Type: text/event-stream",
    b"Content-Type: application/json",
    b"Transfer-Encoding: chunked",
    b"Content-Language: en",
)


class Noted(Call):
    def __init__(self):
        self.request, self.sent, self.heard = build_request("", "tools/call"), clock(), []

    def answered(self, message, raw, now):
        self.heard.append(raw.strip())

    def failed(self, failure):
        self.heard.append(failure.kind)

    def progressed(self, now):
        self.heard.append("progress")


async def hear(reads):
    """What became of a call that got these reads and then a close, and whether it needed no exchange."""
    transport, call = StreamableTransport(Http("http://127.0.0.1/mcp"), Bearer()), Noted()
    transport.post_soon = call.heard.append
    pool = transport._engine
    connection = fast_connection.Connection(pool)
    connection.connection_made(Mock(["write", "abort"]))
    pool.idle.append(connection)
    transport.send(call)
    for data in filter(None, reads):
        connection.data_received(data)
        await asyncio.sleep(0)
    is_kept = connection in pool.idle
    connection.connection_lost(None)
    return (call.heard, is_kept, dict(transport.headers).get("Cookie")), call.carrier is connection


@pytest.mark.parametrize("form", REGULAR)
async def test_a_regular_response_needs_no_exchange(form):
    progress = ["progress"] * 2 * ("progress" in form)
    assert await hear(REGULAR[form]) == (([*progress, REPLY], True, None), True)


def variations(regular, rng):
    """With each other header, first and last; then split, cut short or damaged."""
    first, *later = regular
    for header in HEADERS:
        for at in (first.index(b"\r\n"), first.index(b"\r\n\r\n")):
            yield [b"%b\r\n%b%b" % (first[:at], header, first[at:]), *later]
    for _ in range(80):
        place = rng.randrange(len(regular))
        before, data, after = regular[:place], regular[place], regular[place + 1 :]
        cut = rng.randrange(len(data))
        match rng.randrange(4):
            case 0:
                yield [*before, data[:cut], data[cut:], *after]
            case 1:
                yield [*before, data[:cut]]
            case _:
                yield [*before, damaged(data, rng), *after]


@pytest.mark.parametrize("form", REGULAR)
async def test_any_response_is_read_as_the_parser_reads_it(form, monkeypatch):
    unaided = 0
    for reads in variations(REGULAR[form], random.Random(form)):
        outcome, alone = await hear(reads)
        unaided += alone
        with monkeypatch.context() as patched:
            patched.setattr(fast_connection, "layout_of", lambda data: None)
            assert await hear(reads) == (outcome, False), reads
    assert unaided


async def test_an_empty_body_is_not_waited_for():
    (heard, is_kept, _), _ = await hear([response(b"")])
    assert (heard, is_kept) == (["bad-reply"], True)


async def test_a_server_whose_headers_are_never_alike_is_still_read(monkeypatch):
    monkeypatch.setattr(head_layout, "_layouts", {})
    outcomes = [await hear([response(REPLY, headers=[f"X-{n}: a"])]) for n in range(300)]
    assert all(outcome == ([REPLY], True, None) for outcome, _ in outcomes)
    assert [alone for _, alone in outcomes] == [True] * 256 + [False] * 44
