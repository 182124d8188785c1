"""JSON-RPC envelopes, and the names that the MCP revisions fix."""

from typing import Final

import msgspec

from farm.jsontext import HugeNumber, Json, JsonObject, dumps, loads

MODERN: Final = "2026-07-28"
LEGACY: Final = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
REVISIONS: Final = (*LEGACY, MODERN)
MAX_MESSAGE_BYTES: Final = 8 * 1024 * 1024

VERSION_KEY: Final = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY: Final = "io.modelcontextprotocol/clientCapabilities"
CLIENT_KEY: Final = "io.modelcontextprotocol/clientInfo"
LOG_LEVEL_KEY: Final = "io.modelcontextprotocol/logLevel"
SERVER_KEY: Final = "io.modelcontextprotocol/serverInfo"

PARSE_ERROR: Final = -32700
INVALID_REQUEST: Final = -32600
METHOD_NOT_FOUND: Final = -32601
INVALID_PARAMS: Final = -32602
RESOURCE_NOT_FOUND: Final = -32002
HEADER_MISMATCH: Final = -32020
UNSUPPORTED_VERSION: Final = -32022


class RpcError(Exception):
    """Ends a request with an error response."""

    def __init__(self, code: int, message: str, data: Json = None) -> None:
        super().__init__(message)
        self.body: JsonObject = {"code": code, "message": message}
        if data is not None:
            self.body["data"] = data

    def reply(self, message: Json, revision: str) -> JsonObject:
        request_id = id_of(message)
        # An id that could not be read is null in JSON-RPC, and absent since 2025-11-25.
        if request_id is None and revision >= "2025-11-25":
            return {"jsonrpc": "2.0", "error": self.body}
        return {"jsonrpc": "2.0", "id": request_id, "error": self.body}


def parse(data: bytes) -> Json:
    if len(data) > MAX_MESSAGE_BYTES:
        raise RpcError(INVALID_REQUEST, f"A message may have at most {MAX_MESSAGE_BYTES} bytes")
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, ValueError, RecursionError):
        pass  # The fast parser also refuses lone surrogates and huge numbers, which are JSON.
    try:
        return loads(data.decode())
    except ValueError:
        raise RpcError(PARSE_ERROR, "Parse error") from None


def encode(reply: Json) -> bytes:
    # msgspec would write a HugeNumber as an object. Only an id can be one.
    if isinstance(reply, list) or isinstance(reply.get("id"), HugeNumber):
        return dumps(reply)
    try:
        return msgspec.json.encode(reply)
    except UnicodeEncodeError:
        return dumps(reply)


def is_id(value: Json) -> bool:
    if isinstance(value, HugeNumber):
        return value.text.lstrip("-").isdigit()
    return type(value) in (str, int)


def id_of(message: Json) -> Json:
    """The message's id, or None where it has no valid one."""
    value = message.get("id") if isinstance(message, dict) else None
    return value if is_id(value) else None


def is_response(message: Json) -> bool:
    return (
        isinstance(message, dict) and "method" not in message and ("result" in message or "error" in message)
    )


def check_envelope(message: Json) -> None:
    """Passes requests and notifications."""
    if not isinstance(message, dict):
        raise RpcError(INVALID_REQUEST, "A message must be an object")
    if message.get("jsonrpc") != "2.0":
        raise RpcError(INVALID_REQUEST, 'jsonrpc must be "2.0"')
    if not isinstance(message.get("method"), str):
        raise RpcError(INVALID_REQUEST, "method must be a string")
    if "id" in message and not is_id(message["id"]):
        raise RpcError(INVALID_REQUEST, "id must be a string or an integer")


def member(value: Json, name: str) -> JsonObject:
    """The object under `name`, or an empty one where there is anything else."""
    found = value.get(name) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def require(parent: JsonObject, name: str, kind: type, *, optional: bool = False) -> Json:
    """The member `name`, which must be a `kind`. An optional one that is absent is empty."""
    if optional and name not in parent:
        return kind()
    if not isinstance(parent.get(name), kind):
        raise RpcError(INVALID_PARAMS, f"{name} must be {'a string' if kind is str else 'an object'}")
    return parent[name]


def require_implementation(parent: JsonObject, name: str) -> None:
    described = require(parent, name, dict)
    require(described, "name", str)
    require(described, "version", str)
