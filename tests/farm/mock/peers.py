"""A bare client that sends exactly what a test tells it to, to a server that it launches."""

import asyncio
import contextlib
import itertools
import tempfile
from pathlib import Path

import httpx

from farm.jsontext import dumps, loads

SERVERS = Path(__file__).parents[2] / "servers"
MODERN = "2026-07-28"
PATIENCE_S = 30
META = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}


def text_of(reply):
    return reply["error"]["message"] if "error" in reply else reply["result"]["content"][0]["text"]


class Peer:
    """`ask` returns the next message, whatever its id, and raises ConnectionError if the server is gone."""

    def __init__(self, process, log, revision):
        self.process, self.revision = process, revision
        self.junk = []
        self._log = log
        self._ids = itertools.count(100)

    def message(self, method, params=None, **envelope):
        params = {**(params or {}), **({"_meta": META} if self.revision == MODERN else {})}
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params, **envelope}

    def tool_call(self, tool, arguments, **envelope):
        return self.message("tools/call", {"name": tool, "arguments": arguments}, **envelope)

    async def request(self, method, params=None):
        return await self.ask(self.message(method, params))

    async def call(self, tool, arguments):
        return await self.ask(self.tool_call(tool, arguments))

    async def notify(self, method, params):
        await self.send({"jsonrpc": "2.0", "method": method, "params": params})

    async def handshake(self):
        if self.revision != MODERN:
            client = {"name": "test", "version": "1"}
            params = {"protocolVersion": self.revision, "capabilities": {}, "clientInfo": client}
            assert (await self.request("initialize", params))["result"]["protocolVersion"] == self.revision
            await self.notify("notifications/initialized", {})

    async def exit_status(self):
        return await asyncio.wait_for(self.process.wait(), PATIENCE_S)

    def stderr(self):
        return Path(self._log.name).read_text(errors="replace")


class StdioPeer(Peer):
    async def send(self, message):
        self.process.stdin.write((message if isinstance(message, bytes) else dumps(message)) + b"\n")

    async def read(self):
        while line := await asyncio.wait_for(self.process.stdout.readline(), PATIENCE_S):
            try:
                return loads(line.decode())
            except ValueError:
                self.junk.append(line)
        raise ConnectionError("the server closed its output")

    async def ask(self, message):
        await self.send(message)
        return await self.read()


class HttpPeer(Peer):
    def __init__(self, process, log, revision, url, client):
        super().__init__(process, log, revision)
        self.url, self.client = url, client
        self.session = None

    def sibling(self):
        """Another client of the same server."""
        return HttpPeer(self.process, self._log, self.revision, self.url, self.client)

    async def send(self, message, overrides=None):
        headers = {
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
            "mcp-protocol-version": self.revision,
            "mcp-session-id": self.session,
        }
        if self.revision == MODERN and isinstance(message, dict):
            params = message["params"] if isinstance(message.get("params"), dict) else {}
            headers["mcp-method"] = message.get("method")
            headers["mcp-name"] = params.get("name", params.get("uri"))
        headers = {
            name: value for name, value in (headers | (overrides or {})).items() if isinstance(value, str)
        }
        body = message if isinstance(message, bytes) else dumps(message)
        try:
            response = await self.client.post(self.url, content=body, headers=headers)
        except (httpx.NetworkError, httpx.RemoteProtocolError) as error:
            raise ConnectionError(error) from error
        self.session = response.headers.get("mcp-session-id", self.session)
        return response

    async def ask(self, message):
        return loads((await self.send(message)).content.decode().rpartition("\ndata: ")[2])

    async def delete(self):
        response = await self.client.delete(self.url, headers={"mcp-session-id": self.session})
        self.session = None
        return response


@contextlib.asynccontextmanager
async def launch(command, transport, revision):
    """Yields a peer that has made the handshake, if its revision has one."""
    flags = ["--http", "0"] if transport == "http" else []
    pipe = asyncio.subprocess.PIPE
    with tempfile.NamedTemporaryFile() as log:
        process = await asyncio.create_subprocess_exec(
            *command, *flags, stdin=pipe, stdout=pipe, stderr=log, limit=1 << 25
        )
        try:
            async with httpx.AsyncClient(timeout=PATIENCE_S, trust_env=False) as client:
                if transport == "http":
                    url = (await process.stdout.readline()).decode().strip()
                    peer = HttpPeer(process, log, revision, url, client)
                else:
                    peer = StdioPeer(process, log, revision)
                await peer.handshake()
                yield peer
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
