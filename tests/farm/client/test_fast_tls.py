"""The fast engine's TLS, against a server that decides how its bytes are cut up."""

import asyncio
import contextlib
import ssl

import pytest
import trustme

from farm.client import Client, ConnectError, Http, Tls
from farm.client.http.engine import HttpExchange
from farm.client.http.fast_engine import FastEngine

CA = trustme.CA()
VERSIONS = pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])


class Get(HttpExchange):
    method, url, headers, body = "GET", "https://127.0.0.1/", (), b""

    def __init__(self, then=lambda: None):
        self.done, self._got, self._then = asyncio.get_running_loop().create_future(), b"", then

    def begin(self, status, headers):
        pass

    def feed(self, chunk):
        self._got += chunk

    def end(self):
        self.done.set_result(self._got)
        self._then()

    def broke(self, failure):
        self.done.set_result(failure)


@contextlib.asynccontextmanager
async def engine_to(version, body, piece=1 << 30, ending=lambda tls: b""):
    """The server answers once on each connection, and adds `ending` to the same write."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.maximum_version = version
    CA.issue_cert("127.0.0.1").configure_cert(context)

    async def serve(reader, writer):
        incoming, outgoing, last = ssl.MemoryBIO(), ssl.MemoryBIO(), None
        tls = context.wrap_bio(incoming, outgoing, server_side=True)
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                if last is not None:
                    continue
                incoming.write(data)
                with contextlib.suppress(ssl.SSLWantReadError):
                    tls.read()
                    tls.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
                    last = ending(tls)
                wire = outgoing.read() + (last or b"")
                for start in range(0, len(wire), piece):
                    writer.write(wire[start : start + piece])
                    await asyncio.sleep(0)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        async with contextlib.AsyncExitStack() as stack, asyncio.timeout(60):
            engine = FastEngine(url, Tls(CA.cert_pem.bytes()), lambda call: None, lambda: None)
            stack.push_async_callback(engine.close)
            yield engine


def close_notify(tls):
    with contextlib.suppress(ssl.SSLWantReadError):
        tls.unwrap()
    return b""


def broken_record(tls):
    return b"\x17\x03\x03\x00\x20" + bytes(32)


@VERSIONS
@pytest.mark.parametrize(("size", "piece"), [(100, 3), (1_000_000, 16_001), (1_000_000, 1 << 30)])
async def test_a_body_arrives_whole_however_its_records_are_cut(version, size, piece):
    body = bytes(range(100)) * (size // 100)
    async with engine_to(version, body, piece) as engine:
        engine.start(get := Get())
        assert await get.done == body


@VERSIONS
@pytest.mark.parametrize("ending", [close_notify, broken_record])
async def test_the_call_after_a_reply_that_comes_with_the_end_takes_a_new_connection(version, ending):
    async with engine_to(version, b"ok", ending=ending) as engine:
        second = Get()
        engine.start(first := Get(then=lambda: engine.start(second)))
        assert (await first.done, await second.done, engine.resent) == (b"ok", b"ok", 0)


async def test_plain_http_behind_an_https_url_is_named():
    async def serve(reader, writer):
        with contextlib.closing(writer):
            await reader.read(65536)
            writer.write(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        target = Http(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/mcp", engine="fast")
        with pytest.raises(ConnectError, match="use http://"):
            await Client(target).connect()
