"""A server in the test's own loop, on any transport, whose every byte a test can dictate."""

import asyncio
import contextlib
import inspect
import json
import sys
from dataclasses import dataclass, field

import pytest

from farm.client import CallError, Client, Http, Stdio
from farm.client.transport import Call, clock
from farm.protocol.revisions import LEGACY, MODERN

ENGINES = ("fast", "httpx")
WAYS = (*ENGINES, "stdio", "sse")
PATIENCE_SECS = 20
STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"

# A launched process that joins its pipes to the test's socket, and exits when either side closes.
_RELAY = """
import _socket, _thread, os, sys
link = _socket.socket(); link.connect(("127.0.0.1", int(sys.argv[1]))); link.setsockopt(6, 1, 1)
def copy(source, sink):
    while data := os.read(source, 1 << 16):
        while data: data = data[os.write(sink, data):]
    os._exit(3)
_thread.start_new_thread(copy, (0, link.fileno()))
copy(link.fileno(), 1)
"""


def encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False).encode()


def response(body=b"", status=200, headers=(), kind="application/json"):
    body = encoded(body)
    lines = [f"HTTP/1.1 {status} X", f"Content-Type: {kind}", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def event(message):
    return b"event: message\ndata: %b\n\n" % encoded(message)


def said(text):
    return {"content": [{"type": "text", "text": text}]}


@dataclass
class Heard:
    """One request or line from the client."""

    message: dict
    writer: asyncio.StreamWriter
    replies: asyncio.StreamWriter
    framing: str
    verb: str = "POST"
    path: str = ""
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    streaming: bool = False

    @property
    def method(self):
        return self.message.get("method") if self.verb == "POST" else self.verb

    @property
    def id(self):
        return self.message.get("id")

    @property
    def params(self):
        return self.message.get("params", {})

    def result(self, result=None):
        return {"jsonrpc": "2.0", "id": self.id, "result": said("ok") if result is None else result}

    def error(self, code, **more):
        return {"jsonrpc": "2.0", "id": self.id, "error": {"code": code, "message": "no", **more}}

    def write(self, data):
        if not self.replies.is_closing():
            self.replies.write(data)

    def stream(self, data):
        """Writes part of the stream that replies come on."""
        if self.framing == "http" and not self.streaming:
            self.streaming = True
            self.write(STREAM_HEAD)
        self.write(data if self.framing == "stdio" else chunk(data))

    def emit(self, message):
        self.stream(encoded(message) + b"\n" if self.framing == "stdio" else event(message))

    def finish(self, message, headers=()):
        if self.framing == "http" and not self.streaming:
            self.write(response(message, headers=headers))
            return
        self.emit(message)
        if self.framing == "http":
            self.write(LAST_CHUNK)

    async def pour(self, data, times):
        """Writes until the client hangs up, and says how many times that was."""
        for count in range(times):
            if self.replies.is_closing():
                return count
            self.write(data)
            with contextlib.suppress(ConnectionError):
                await self.replies.drain()
            await asyncio.sleep(0)
        return times


class Peer:
    """A correct server, but for the handlers in `on`, by JSON-RPC method or HTTP verb.

    A handler returns the message to reply with, or writes for itself. `gate` sees every HTTP request
    first, and may return a whole response.
    """

    def __init__(self, way, revision=None, tls=None):
        self.way, self.tls = way, tls
        self.revision = revision or (LEGACY[-1] if way == "sse" else MODERN)
        self.heard, self.sessions, self.writers, self.on = [], set(), [], {}
        self.gate = lambda heard: None
        self.streams = {}
        self._tasks = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self.tls, limit=1 << 26)
        self.port = self._server.sockets[0].getsockname()[1]
        self.origin = f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/mcp"
        return self

    def stop_listening(self):
        self._server.close()

    async def __aexit__(self, *exception):
        self.stop_listening()
        for writer in self.writers:
            writer.transport.abort()
        for task in self._tasks:
            task.cancel()
        outcomes = await asyncio.gather(*self._tasks, return_exceptions=True)
        assert not [outcome for outcome in outcomes if isinstance(outcome, Exception)]

    def target(self, **options):
        if self.way == "stdio":
            return Stdio([sys.executable, "-S", "-c", _RELAY, str(self.port)], **options)
        return Http(self.url, engine=self.way if self.way in ENGINES else "auto", **options)

    def client(self, target=None, **options):
        return Client(target or self.target(), **{"timeout_secs": PATIENCE_SECS} | options)

    def all(self, method):
        return [heard for heard in self.heard if heard.method == method]

    async def hears(self, method, count=1):
        await until(lambda: len(self.all(method)) >= count)
        return self.all(method)[count - 1]

    @property
    def open_connections(self):
        return sum(not writer.is_closing() for writer in self.writers)

    def usual(self, heard):
        if heard.method == "server/discover" and self.revision == MODERN:
            meta = {"io.modelcontextprotocol/serverInfo": {"name": "peer", "version": "1"}}
            return heard.result({"supportedVersions": [MODERN], "capabilities": {}, "_meta": meta})
        if heard.method == "initialize" and self.revision != MODERN:
            about = {"protocolVersion": self.revision, "serverInfo": {"name": "peer", "version": "1"}}
            self.sessions.add(session := f"session-{len(self.heard)}")
            return heard.finish(heard.result(about), [f"Mcp-Session-Id: {session}"])
        if heard.method == "tools/call":
            return heard.result(said(heard.params["arguments"].get("text", "ok")))
        return heard.error(-32601)

    async def _serve(self, reader, writer):
        self.writers.append(writer)
        with contextlib.suppress(OSError, asyncio.IncompleteReadError), contextlib.closing(writer):
            while self.way == "stdio":
                self._hear(Heard(json.loads(await reader.readuntil(b"\n")), writer, writer, "stdio"))
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                message = json.loads(body) if body.startswith(b"{") else {}
                self._hear(Heard(message, writer, writer, "http", *first.split()[:2], headers, body))

    def _hear(self, heard):
        self.heard.append(heard)
        if heard.framing == "http":
            route = self._route_sse if self.way == "sse" else self._route_streamable
            if (whole := self.gate(heard) or route(heard)) is not None:
                heard.write(whole)
                return
        if heard.method in self.on or (heard.method and heard.id is not None):
            self._tasks.append(asyncio.create_task(self._handle(heard)))

    def _route_streamable(self, heard):
        session = heard.headers.get("mcp-session-id")
        if self.revision != MODERN and heard.method not in ("initialize", "server/discover"):
            if session not in self.sessions:
                return response(status=404 if session else 400)
            if heard.verb == "DELETE":
                self.sessions.remove(session)
        if heard.method in self.on or (heard.method and heard.id is not None):
            return None
        return response(status=202)

    def _route_sse(self, heard):
        if heard.verb == "GET":
            self.streams[path := f"/messages?session={len(self.heard)}"] = heard.writer
            return STREAM_HEAD + chunk(f"event: endpoint\ndata: {path}\n\n".encode())
        if heard.path not in self.streams:
            return response(status=404 if heard.path.startswith("/messages") else 405)
        heard.write(response(status=202))
        heard.replies, heard.framing = self.streams[heard.path], "sse"
        return None

    async def _handle(self, heard):
        reply = self.on.get(heard.method, self.usual)(heard)
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, dict | bytes):
            heard.finish(reply)


class Recorded(Call):
    """A call as the load path makes it, which keeps all that it is told."""

    def __init__(self, client):
        self.outcomes, self.sent = [], clock()
        self.request = client.session.prepare("tools/call", {"name": "t", "arguments": {}})
        client.session.transport.send(self)

    def answered(self, message, raw, now):
        self.outcomes.append("answered")

    def failed(self, failure):
        self.outcomes.append(failure.kind)


def silence(heard):
    return None


async def until(condition):
    async with asyncio.timeout(PATIENCE_SECS):
        while not condition():
            await asyncio.sleep(0.002)


async def failure_of(call):
    with pytest.raises(CallError) as caught:
        await call
    return caught.value.failure
