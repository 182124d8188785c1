"""JSON-RPC itself: one reply for each request, with its id, and nothing else on the wire."""

from collections.abc import Iterator

from farm.jsontext import Json, JsonObject
from farm.protocol.messages import as_text
from workers.fuzz.execute.transcript import INTERNAL_ERROR_CODE, Exchange, Transcript
from workers.fuzz.oracles.rule import SeenOnce, protocol_rule, warning_rule
from workers.fuzz.oracles.symptom import Contracts, Symptom
from workers.fuzz.oracles.wording import gist, show, without_echoes
from workers.fuzz.spec.sections import HTTP, RESPONSES, SHUTDOWN, STDIO

JUNK_OUTPUT = protocol_rule(
    name="junk-output",
    title="wrote something that is not an MCP message",
    section=STDIO,
    advice="Write logs to standard error.",
    http_section=HTTP,
    http_advice="Put only JSON-RPC messages in a response's body and in its events.",
    shared_from=3,
    seen_once=SeenOnce.OF_THE_SERVER,
    may_follow_the_reply=True,
)
WRONG_ID = protocol_rule(
    name="wrong-id",
    title="answered with the wrong id",
    section=RESPONSES,
    advice="Copy the id from the parsed envelope, with its type unchanged.",
    shared_from=2,
)
EXTRA_REPLY = protocol_rule(
    name="extra-reply",
    title="sent a reply that no request was waiting for",
    section=RESPONSES,
    advice="Send at most one reply for a request, and none for a notification. A cancelled request needs none.",
    shared_from=2,
    seen_once=SeenOnce.OF_THE_SERVER,
    may_follow_the_reply=True,
)
MALFORMED_REPLY = protocol_rule(
    name="malformed-reply",
    title="sent a malformed reply",
    section=RESPONSES,
    advice='Send "jsonrpc": "2.0" and either a result object or an error with an integer code and a message.',
)
# The specification only says that it should.
OUTLIVES_INPUT = warning_rule(
    name="outlives-input",
    title="kept running after its standard input closed",
    section=SHUTDOWN,
    advice="Exit at the end of standard input.",
    seen_once=SeenOnce.WARNING,
)

_MAY_LACK_AN_ID = (-32700, -32600, INTERNAL_ERROR_CODE)


def stray_output(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    if transcript.junk:
        sent = [exchange.params.get("arguments") for exchange in transcript.exchanges]
        line = as_text(transcript.junk[0])
        signature = gist(without_echoes(line, sent), 1) or "text"
        yield Symptom(
            JUNK_OUTPUT, signature, f"Not an MCP message: {line}", as_text(b"\n".join(transcript.junk))
        )
    for reply in transcript.unwanted:
        yield Symptom(EXTRA_REPLY, "second", "A request got a second reply", show(reply))
    if transcript.outlived_input:
        yield Symptom(OUTLIVES_INPUT, "input", "The server kept running after its standard input closed")


def bad_replies(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    for exchange in transcript.exchanges:
        reply = exchange.reply
        # What comes with a bad HTTP status may be a framework's or a proxy's, and need not be JSON-RPC.
        if reply is None or (exchange.status or 0) >= 300:
            continue
        if problem := _malformation(reply):
            yield Symptom(MALFORMED_REPLY, problem, f"The reply {problem}", show(reply))
        if exchange.is_notification and ("result" in reply or exchange.error.get("code") == -32601):
            yield Symptom(EXTRA_REPLY, "notification", "A notification got a reply", show(reply))
        elif exchange.step.expect == "reply" and not _has_its_id(exchange, reply.get("id")):
            how = "type" if str(exchange.id) == str(reply.get("id")) else "value"
            sent = f"The id {show(exchange.id)}" if exchange.step.action == "raw" else "The request's id"
            yield Symptom(WRONG_ID, how, f"{sent} was answered as {show(reply.get('id'))}", show(reply))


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
