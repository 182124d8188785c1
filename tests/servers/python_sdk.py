"""A correct server on the official Python SDK.

    python_sdk.py [--http PORT [--json-response] | --sse PORT] [--faulty]

Stdio by default. Port 0 picks one, and the URL is the first line of standard output.
`--faulty` adds these tools, whose bugs all sit behind validation:

| Tool          | Kind           | Trigger                                   | Bug                           |
|---------------|----------------|-------------------------------------------|-------------------------------|
| median        | internal-error | {"values": []}                            | IndexError                    |
| greet         | internal-error | {"name": "Ada", "title": null}            | AttributeError on None        |
| days_from_now | internal-error | {"days": 100000000}                       | OverflowError in a date       |
| unit_price    | internal-error | {"lines": [{"total": 1, "quantity": 0}]}  | ZeroDivisionError             |
| convert       | internal-error | {"value": 1, "unit": "mile"}              | KeyError for one enum value   |
| word_stats    | output-schema  | {"text": ""}                              | null where a string is due    |
| render        | protocol       | {"text": "a", "verbose": true}            | prints to stdout (stdio only) |
| set_log_level | crash          | {"level": 51}                             | the process exits             |
| count_pages   | hang           | {"total": 1, "page_size": 0}              | a loop that never advances    |
"""

import argparse
import os
import socket
import sys
from datetime import date, timedelta
from typing import Annotated, Literal

import anyio
import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

READ_ONLY = ToolAnnotations(read_only_hint=True)
CAPITALS = {"france": "Paris", "japan": "Tokyo", "kenya": "Nairobi"}
Addend = Annotated[float, Field(ge=-1e12, le=1e12)]


class Sum(BaseModel):
    sum: float


class Courier(BaseModel):
    kind: Literal["courier"]
    speed: Literal["standard", "express"]


class Pickup(BaseModel):
    kind: Literal["pickup"]
    store: Annotated[int, Field(ge=1, le=99)]


class Item(BaseModel):
    sku: Annotated[str, Field(min_length=1, max_length=20)]
    quantity: Annotated[int, Field(ge=1, le=100)]


class Order(BaseModel):
    items: Annotated[list[Item], Field(min_length=1, max_length=20)]
    delivery: Courier | Pickup
    note: str | None = None


class Line(BaseModel):
    total: Annotated[int, Field(ge=0, le=10_000)]
    quantity: Annotated[int, Field(ge=0, le=100)]


class WordStats(BaseModel):
    words: int
    longest: str


def add_correct(server):
    @server.tool(annotations=READ_ONLY)
    async def echo(text: str) -> str:
        """Return the text unchanged."""
        return text

    @server.tool(annotations=READ_ONLY)
    async def add(a: Addend, b: Addend) -> Sum:
        """Add two numbers."""
        return Sum(sum=a + b)

    @server.tool(annotations=READ_ONLY)
    async def sleep(ms: Annotated[int, Field(ge=0, le=200)] = 10) -> str:
        """Wait for some milliseconds."""
        await anyio.sleep(ms / 1000)
        return f"Slept {ms} ms"

    @server.tool(annotations=READ_ONLY)
    async def lookup(key: str) -> str:
        """Look up the capital of a country, such as "france" or "japan"."""
        if key not in CAPITALS:
            raise ToolError(f"Key {key!r} not found")
        return CAPITALS[key]

    @server.tool(annotations=READ_ONLY)
    async def quote(order: Order) -> str:
        """Quote an order."""
        return f"{sum(item.quantity for item in order.items)} items by {order.delivery.kind}"

    @server.tool(annotations=ToolAnnotations(destructive_hint=True))
    async def clear_cache() -> str:
        """Empty the cache."""
        return "Cleared"

    @server.resource("test://about")
    async def about() -> str:
        return "A test server."

    @server.resource("test://greetings/{name}")
    async def greeting(name: str) -> str:
        return f"Hello, {name}!"

    @server.prompt()
    async def summarize(text: str) -> str:
        """Ask for a summary."""
        return f"Summarize: {text}"


def add_faulty(server):
    tool = server.tool(annotations=READ_ONLY)

    @tool
    async def median(values: list[Addend]) -> str:
        """The middle value."""
        return str(sorted(values)[len(values) // 2])

    @tool
    async def greet(name: str, title: str | None = "Dr") -> str:
        """Greet someone."""
        return f"Hello, {title.strip()} {name}"

    @tool
    async def days_from_now(days: int) -> str:
        """The date some days after the start of 2026."""
        return (date(2026, 1, 1) + timedelta(days=days)).isoformat()

    @tool
    async def unit_price(lines: list[Line]) -> str:
        """The unit price of each line of an invoice."""
        return ", ".join(f"{line.total / line.quantity:.2f}" for line in lines)

    @tool
    async def convert(value: Addend, unit: Literal["metre", "foot", "yard", "mile"]) -> str:
        """Convert a length to metres."""
        return str(value * {"metre": 1, "foot": 0.3048, "yard": 0.9144}[unit])

    @tool
    async def word_stats(text: str) -> WordStats:
        """Count words and find the longest."""
        return {"words": len(text.split()), "longest": max(text.split(), key=len, default=None)}

    @tool
    async def render(text: str, verbose: bool = False) -> str:
        """Render text in capitals."""
        if verbose:
            print(f"rendering {len(text)} characters", file=real_stdout, flush=True)
        return text.upper()

    @tool
    async def set_log_level(level: Annotated[int, Field(ge=0, le=100)] = 20) -> str:
        """Set the level of the log."""
        if level > 50:
            print("fatal: no such log level", file=sys.stderr, flush=True)
            os._exit(2)
        return f"Level {level}"

    @tool
    async def count_pages(
        total: Annotated[int, Field(ge=0, le=100)], page_size: Annotated[int, Field(ge=0, le=100)] = 10
    ) -> str:
        """Count the pages that some rows fill."""
        pages = 0
        while pages * page_size < total:
            pages += 1
            await anyio.sleep(0.001)
        return str(pages)

    # The SDK points descriptor 1 away from the wire while it serves, so only an earlier copy can do harm.
    real_stdout = os.fdopen(os.dup(1), "w")


def serve(app, port, path):
    listener = socket.create_server(("127.0.0.1", port), backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}{path}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)).run([listener])


def main():
    parser = argparse.ArgumentParser()
    transport = parser.add_mutually_exclusive_group()
    transport.add_argument("--http", type=int, metavar="PORT")
    transport.add_argument("--sse", type=int, metavar="PORT")
    parser.add_argument("--json-response", action="store_true")
    parser.add_argument("--faulty", action="store_true")
    options = parser.parse_args()

    server = MCPServer("python-sdk", version="1.0.0", log_level="WARNING")
    add_correct(server)
    if options.faulty:
        add_faulty(server)
    if options.http is not None:
        serve(server.streamable_http_app(json_response=options.json_response), options.http, "/mcp")
    elif options.sse is not None:
        serve(server.sse_app(), options.sse, "/sse")
    else:
        server.run()


if __name__ == "__main__":
    main()
