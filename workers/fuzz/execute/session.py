"""One session on a wire: it words requests for the revision, and matches whatever comes back to them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

import msgspec

from farm import jsontext
from farm.client import Bearer, CallError, Failure, Http, Kind, Target
from farm.jsontext import Json, JsonObject
from farm.protocol import requests
from farm.protocol.headers import Headers, Mirrors, param_headers, routing_headers
from farm.protocol.limits import check_nesting
from farm.protocol.messages import as_object
from farm.protocol.revisions import MODERN
from workers.fuzz.cases.messages import ANSWERS, envelope
from workers.fuzz.cases.steps import Step
from workers.fuzz.execute.transcript import Exchange, ServerMessage
from workers.fuzz.execute.wires import wire_for
from workers.fuzz.instrument.link import AgentLink

UNANSWERED = Step("raw", expect="survival")
"""For our own notifications and responses."""

_MAX_ODDITIES = 16
_MAX_NOTICES = 64
_MAX_REMEMBERED = 512
_KEPT_BYTES = 8192
_IDS_OF_ANOTHER_CLIENT = 100_000


@dataclass(slots=True)
class Overheard:
    """What came that was no reply to a waiting request."""

    junk: list[bytes] = field(default_factory=list)
    unwanted: list[JsonObject] = field(default_factory=list)
    notices: list[ServerMessage] = field(default_factory=list)
    asked: bool = False


class RawSession:
    def __init__(
        self, target: Target, bearer: Bearer, mirrors: Mapping[str, Mirrors], agent: AgentLink | None = None
    ) -> None:
        assert target.protocol
        self.agent = agent
        self.redact = bearer.redact
        self._overheard = Overheard()
        self.wire = wire_for(target, bearer, self)
        self.has_answered = self.closed = False
        self.last_heard = 0.0
        self._mirrors = mirrors
        self._on_http = isinstance(target, Http)
        self.speak(target.protocol)
        self._ids = requests.request_ids()
        self._waiting: dict[Exchange, None] = {}
        self._of_this_case: list[tuple[str, Exchange]] = []
        self._by_progress_token: dict[str, Exchange] = {}
        self._by_id: dict[str, Exchange] = {}
        """Recent requests, answered ones too. The key is the id's `repr`, since `1` is not `"1"`."""

    def follow_another_client(self) -> None:
        """No id may come twice in a session."""
        self._ids = islice(self._ids, _IDS_OF_ANOTHER_CLIENT, None)

    def speak(self, revision: str) -> None:
        self.revision = revision
        self.check_method = "server/discover" if revision == MODERN else "ping"
        self._has_headers = revision == MODERN and self._on_http

    def request(self, step: Step, params: Json, marker: str = "") -> Exchange:
        message = envelope(
            self.revision, step.method, params, next(self._ids) if step.id is None else step.id
        )
        return self._send(Exchange(step, message, jsontext.dumps(message), marker))

    def raw(self, step: Step, body: bytes) -> Exchange:
        message = jsontext.loads_or_none(body.decode("utf-8-sig", "replace"))
        return self._send(Exchange(step, message, body))

    async def close(self) -> None:
        await self.wire.close()
        if self.agent:
            self.agent.close()
        self.closed = True

    def take_overheard(self) -> Overheard:
        """All since it was last taken, so that what comes between two cases does not go unheard."""
        overheard, self._overheard = self._overheard, Overheard()
        return overheard

    def give_up(self, exchange: Exchange, waited_secs: float) -> None:
        self.end(exchange, Failure(Kind.TIMEOUT, f"no reply within {waited_secs * 1000:.0f} ms"))

    def hear(self, data: bytes, carrier: Exchange | None = None) -> None:
        if not data or data.isspace():
            return
        try:
            check_nesting(data)
            value = _parse(data)
        except CallError as error:
            self.end(carrier, error.failure) if carrier else self.end_all(error.failure)
            return
        for message in value if isinstance(value, list) and value else [value]:
            if not _is_message(message):
                if len(self._overheard.junk) < _MAX_ODDITIES:
                    self._overheard.junk.append(data[:65536])
            elif "method" not in message:
                self._take_reply(message, data, carrier, in_batch=isinstance(value, list))
            else:
                self._take_notice(message, carrier)

    def end(self, exchange: Exchange, failure: Failure | None) -> None:
        if exchange in self._waiting:
            del self._waiting[exchange]
            exchange.failure, exchange.secs = failure, time.monotonic() - exchange.sent
            exchange.ended = True
            exchange.rouse()

    def end_all(self, failure: Failure) -> None:
        for exchange in list(self._waiting):
            self.end(exchange, failure)

    def end_case(self) -> None:
        """What is still unanswered was allowed to be. Of a large exchange, only its fate is kept."""
        for exchange in list(self._waiting):
            self.end(exchange, None)
        for key, exchange in self._of_this_case:
            if len(exchange.heard) + len(exchange.body) > _KEPT_BYTES and self._by_id.get(key) is exchange:
                step = Step(exchange.step.action, expect=exchange.step.expect)
                self._by_id[key] = Exchange(step, None, b"", reply=exchange.reply and {}, ended=True)
        self._of_this_case.clear()

    def _send(self, exchange: Exchange) -> Exchange:
        if exchange.id is not None:
            self._by_id[key := repr(exchange.id)] = exchange
            self._of_this_case.append((key, exchange))
            if len(self._by_id) > _MAX_REMEMBERED:
                del self._by_id[next(iter(self._by_id))]
        if "progressToken" in (meta := as_object(exchange.params.get("_meta"))):
            self._by_progress_token[repr(meta["progressToken"])] = exchange
        exchange.in_session = self.wire.has_session
        self.expect(exchange)
        self.wire.send(exchange, self._mirrored_headers(exchange))
        return exchange

    def expect(self, exchange: Exchange) -> None:
        self._waiting[exchange] = None

    def _mirrored_headers(self, exchange: Exchange) -> Headers:
        if not self._has_headers or not isinstance(exchange.method, str):
            return ()
        name = exchange.params.get("name") if exchange.method == "tools/call" else None
        mirrors = self._mirrors.get(name, ()) if isinstance(name, str) else ()
        arguments = exchange.params.get("arguments")
        return routing_headers(exchange.method, exchange.params) + param_headers(mirrors, arguments)

    def _take_reply(self, reply: JsonObject, data: bytes, carrier: Exchange | None, in_batch: bool) -> None:
        self.has_answered, self.last_heard = True, time.monotonic()
        exchange = carrier or self._by_id.get(repr(reply.get("id"))) or self._likely_owner(reply)
        if exchange is not None and exchange.reply is None:
            exchange.take(reply, data)
            self.end(exchange, None)
        # An error without an id says that something could not be read, and may come more than once.
        elif not in_batch and (reply.get("id") is not None or "error" not in reply):
            malformed = (
                exchange is not None and exchange.step.action == "raw" and exchange.step.expect != "reply"
            )
            if not malformed and len(self._overheard.unwanted) < _MAX_ODDITIES:
                self._overheard.unwanted.append(reply)

    def _likely_owner(self, reply: JsonObject) -> Exchange | None:
        """For a reply whose id we never sent: the oldest message that could have caused it."""
        unanswered = [exchange for exchange in self._waiting if exchange.step is not UNANSWERED]
        if reply.get("id") is None and "error" in reply:
            unanswered = [exchange for exchange in unanswered if exchange.step.action != "check"]
        return unanswered[0] if unanswered else None

    def _take_notice(self, message: JsonObject, carrier: Exchange | None) -> None:
        about = self._by_progress_token.get(repr(as_object(message.get("params")).get("progressToken")))
        # What comes on two connections has no order.
        in_order = carrier is about or not self.wire.has_responses
        late = in_order and about is not None and about.reply is not None and "task" not in about.result
        notice = ServerMessage(message, self.revision, about, late, carrier)
        if len(self._overheard.notices) < _MAX_NOTICES:
            self._overheard.notices.append(notice)
        if notice.is_request:
            self._answer(message)

    def _answer(self, request: JsonObject) -> None:
        self._overheard.asked = True
        odd = next((e.step.answer for e in self._waiting if e.step.answer is not None), None)
        if odd is None:
            body = requests.response(request["id"], {"ping": {}, **ANSWERS}.get(str(request["method"])))
        else:
            body = jsontext.dumps({"jsonrpc": "2.0", "id": request["id"], **as_object(odd)})
        self.wire.send(Exchange(UNANSWERED, None, body), ())


def _parse(data: bytes) -> Json:
    """None if it is not JSON. msgspec is quicker, but refuses lone surrogates and huge numbers."""
    try:
        return msgspec.json.decode(data)
    except ValueError:
        return jsontext.loads_or_none(data.decode("utf-8-sig", "replace"))


def _is_message(value: Json) -> bool:
    """A log line in JSON is not one, though it may have an `error` or a `method`."""
    if not isinstance(value, dict):
        return False
    return "jsonrpc" in value or ("id" in value and ("result" in value or "error" in value))
