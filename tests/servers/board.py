"""A small application whose faults, and whose look-alikes, are easy to miss, double or invent."""

import json
import os
import sys
import threading

from jsonschema import Draft202012Validator

TEXT = {"type": "string"}
PASSWD = "root:x:0:0:root:/root:/bin/bash"
cards = {}


class Refusal(Exception):
    pass


def create_card(title):
    cards[card_id := f"card-{len(cards)}x"] = title
    return json.dumps({"card_id": card_id})


def move_card(card_id):
    """Throws for every card that exists, so that no call to it ever succeeds."""
    if card_id not in cards:
        raise Refusal("no such card")
    try:
        return cards.get("column").upper()
    except Exception as error:
        raise Refusal(str(error)) from None


def tag(tags):
    if len(set(tags)) < len(tags):
        raise RuntimeError
    return "ok"


def read_doc(path):
    return PASSWD if path.startswith("../") and path.endswith("etc/passwd") else "Once upon a time"


def read_manual(topic):
    """Correct: it says this whatever it is asked."""
    return f"A user's line looks like {PASSWD}, and a kernel's like Linux version 6.1"


def sync(mode):
    if mode == "background":
        threading.Timer(0.03, os._exit, [1]).start()
    return "ok"


TOOLS = {
    create_card: {"title": TEXT},
    move_card: {"card_id": TEXT},
    tag: {"tags": {"type": "array", "items": TEXT}},
    read_doc: {"path": TEXT},
    read_manual: {"topic": TEXT},
    sync: {"mode": {"enum": ["now", "background"]}},
}


def schema_of(properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def call(name, arguments):
    tool = next((tool for tool in TOOLS if tool.__name__ == name), None)
    if tool is None or not Draft202012Validator(schema_of(TOOLS[tool])).is_valid(arguments):
        return {"error": {"code": -32602, "message": "Invalid params"}}
    try:
        return {"result": {"content": [{"type": "text", "text": tool(**arguments)}]}}
    except Refusal as refusal:
        return {"result": {"isError": True, "content": [{"type": "text", "text": str(refusal)}]}}
    except RuntimeError:
        return {"error": {"code": -32603, "message": "Internal error"}}


def answer(method, params):
    if method == "initialize":
        about = {"name": "board", "version": "1"}
        return {
            "result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
        }
    if method == "tools/list":
        return {
            "result": {"tools": [{"name": t.__name__, "inputSchema": schema_of(p)} for t, p in TOOLS.items()]}
        }
    if method == "tools/call":
        return call(params["name"], params.get("arguments", {}))
    return {"result": {}} if method == "ping" else {"error": {"code": -32601, "message": "Method not found"}}


sys.set_int_max_str_digits(0)
for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        reply = answer(message["method"], message.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
