"""Requests that a server must refuse: whether it did, and with the status and code that its revision asks for."""

from collections.abc import Iterator
from dataclasses import dataclass

from farm.protocol.revisions import MODERN
from workers.fuzz.cases.steps import NO_SUCH_VERSION
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.oracles.rule import Rule, protocol_rule, warning_rule
from workers.fuzz.oracles.symptom import Contracts, Symptom
from workers.fuzz.oracles.wording import show
from workers.fuzz.spec import sections

UNKNOWN_METHOD = protocol_rule(
    name="unknown-method",
    title="reported success for a method that does not exist",
    section=sections.ERROR_CODES,
    advice="Answer with -32601.",
)
UNKNOWN_NAME = protocol_rule(
    name="unknown-name",
    title="reported success for a tool, prompt or resource that does not exist",
    section=sections.TOOL_ERRORS,
    advice="Answer with -32602. A client takes a result without isError for a success, whatever its text says.",
)
UNKNOWN_VERSION = protocol_rule(
    name="unknown-version",
    severity="low",
    title="agreed to a protocol version that does not exist",
    section=sections.VERSIONS,
    advice="Check the client's version against those that the server supports.",
)
MISSING_META = protocol_rule(
    name="missing-meta",
    severity="low",
    title="served a request that lacks a required member of _meta",
    section=sections.REQUEST_META,
    advice="Answer with -32602.",
    http_advice="Answer with HTTP 400 and -32602.",
)
HEADER_MISMATCH = protocol_rule(
    name="header-mismatch",
    title="served a request whose headers disagree with its body",
    section=sections.HEADERS,
    advice="Compare the Mcp-* headers with the body, and refuse a mismatch with HTTP 400 and -32020.",
)
DEAD_SESSION = protocol_rule(
    name="dead-session",
    title="served a session that it had deleted",
    section=sections.SESSIONS,
    advice="Answer with HTTP 404. To keep sessions alive, refuse the DELETE with 405.",
)
# The spec leaves it to the server which origins are valid, so this one is a warning and no finding.
ANY_ORIGIN = warning_rule(
    name="any-origin",
    title="serves requests from a foreign Origin",
    section=sections.ORIGINS,
    advice="Unless any web page may call it, refuse unknown origins with HTTP 403.",
)
WRONG_REFUSAL = protocol_rule(
    name="wrong-refusal",
    severity="low",
    title="refused a request with the wrong error code or HTTP status",
    section=sections.ERROR_CODES,
    http_section=sections.HTTP,
    advice="Use the code that the specification gives. Clients choose what to do next by it.",
    http_advice="Use the status and code that the specification gives. Clients choose what to do next by them.",
)
WRONG_HTTP_RESPONSE = protocol_rule(
    name="wrong-http-response",
    severity="low",
    title="accepted a message with the wrong HTTP status or content type",
    section=sections.HTTP,
    advice="Accept a notification with 202 and no body. Send a reply as application/json or text/event-stream.",
)


@dataclass(frozen=True, slots=True)
class _Due:
    """How a request must be refused. Of the codes the first is right, and the others will do."""

    what: str
    status: int | None = None
    codes: tuple[int, ...] = ()


_FORBIDDING = {
    rule.name: rule
    for rule in (UNKNOWN_METHOD, UNKNOWN_NAME, UNKNOWN_VERSION, MISSING_META, HEADER_MISMATCH, DEAD_SESSION, ANY_ORIGIN)
}  # fmt: skip
_REPLY_TYPES = ("application/json", "text/event-stream")


def forbidden_requests(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    for exchange in transcript.exchanges:
        rule = _FORBIDDING.get(exchange.step.forbidden_by)
        # Only a session that it issued, and ended, must be refused.
        if rule is None or (rule is DEAD_SESSION and (exchange.step.headers or not exchange.in_session)):
            continue
        if exchange.succeeded:
            yield from _served(rule, exchange)
        elif not (exchange.blocked or exchange.failed_inside) and (
            due := _due(rule, exchange, transcript.revision)
        ):
            yield from _wrongly_refused(exchange, due)


def _served(rule: Rule, exchange: Exchange) -> Iterator[Symptom]:
    summary = f"The server {rule.title}"
    if exchange.method == "initialize" and exchange.result.get("protocolVersion") != NO_SUCH_VERSION:
        return  # It offered a version of its own.
    if rule is UNKNOWN_NAME:
        if exchange.result.get("contents"):
            return  # A template may take any URI.
        said = " ".join(exchange.text[:200].split())
        summary = f"{exchange.method} of an unknown name got a success" + f", which says: {said}" * bool(said)
    yield Symptom(rule, "served", summary, show(exchange.reply))


def _due(rule: Rule, exchange: Exchange, revision: str) -> _Due | None:
    if revision == MODERN:
        if rule is UNKNOWN_NAME:
            # The official SDKs report an unknown tool with isError, and the specification has no MUST for it.
            return (
                _Due("An unknown resource", None, (-32602,)) if exchange.method == "resources/read" else None
            )
        return {
            UNKNOWN_METHOD: _Due("An unknown method", 404, (-32601,)),
            UNKNOWN_VERSION: _Due("An unknown version", 400, (-32022,)),
            MISSING_META: _Due("A request without the client's capabilities", 400, (-32602,)),
            HEADER_MISMATCH: _Due("A header at odds with the body", 400, (-32020, -32022)),
        }.get(rule)
    if rule is UNKNOWN_METHOD:
        # The specification itself tells clients to expect either code of these revisions.
        return _Due("An unknown method", None, (-32601, -32602))
    if rule is DEAD_SESSION:
        return _Due("A request in a deleted session", 404)
    return _Due("An unknown version", 400) if rule is UNKNOWN_VERSION and exchange.step.headers else None


def _wrongly_refused(exchange: Exchange, due: _Due) -> Iterator[Symptom]:
    status, code = exchange.status, exchange.error.get("code")
    wrong_status = due.status is not None and status not in (None, due.status)
    # A gateway need not refuse in JSON-RPC.
    wrong_code = bool(due.codes) and exchange.reply is not None and code not in due.codes
    if wrong_status or wrong_code:
        got = _describe(status if due.status else None, code if due.codes else None) or "isError"
        right = _describe(status and due.status, next(iter(due.codes), None))
        # A server that sends every error with 200 has one fault.
        signature = "status 200" if status == 200 and not wrong_code else due.what.lower()
        summary = f"{due.what} was refused with {got}, where {right} is due"
        yield Symptom(
            WRONG_REFUSAL, signature, summary, show(exchange.reply) if exchange.reply else exchange.text
        )


def _describe(status: int | None, code: object) -> str:
    return " and ".join([f"HTTP {status}"] * bool(status) + [str(code)] * (code is not None))


def wrong_responses(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    for exchange in transcript.exchanges:
        if exchange.status is None or exchange.status >= 300:
            continue
        # A reply to a notification is another finding.
        if exchange.is_notification and exchange.status != 202 and exchange.reply is None:
            summary = f"A notification was accepted with HTTP {exchange.status}, where 202 is due"
            yield Symptom(WRONG_HTTP_RESPONSE, "notification", summary, server_wide=True)
        elif (
            exchange.succeeded and exchange.step.expect == "reply" and exchange.media_type not in _REPLY_TYPES
        ):
            summary = f"A reply came as {exchange.media_type or 'no Content-Type'}"
            yield Symptom(WRONG_HTTP_RESPONSE, "content type", summary, server_wide=True)
