"""Crashes and hangs."""

from collections.abc import Iterator

from farm.client import Kind
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.oracles.exceptions import INTERNAL_ERROR
from workers.fuzz.oracles.rule import Cost, Rule, SeenOnce, protocol_rule
from workers.fuzz.oracles.symptom import NO_REPLY, Contracts, Symptom
from workers.fuzz.oracles.traces import fatal_trace, last_words, read_trace
from workers.fuzz.spec.sections import RESPONSES, TOOL_ERRORS

CRASH = Rule(
    name="crash",
    severity="high",
    title="exited or stopped serving",
    section=TOOL_ERRORS,
    advice="Catch the failure where the message is handled, and answer with an error.",
    security_severity=7.5,
    cost=Cost.RESTART,
    seen_once=SeenOnce.OF_THE_SERVER,
    may_follow_the_reply=True,
    may_need_state=True,
    if_unproven=INTERNAL_ERROR,
)
HANG = Rule(
    name="hang",
    severity="high",
    title="did not answer in time",
    section=RESPONSES,
    advice="Answer each request unless it is cancelled. Bound loops and waits, and never block the thread that reads.",
    security_severity=7.0,
    cost=Cost.TIMEOUT,
    seen_once=SeenOnce.WARNING,
    may_follow_the_reply=True,
    may_need_state=True,
)

UNANSWERED_REQUEST = protocol_rule(
    name="no-reply",
    title="dropped a request without a reply, and served on",
    section=RESPONSES,
    advice="Answer a request that cannot be read or routed with an error, or its client waits for ever.",
    cost=Cost.TIMEOUT,
    seen_once=SeenOnce.WARNING,
)

UNREAD = "unread"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_REPLACED = "its process ended, and was replaced"


def outage(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    return filter(None, [_outage(transcript)])


def _outage(transcript: Transcript) -> Symptom | None:
    if transcript.exit:
        return _exited(transcript, transcript.exit)
    late = [e for e in transcript.exchanges if e.failed_by(Kind.TIMEOUT) and e.reply_is_due]
    check = transcript.check
    silent = check is not None and check.failed_by(Kind.TIMEOUT)
    if silent and (trace := fatal_trace(transcript.stderr)):
        return trace.symptom(CRASH, "The server stopped serving: ")
    if len(late) == 1 and transcript.serving and (dropped := _dropped(late[0], transcript.stderr)):
        return dropped
    if late or silent:
        return Symptom(
            HANG, "", _describe_hang(transcript, late, silent), transcript.stderr, stalls_all=silent
        )
    return _stopped(transcript) if check or transcript.replaced else None


def _dropped(exchange: Exchange, stderr: str) -> Symptom | None:
    """A request that no tool's code can have held up."""
    key = _NAMED_BY.get(str(exchange.method))
    names_nothing = key is not None and not isinstance(exchange.params.get(key), str)
    if not (exchange.unread or names_nothing or exchange.step.action == "raw" or exchange.step.forbidden_by):
        return None
    what = "A request that the server cannot parse" if exchange.unread else "The request"
    summary = f"{what} gets no reply, although later ones do"
    signature = UNREAD if exchange.unread else ""
    return Symptom(UNANSWERED_REQUEST, signature, summary, stderr, server_wide=True)


def _stopped(transcript: Transcript) -> Symptom | None:
    """A check races with the server's supervisor, so one that passes does not acquit a lost connection."""
    check = transcript.check
    lost = [e for e in transcript.exchanges if e.failed_by(Kind.CONNECTION_LOST)]
    forgotten = lost and check and check.status in (400, 404)
    if not transcript.serving or forgotten:
        summary, unproven = "The server stopped serving", False
    elif any(exchange.dropped for exchange in lost):
        summary, unproven = NO_REPLY, True
    else:
        return None
    failure = next((e.failure for e in (*lost, check) if e and e.failure), None)
    said = failure.message if failure else check.text if check and not transcript.replaced else _REPLACED
    return Symptom(CRASH, "", summary, f"{said}\n{transcript.stderr}".strip(), unproven=unproven)


def _exited(transcript: Transcript, how: str) -> Symptom:
    sent = [exchange.params for exchange in transcript.exchanges]
    trace = read_trace(transcript.stderr) or last_words(transcript.stderr, [p.get("arguments") for p in sent])
    summary = how[0].upper() + how[1:]
    if trace is None:
        return Symptom(CRASH, "", summary, transcript.stderr)
    return trace.symptom(CRASH, f"{summary}: ")


def _describe_hang(transcript: Transcript, late: list[Exchange], silent: bool) -> str:
    if not late:
        return "The server stopped answering"
    if any(each.step.action == "start" for each in late):
        return f"{len(late)} of {len(transcript.exchanges)} overlapping calls got no reply"
    first, last = late[0], transcript.exchanges[-1]
    assert first.failure
    is_anothers = first.step.calls not in (None, last.step.calls)
    whose = f" from {first.step.calls}, which was called first" * is_anothers
    return first.failure.message.capitalize() + whose + (", nor to any later request" if silent else "")
