"""An HTTP server whose figures are known: it counts what it serves, and each tool takes a set time.

`GET /stats` gives the counts. It is written on plain asyncio, apart from the client and the mock.
"""

import argparse
import asyncio
import json
import socket
import struct
import time
import uuid
from collections import Counter

import uvloop

parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int, default=0)
parser.add_argument("--legacy", action="store_true", help="Keep sessions, as 2025-11-25 does.")
parser.add_argument("--session-calls", type=int, help="A session expires after this many calls.")
parser.add_argument("--handshake-ms", type=float, default=0)
parser.add_argument("--token", help="The bearer token that it wants.")
parser.add_argument("--tools", default="quick")
options = parser.parse_args()

calls, outcomes, sessions, arrivals = Counter(), Counter(), {}, []
began = time.monotonic()
free_at = 0.0
in_flight = 0
allowance, allowance_at = 50.0, began


class Refusal(Exception):
    pass


class Http(Exception):
    pass


async def quick(number, request):
    pass


async def steady(number, request):
    await asyncio.sleep(0.05)


async def tail(number, request):
    """One call in ten takes 300 ms."""
    await asyncio.sleep(0.3 if number % 10 == 0 else 0.02)


async def flaky(number, request):
    """One call in four is refused at once."""
    if number % 4 == 0:
        raise Refusal("one in four")
    await asyncio.sleep(0.02)


async def refuses(number, request):
    raise Refusal("\x1b[31m[bold]no such thing[/bold]\x07")


async def tattles(number, request):
    raise Refusal("x" * 280 + request["headers"].get("authorization", ""))


async def hangs(number, request):
    """One call in five is never answered."""
    await asyncio.sleep(3600 if number % 5 == 0 else 0)


async def freezes(number, request):
    """Nothing is answered in one second of every four."""
    await asyncio.sleep(max(0, 1 - (time.monotonic() - began) % 4))


async def serial(number, request):
    """One call at a time, at 5 ms each: 200 a second."""
    global free_at
    free_at = max(free_at, time.monotonic()) + 0.005
    await asyncio.sleep(free_at - time.monotonic())


async def limited(number, request):
    """A token bucket: 50 calls a second, and a burst of 50 more."""
    global allowance, allowance_at
    now = time.monotonic()
    allowance, allowance_at = min(50, allowance + 50 * (now - allowance_at)), now
    if allowance < 1:
        raise Http(429, "Too Many Requests")
    allowance -= 1


async def expires(number, request):
    if number == 3:
        raise Http(401, "The token has expired")


async def collapses(number, request):
    if number > 100:
        raise Http(503, "<html><body><h1>Service Unavailable</h1></body></html>")
    await asyncio.sleep(0.005)


async def resets(number, request):
    """One call in ten has its connection reset."""
    if number % 10 == 0:
        request["writer"].get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
        )
        request["writer"].transport.abort()
        raise ConnectionResetError


async def drips(number, request):
    """One call in ten gets an event stream that goes on for ever, and never holds the reply."""
    if number % 10 == 0:
        request["writer"].write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        while not request["writer"].is_closing():
            request["writer"].write(b": drip\n")
            await asyncio.sleep(0.01)
        raise ConnectionResetError


async def delete_all(number, request):
    pass


async def call(request, message):
    global in_flight
    name = message["params"]["name"]
    calls[name] += 1
    arrivals.append(time.monotonic())
    in_flight += 1
    outcomes["most in flight"] = max(outcomes["most in flight"], in_flight)
    try:
        await globals()[name](calls[name], request)
        return {"content": [{"type": "text", "text": json.dumps(message["params"]["arguments"])}]}
    except Refusal as refusal:
        return {"isError": True, "content": [{"type": "text", "text": str(refusal)}]}
    finally:
        in_flight -= 1


async def answer(request):
    """The status, extra headers and body."""
    session = request["headers"].get("mcp-session-id")
    if request["method"] == "GET":
        return (
            200,
            "",
            {"calls": calls, "outcomes": outcomes, "sessions": len(sessions), "arrivals": arrivals},
        )
    if options.token and request["headers"].get("authorization") != f"Bearer {options.token}":
        return 401, "", {"error": "who are you?"}
    if request["method"] == "DELETE":
        return (200 if sessions.pop(session, None) is not None else 404), "", None
    message, headers = json.loads(request["body"]), ""
    method, about = message.get("method"), {"name": "known", "version": "1"}
    if method == "server/discover" and not options.legacy:
        result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
        result["_meta"] = {"io.modelcontextprotocol/serverInfo": about}
    elif method == "initialize":
        await asyncio.sleep(options.handshake_ms / 1000)
        sessions[session := uuid.uuid4().hex] = 0
        outcomes["handshakes"] += 1
        headers = f"Mcp-Session-Id: {session}\r\n"
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
    elif options.legacy and session not in sessions:
        outcomes["expired"] += method == "tools/call"
        return (404 if session else 400), "", None
    elif "id" not in message:
        outcomes[method] += 1
        return 202, "", None
    elif method == "tools/list":
        result = {
            "tools": [
                {
                    "name": n,
                    "inputSchema": {"type": "object"},
                    "annotations": {"readOnlyHint": n != "delete_all"},
                }
                for n in options.tools.split(",")
                if n
            ]
        }
    else:
        if options.legacy:
            sessions[session] += 1
            if sessions[session] == options.session_calls:
                del sessions[session]
        result = await call(request, message)
    return 200, headers, {"jsonrpc": "2.0", "id": message["id"], "result": result}


async def serve(reader, writer):
    outcomes["connections"] += 1
    try:
        while True:
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            try:
                status, extra, value = await answer(
                    {"method": first.split()[0], "headers": headers, "body": body, "writer": writer}
                )
                kind, text = "application/json", "" if value is None else json.dumps(value)
            except Http as error:
                (status, text), extra, kind = error.args, "", "text/html"
            if writer.is_closing():
                break
            head = (
                f"HTTP/1.1 {status} X\r\n{extra}Content-Type: {kind}\r\nContent-Length: {len(text)}\r\n\r\n"
            )
            writer.write((head + text).encode())
    except (asyncio.IncompleteReadError, ConnectionError):
        pass
    writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", options.port, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/mcp", flush=True)
    await server.serve_forever()


uvloop.run(main())
