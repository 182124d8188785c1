"""JSON-RPC itself: one reply for each request, with its id, and nothing else on the wire."""

from collections.abc import Iterator

from farm import jsontext
from farm.jsontext import Json, JsonObject
from farm.protocol.messages import as_text
from workers.fuzz.oracles.symptom import Contracts, Symptom
from workers.fuzz.oracles.wording import gist, without_echoes
from workers.fuzz.rules import RULES
from workers.fuzz.transcript import INTERNAL_ERROR, Exchange, Transcript

_MAY_LACK_AN_ID = (-32700, -32600, INTERNAL_ERROR)


def stray_output(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    if transcript.junk:
        sent = [exchange.params.get("arguments") for exchange in transcript.exchanges]
        line = as_text(transcript.junk[0])
        signature = gist(without_echoes(line, sent), 1) or "text"
        yield Symptom(
            "junk-output", signature, f"Not an MCP message: {line}", as_text(b"\n".join(transcript.junk))
        )
    for reply in transcript.unwanted:
        yield Symptom("extra-reply", "second", "A request got a second reply", show(reply))
    if transcript.outlived_input:
        yield Symptom("outlives-input", "input", "The server kept running after its standard input closed")


def bad_replies(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    for exchange in transcript.exchanges:
        reply = exchange.reply
        # What comes with a bad HTTP status may be a framework's or a proxy's, and need not be JSON-RPC.
        if reply is None or (exchange.status or 0) >= 300:
            continue
        if problem := _malformation(reply):
            yield Symptom("malformed-reply", problem, f"The reply {problem}", show(reply))
        if _is_notification(exchange) and ("result" in reply or exchange.error.get("code") == -32601):
            yield Symptom("extra-reply", "notification", "A notification got a reply", show(reply))
        elif exchange.step.expect == "reply" and not _has_its_id(exchange, reply.get("id")):
            how = "type" if str(exchange.id) == str(reply.get("id")) else "value"
            sent = f"The id {show(exchange.id)}" if exchange.step.action == "raw" else "The request's id"
            yield Symptom("wrong-id", how, f"{sent} was answered as {show(reply.get('id'))}", show(reply))


def forbidden_success(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    for exchange in transcript.exchanges:
        if (rule := exchange.step.forbidden_by) in RULES and exchange.succeeded:
            yield Symptom(rule, "served", f"The server {RULES[rule].title}", show(exchange.reply))


def show(value: Json) -> str:
    return as_text(jsontext.dumps(value))


def _is_notification(exchange: Exchange) -> bool:
    return str(exchange.method).startswith("notifications/") and "id" not in exchange.message


def _has_its_id(exchange: Exchange, received: Json) -> bool:
    if received is None:
        return exchange.error.get("code") in _MAY_LACK_AN_ID
    return bool(exchange.id == received) and not isinstance(received, bool)


def _malformation(reply: JsonObject) -> str | None:
    if reply.get("jsonrpc") != "2.0":
        return 'lacks "jsonrpc": "2.0"'
    if "result" in reply and "error" in reply:
        return "has both a result and an error"
    if "error" not in reply:
        return None if isinstance(reply.get("result"), dict) else "has neither a result object nor an error"
    error = reply["error"]
    if not isinstance(error, dict) or type(error.get("code")) is not int:
        return "has an error without an integer code"
    return None if isinstance(error.get("message"), str) else "has an error without a message"
