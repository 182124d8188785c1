"""What the client sends, encoded once so that sending only splices in an id."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat

from farm import __version__, jsontext
from farm.jsontext import Json, JsonObject
from farm.protocol.headers import Headers, render, routing_headers
from farm.protocol.revisions import MODERN

CLIENT_INFO = {"name": "gauntlet-farm", "version": __version__}
OPENING = b'{"jsonrpc":"2.0","id":'
ID_DIGITS = 10


def request_ids() -> Iterator[int]:
    """Ids of one width, so that Content-Length is known ahead, that also fit a 32-bit integer."""
    return chain.from_iterable(repeat(range(10 ** (ID_DIGITS - 1), 2**31)))


@dataclass(frozen=True, slots=True, eq=False)
class Request:
    """On the wire it is `OPENING`, the id, then `tail`."""

    method: str
    tail: bytes
    headers: Headers
    before_id: bytes
    """This request's own HTTP/1.1 headers, the blank line, and `OPENING`."""

    def body(self, request_id: int) -> bytes:
        return b"%b%d%b" % (OPENING, request_id, self.tail)


def build_request(
    revision: str,
    method: str,
    params: JsonObject | None = None,
    capabilities: JsonObject | None = None,
    param_headers: Headers = (),
) -> Request:
    headers: Headers = ()
    if revision == MODERN:
        params = params or {}
        params = {**params, "_meta": {**modern_meta(capabilities), **params.get("_meta", {})}}
        headers = routing_headers(method, params) + param_headers
    tail = b"," + jsontext.dumps(_with_params({"method": method}, params))[1:]
    length = len(OPENING) + ID_DIGITS + len(tail)
    return Request(
        method, tail, headers, b"%bContent-Length: %d\r\n\r\n%b" % (render(headers), length, OPENING)
    )


def modern_meta(capabilities: JsonObject | None = None) -> JsonObject:
    return {
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
        "io.modelcontextprotocol/clientCapabilities": capabilities or {},
    }


def notification(method: str, params: JsonObject | None = None) -> bytes:
    return jsontext.dumps(_with_params({"jsonrpc": "2.0", "method": method}, params))


def cancellation(request_id: int) -> bytes:
    return notification("notifications/cancelled", {"requestId": request_id})


def response(request_id: Json, result: JsonObject | None) -> bytes:
    """The answer to a server's own request; with no result, "method not found"."""
    outcome = (
        {"error": {"code": -32601, "message": "Method not found"}} if result is None else {"result": result}
    )
    return jsontext.dumps({"jsonrpc": "2.0", "id": request_id, **outcome})


def _with_params(message: JsonObject, params: JsonObject | None) -> JsonObject:
    return message if params is None else {**message, "params": params}
