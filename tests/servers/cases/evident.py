"""Servers whose replies tell the truth only beside other replies. `python evident.py NAME [http]`."""

import os
import sys

from small import Server, request
from small import text as reply

server = Server()


def a_file_each():
    files, respond = {"token-ada": "thesis.md", "token-bob": "budget.md"}, server.respond

    def as_user(handler):
        request.own = files[handler.headers["Authorization"].removeprefix("Bearer ")]
        return respond(handler)

    def read(path):
        return "Hello" if path == request.own else reply("No such file", error=True)

    server.respond = as_user
    server.tool("list_files", lambda: f"Your files:\n- {request.own}")
    server.tool("read_file", read, path="string")


def fragile():
    connected = {True}
    server.tool("disconnect", lambda: connected.clear() or "Bye")
    server.tool("count_rows", lambda: "3 rows" if connected else reply("Offline", error=True))
    server.tool("get_quota", lambda: reply("Not in this edition", error=True))
    server.tool("list_objects", lambda schema_name: "[]", schema_name="string")


def listed_name_crashes():
    listing = reply([{"schema_name": "public", "schema_owner": "shop"}])
    server.tool("list_schemas", lambda: {**listing, "structuredContent": {"result": listing["content"]}})
    server.tool(
        "list_objects",
        lambda schema_name: os._exit(1) if schema_name == "public" else "[]",
        schema_name="string",
    )


def fails_later():
    calls = iter(range(20))
    server.tool(
        "get_weather", lambda: "Sonnig, 21 C" if next(calls, None) is not None else "Zeitüberschreitung"
    )


globals()[sys.argv[1].replace("-", "_")]()
server.run()
