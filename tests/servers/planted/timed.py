"""Tools that take time or keep state, served only when named. Their docstrings tell their faults."""

import asyncio
import os
import secrets

from farm.mock.catalog import Refusal
from tests.servers.planted.schema import integer, number, record, string
from tests.servers.planted.toolkit import Toolbox, python_2

TOOLS = Toolbox()
tool = TOOLS.tool

_carts = set()
_page_sizes = [10]


@tool(record(seconds=number(0)))
async def wait(given):
    """Wait for as long as is asked."""
    await asyncio.sleep(min(given["seconds"], 3600))
    return "Done"


@tool(record(page=integer(1, 99)))
async def fetch_page(given):
    """Fetch a page from a backend that takes 20 ms."""
    await asyncio.sleep(0.02)
    return "A page"


@tool(record(priority=integer(0, 9)))
async def enqueue(given):
    """Queue a job. An urgent one ends the server, some time after the reply."""
    if given["priority"] == 9:
        asyncio.get_running_loop().call_later(0.3, os._exit, 70)
    return "Queued"


@tool(record())
def open_cart(given):
    """Open a cart, whose id is new each time."""
    _carts.add(cart := f"c{secrets.randbelow(10**9)}")
    return f"Opened cart {cart}."


@tool(record(cart_id=string(), people=integer(0, 9)), on_error=python_2)
def split_cart(given):
    """Split a cart's cost, even among nobody."""
    if given["cart_id"] not in _carts:
        raise Refusal("No such cart")
    return f"{100 / given['people']} each"


@tool(record(size=integer(0, 1000)))
def set_page_size(given):
    """Set the size of a page. Zero is taken, and breaks `count_pages` for good."""
    _page_sizes.append(given["size"])
    return "Set"


@tool(record(rows=integer(1, 1000)))
def count_pages(given):
    """Count the pages that some rows fill."""
    return str(given["rows"] // min(_page_sizes))
