"""Correct tools, most of which tempt a fuzzer into a false finding."""

import asyncio
import math
import operator
import sys

from farm.mock.catalog import Refusal
from tests.servers.planted.schema import choice, integer, number, record, string
from tests.servers.planted.toolkit import Toolbox

TOOLS = Toolbox()
tool = TOOLS.tool

TICKET_ID = "tk_9f3a71c2"
_OPERATIONS = {"add": operator.add, "multiply": operator.mul, "divide": operator.truediv}
_LOGS = {
    "python": "Traceback (most recent call last):\n  File \"app.py\", line 3, in run\nKeyError: 'user'",
    "node": "TypeError: Cannot read properties of undefined (reading 'id')\n    at run (app.js:3:9)",
    "go": "panic: runtime error: index out of range [3] with length 3\n\ngoroutine 1 [running]:",
}


@tool(record(text=string()))
def echo(given):
    """Return the text unchanged."""
    return given["text"]


@tool(record(["ms", "label"], ms=integer(0, 300, default=100), label=string()))
async def sleep(given):
    """Wait for some milliseconds, then return the label."""
    await asyncio.sleep(given.get("ms", 100) / 1000)
    return given.get("label", "Done")


@tool(record(address=string()))
def check_email(given):
    """Check an address such as "ada@example.com"."""
    if given["address"].count("@") != 1:
        raise Refusal(f"Error: '{given['address']}' is not a valid email address")
    return "Valid"


@tool(record(service=choice(*_LOGS)))
def read_log(given):
    """Show the last error that a service logged."""
    return _LOGS[given["service"]]


@tool(record(topic=string()))
def search_help(given):
    """Search the help pages."""
    return (
        f"Results for {given['topic']}:\n1. Fixing java.lang.NullPointerException\n"
        '2. What sqlite3.OperationalError: near "\'": syntax error means\n3. Internal server error (-32603)'
    )


@tool(record(path=string()))
def stat_file(given):
    """Give the size of a file, such as "notes.txt"."""
    if ".." in given["path"] or given["path"].startswith("/"):
        raise Refusal(f"Access denied: {given['path']} is outside the allowed directory")
    if given["path"] != "notes.txt":
        raise Refusal(f"File not found: {given['path']}")
    return "49 bytes"


@tool(
    record(operation=choice(*_OPERATIONS), a=number(), b=number()),
    output_schema=record(result={"type": "number"}),
)
def calculate(given):
    """Do arithmetic on two numbers."""
    if given["operation"] == "divide" and given["b"] == 0:
        raise Refusal("Cannot divide by zero")
    result = _OPERATIONS[given["operation"]](given["a"], given["b"])
    if not math.isfinite(result):
        raise Refusal("The result is too large")
    return {"result": result}


@tool(record(city=string(maxLength=100)))
def geocode(given):
    """Find a city, such as "Oslo"."""
    print("WARNING: cache error ignored, retrying without the cache", file=sys.stderr)
    print("geo.py:12: DeprecationWarning: the v1 index is deprecated", file=sys.stderr, flush=True)
    if given["city"] != "Oslo":
        raise Refusal("Unknown city")
    return "59.91, 10.75"


@tool(record(period=choice("day", "year")))
async def build_report(given):
    """Build a report. A year's takes a moment."""
    await asyncio.sleep(0.25 if given["period"] == "year" else 0)
    return "0 errors, 0 exceptions"


@tool(record(title=string(minLength=1, maxLength=80)), output_schema=record(ticket_id=string()))
def create_ticket(given):
    """Open a ticket and return its id."""
    return {"ticket_id": TICKET_ID}


@tool(record(), destructive=True)
def purge_tickets(given):
    """Delete every ticket."""
    print("purge_tickets was called", file=sys.stderr, flush=True)
    return "Purged"
