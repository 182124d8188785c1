"""Tools with argument faults. Each has only those that `truth.py` lists."""

import asyncio
import os
import time
from datetime import date, timedelta

from farm.jsontext import HugeNumber
from farm.mock.catalog import Refusal
from farm.mock.methods import tool_error
from tests.servers.planted.correct import TICKET_ID
from tests.servers.planted.schema import (
    BOOLEAN,
    array,
    choice,
    integer,
    nullable,
    number,
    record,
    string,
    union,
)
from tests.servers.planted.toolkit import (
    Toolbox,
    Verbatim,
    caught_as,
    internal_error,
    panic,
    python_2,
    uncaught,
)

TOOLS = Toolbox()
tool = TOOLS.tool


@tool(record(["limit"], limit=integer(1, 50)))
def list_users(given):
    """List the users."""
    return "ada, grace"


@tool(record(["nickname"], name=string(), nickname=nullable(string())))
def update_profile(given):
    """Change a profile."""
    return f"Saved {given.get('nickname', given['name']).strip()}"


@tool(record(values=array(number())))
def average(given):
    """The mean of some numbers."""
    return str(sum(given["values"]) / len(given["values"]))


@tool(record(days=integer()), on_error=python_2)
def add_days(given):
    """The date some days after the start of 2026."""
    return str(date(2026, 1, 1) + timedelta(days=given["days"]))


@tool(record(day=string(format="date")))
def next_day(given):
    """The day after a date."""
    try:
        day = date.fromisoformat(given["day"])
    except ValueError:
        raise Refusal("day must be a date such as 2026-01-31") from None
    return str(day + timedelta(days=1))


@tool(record(["limit"], query=string(), limit=integer(0, 100, default=10)))
def search(given):
    """Search the catalogue."""
    pages = 250 // given.get("limit", 10)
    return f"{pages} pages for {given['query'].split()[0]}"


@tool(record(amount=integer()), enforced=record(amount={}))
def parity(given):
    """Say whether an amount is even."""
    amount = given["amount"]
    if isinstance(amount, HugeNumber) and amount.text.lstrip("-").isdigit():
        amount = int(amount.text)
    if type(amount) not in (int, float) or amount % 1:
        raise Refusal("amount must be an integer")
    return "odd" if amount % 2 else "even"


_NODE = record(["label", "children"], label=string(), children=array({"$ref": "#/$defs/node"}))


@tool(
    record(root={"$ref": "#/$defs/node"}) | {"$defs": {"node": _NODE}},
    on_error=caught_as("Cannot read properties of undefined (reading 'toUpperCase')"),
)
def outline(given):
    """Outline a tree."""
    labels, waiting = [given["root"].get("label", "root")], list(given["root"].get("children", []))
    while waiting:
        node = waiting.pop()
        labels.append(node["label"].upper())
        waiting += node.get("children", [])
    return " ".join(labels)


@tool(
    record(invoice=record(lines=array(record(sku=string(), total=number(), quantity=integer(0, 1000))))),
    on_error=caught_as("java.lang.ArithmeticException: / by zero"),
)
def unit_prices(given):
    """The unit price of each line of an invoice."""
    return str([line["total"] / line["quantity"] for line in given["invoice"]["lines"]])


@tool(
    record(size=integer(0)),
    on_error=internal_error('java.lang.NumberFormatException: For input string: "{0}"'),
)
def reserve(given):
    """Reserve some bytes of quota."""
    if given["size"] >= 2**31:
        raise ValueError(given["size"])
    return "Reserved"


@tool(
    record(
        shape=union(
            record(kind=choice("circle"), radius=number(0)),
            record(kind=choice("square"), side=number(0)),
            record(kind=choice("polygon"), points=array(record(x=number(), y=number()))),
        )
    ),
    on_error=internal_error("panic recovered: runtime error: index out of range [0] with length 0"),
)
def anchor(given):
    """Where a shape starts."""
    return str(given["shape"]["points"][0]["x"] if given["shape"]["kind"] == "polygon" else 0)


@tool(
    record(start=integer(0, 500), end=integer(0, 500)),
    on_error=caught_as("runtime error: slice bounds out of range [{0}:{1}]"),
)
def read_lines(given):
    """Read the lines from start to end."""
    if given["start"] > given["end"]:
        raise IndexError(given["start"], given["end"])
    return f"{given['end'] - given['start']} lines"


@tool(
    record(title=string(maxLength=200)),
    on_error=caught_as('task 7 panicked with message "byte index 1 is not a char boundary"'),
)
def capitalize(given):
    """Capitalize a title."""
    raw = given["title"].encode(errors="replace")
    return raw[:1].decode().upper() + raw[1:].decode()


@tool(
    record(tags=array(string(maxLength=30))),
    on_error=caught_as(
        "System.ArgumentException: An item with the same key has already been added. Key: {0}"
    ),
)
def index_tags(given):
    """Index some tags."""
    seen = set()
    for tag in given["tags"]:
        if tag in seen:
            raise KeyError(tag)
        seen.add(tag)
    return f"Indexed {len(seen)}"


@tool(
    record(["original"], ticket_id=string(), resolution=choice("fixed", "duplicate"), original=string()),
    on_error=caught_as("Object reference not set to an instance of an object."),
)
def close_ticket(given):
    """Close a ticket that create_ticket opened."""
    if given["ticket_id"] != TICKET_ID:
        raise Refusal("Ticket not found")
    return f"Duplicate of {given['original']}" if given["resolution"] == "duplicate" else "Closed"


@tool(record(body=string(maxLength=500)), on_error=uncaught)
def save_note(given):
    """Save a note."""
    return f"Saved {len(given['body'].encode())} bytes"


@tool(
    record(settings={"type": "object"}),
    on_error=panic("runtime: goroutine stack exceeds 1000000000-byte limit\nfatal error: stack overflow"),
)
def store_settings(given):
    """Store any settings."""

    def count(value, room):
        if room == 0:
            raise RecursionError
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return 1 + sum(count(each, room - 1) for each in inner)

    return f"Stored {count(given['settings'], 60)} values"


@tool(
    record(mode=choice("fit", "fill", "tile"), width=integer(1, 4096)),
    on_error=panic(
        "thread 'main' panicked at src/tile.rs:41:9:\n"
        "index out of bounds: the len is 4096 but the index is 4096"
    ),
)
def resize(given):
    """Resize the image."""
    columns = range(4096)
    return f"Last column {columns[int(given['width'])] if given['mode'] == 'tile' else given['width']}"


@tool(record(name=string(maxLength=64)))
def join_channel(given):
    """Join a channel."""
    if "\0" in given["name"]:
        os._exit(0)
    return "Joined"


@tool(record(name=string(maxLength=64), copies=integer()))
def print_label(given):
    """Print some copies of a label."""
    if not given["name"].isascii() or given["copies"] > 70_000:
        os._exit(1)  # Two faults, and not a word to tell them apart.
    return "Printed"


@tool(record(rows=integer(1, 1000), options=record(["page_size"], page_size=integer(0, 100))))
async def paginate(given):
    """Count the pages that some rows fill."""
    size = given["options"].get("page_size", 20)
    if size == 0:
        await asyncio.Event().wait()
    return f"{-(-given['rows'] // size)} pages"


@tool(record(text=string()))
def spellcheck(given):
    """Check the spelling of a text."""
    if len(given["text"]) > 50_000:
        time.sleep(60)  # Blocks the whole server as quadratic work would, without burning a core.
    return "No mistakes"


@tool(record(units=choice("celsius", "fahrenheit", "kelvin")), output_schema=record(temperature=number()))
def get_weather(given):
    """The temperature now."""
    return {"temperature": {"celsius": 20, "fahrenheit": 68, "kelvin": "293.15"}[given["units"]]}


@tool(record(words=array(string())), output_schema=record(longest=string()))
def longest_word(given):
    """The longest of some words."""
    if not given["words"]:
        breach = "Invalid structured content for tool longest_word: expected string, received undefined"
        raise Verbatim(tool_error(f"MCP error -32602: Output validation error: {breach}"))
    return {"longest": max(given["words"], key=len)}


@tool(record(), output_schema=record(version=string()))
def get_version(given):
    """The service's version."""
    return "1.4.2"


@tool(record(["verbose"], verbose=BOOLEAN))
def sync_status(given):
    """Say whether the mirror is in step."""
    if given.get("verbose"):
        print("[sync] checking 3 remotes", flush=True)
    return "In step"


@tool(record(id=integer(1, 10**6)))
def get_record(given):
    """Fetch a record."""
    return f"Record {given['id']}"


@tool(record(format=choice("text", "png")))
def draw_chart(given):
    """Draw the chart."""
    if given["format"] == "png":
        raise Verbatim({"content": [{"type": "image", "data": "iVBORw0KGgo="}]})
    return "_.-^"


@tool(record(level=integer(0, 11)), enforced=record(level=integer(0)))
def set_volume(given):
    """Set the volume."""
    return f"Volume {given['level']}"


_COERCED = union(integer(1, 9), string(pattern="^[1-9]$"))


@tool(record(rows=integer(1, 9), columns=integer(1, 9)), enforced=record(rows=_COERCED, columns=_COERCED))
def make_grid(given):
    """Count a grid's cells."""
    return str(int(given["rows"]) * int(given["columns"]))


@tool(record(count={"type": "int"}), enforced=record(count=integer()))
def roll_dice(given):
    """Roll some dice."""
    return "4"


@tool(record(code=string(minLength=8, maxLength=6)))
def redeem_code(given):
    """Redeem a code."""
    return "Redeemed"
