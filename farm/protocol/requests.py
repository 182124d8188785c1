"""What the client sends, encoded once so that sending only splices in an id."""

import secrets
from collections.abc import Callable, Iterator
from itertools import chain, repeat

import msgspec

from farm import __version__, jsontext
from farm.jsontext import Json, JsonObject
from farm.protocol.headers import Headers, render, routing_headers, without_mirrors
from farm.protocol.messages import as_object
from farm.protocol.revisions import MODERN
from farm.protocol.tracing import trace_headers

CLIENT_INFO = {"name": "gauntlet-farm", "version": __version__}
OPENING = b'{"jsonrpc":"2.0","id":'
ID_DIGITS = 10
_LENGTH_AND_BODY = b"Content-Length: %d\r\n\r\n%b"
_encode = msgspec.json.Encoder().encode


def request_ids() -> Iterator[int]:
    """Ids of one width, so that Content-Length is known ahead, that also fit a 32-bit integer."""
    return chain.from_iterable(repeat(range(10 ** (ID_DIGITS - 1), 2**31)))


class Request(msgspec.Struct, eq=False, gc=False):
    method: str
    param_headers: Headers
    headers: Headers
    template: bytes
    """The body, as a format that takes the id twice: as itself, and as the progress token."""
    wire: bytes
    """The same for HTTP/1.1, with this request's own headers. It first takes the head that all share."""
    is_task: bool
    _params: JsonObject | None
    _fill: Callable[[list[Json]], JsonObject] | None = None
    _values: list[Json] | None = None

    @property
    def params(self) -> JsonObject | None:
        """Those of a filled form are built only here, since most calls end without anyone asking."""
        if self._fill is None or self._values is None:
            return self._params
        return (self._params or {}) | self._fill(self._values)  # Its session may have added to them.

    def body(self, request_id: int) -> bytes:
        return self.template % (request_id, request_id)


class RequestForm:
    """A request that is encoded but for some values in its params, each of which stands there as `HOLE`."""

    HOLE = secrets.token_hex(12)
    __slots__ = ("_fill", "_length", "_like", "_template", "_wire")

    def __init__(self, request: Request, fill: Callable[[list[Json]], JsonObject]) -> None:
        """`fill` gives the params with these values in their holes."""
        self._like, self._fill, hole = request, fill, jsontext.dumps(self.HOLE)
        self._template = _as_format(request.template).replace(hole, b"%b")
        self._wire = _as_format(b"%b" + _as_format(render(request.headers))) + _LENGTH_AND_BODY
        self._length = len(request.body(next(request_ids())).replace(hole, b""))

    def filled(self, holes: list[Callable[[JsonObject], Json]], variables: JsonObject) -> Request:
        like, length, values, parts = self._like, self._length, [], []
        for hole in holes:
            values.append(value := hole(variables))
            is_simple = (type(value) is str and value.isascii()) or type(value) is int
            part = _encode(value) if is_simple else jsontext.dumps(value)
            length += len(part)
            parts.append(part.replace(b"%", b"%%"))
        template = self._template % tuple(parts)
        wire = self._wire % (length, template)
        return Request(
            like.method,
            like.param_headers,
            like.headers,
            template,
            wire,
            like.is_task,
            like._params,
            self._fill,
            values,
        )


def build_request(
    revision: str,
    method: str,
    params: JsonObject | None = None,
    capabilities: JsonObject | None = None,
    param_headers: Headers = (),
    *,
    progress: bool = False,
) -> Request:
    """With `progress` it asks for progress notifications, unless `params` has a token of its own."""
    headers = without_mirrors(param_headers) if param_headers else ()
    sent, meta = params, as_object((params or {}).get("_meta"))
    progress = progress and "progressToken" not in meta
    if revision == MODERN:
        meta = modern_meta(capabilities) | meta
        headers = routing_headers(method, params or {}) + param_headers
    headers += trace_headers(params)
    if progress or revision == MODERN:
        sent = {key: value for key, value in (params or {}).items() if key != "_meta"}
        sent["_meta"] = meta | {"progressToken": 0} if progress else meta
    tail = b"," + jsontext.dumps(_with_params({"method": method}, sent))[1:]
    # The token comes last. Where there is none, `%.0a` takes the id and writes nothing.
    tail, ending = (tail.removesuffix(b"0}}}"), b"%d}}}") if progress else (tail, b"%.0a")
    length = len(OPENING) + ID_DIGITS + len(tail) + (ID_DIGITS + len(b"}}}") if progress else 0)
    template = b"%b%%d%b%b" % (OPENING, _as_format(tail), ending)
    wire = b"%b" + _as_format(render(headers)) + _LENGTH_AND_BODY % (length, template)
    return Request(method, param_headers, headers, template, wire, "task" in (params or ()), params)


def subscription(server_capabilities: JsonObject) -> JsonObject | None:
    """The params of `subscriptions/listen` for each list whose changes the server announces, if any."""
    lists = ("tools", "prompts", "resources")
    wanted = [name for name in lists if as_object(server_capabilities.get(name)).get("listChanged") is True]
    return {"notifications": {f"{name}ListChanged": True for name in wanted}} if wanted else None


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


def _as_format(data: bytes) -> bytes:
    return data.replace(b"%", b"%%")


def _with_params(message: JsonObject, params: JsonObject | None) -> JsonObject:
    return message if params is None else {**message, "params": params}
