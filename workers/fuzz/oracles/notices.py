"""The notifications and requests that a server sends of its own accord."""

from collections.abc import Iterator
from functools import partial

from farm.protocol.messages import as_object
from farm.protocol.revisions import MODERN
from workers.fuzz.execute.transcript import ServerMessage, Transcript
from workers.fuzz.oracles.results import symptoms_of
from workers.fuzz.oracles.rule import SeenOnce, protocol_rule
from workers.fuzz.oracles.symptom import Contracts, Symptom
from workers.fuzz.oracles.wording import show
from workers.fuzz.spec.forms import ID, Flaw
from workers.fuzz.spec.messages import forms_of
from workers.fuzz.spec.sections import MESSAGE_PATTERNS, PROGRESS, SCHEMA

_rule = partial(protocol_rule, seen_once=SeenOnce.WARNING, may_follow_the_reply=True)
MALFORMED_MESSAGE = _rule(
    name="malformed-message",
    title="sent a notification or request that breaks the revision's schema",
    section=SCHEMA,
    advice="Send each member that the schema requires, with its type. Leave an optional one out, never null.",
    seen_once=SeenOnce.OF_THE_SERVER,
)
BAD_PROGRESS = _rule(
    name="bad-progress",
    title="reported progress that no request was waiting for, or that did not rise",
    section=PROGRESS,
    advice="Report progress only with the request's own progressToken, with a rising value, before the reply.",
)
UNASKED_MESSAGE = _rule(
    name="unasked-message",
    title="sent a request or a log message, which its revision allows only when asked",
    section=MESSAGE_PATTERNS,
    advice="Ask for input with an input_required result. Log only for a request whose _meta has a logLevel.",
)

_PROGRESS = "notifications/progress"


def bad_notices(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    # A server of both eras may take a damaged request for one of the older, and may repeat a damaged token.
    if not transcript.notices or any(
        each.step.action == "raw" and each.step.expect != "reply" for each in transcript.exchanges
    ):
        return
    reached: dict[object, float] = {}
    for notice in transcript.notices:
        method = notice.message["method"]
        if notice.about and notice.about.step.expect != "reply":
            continue
        if notice.revision == MODERN and (notice.is_request or method == "notifications/message"):
            what = "request" if notice.is_request else "log message"
            yield Symptom(UNASKED_MESSAGE, what, f"The server sent the {what} {method}", show(notice.message))
        elif flaws := _flaws_in(notice):
            yield from symptoms_of(MALFORMED_MESSAGE, flaws, str(method), notice.message)
        elif method == _PROGRESS and (problem := _problem_with_progress(notice, reached)):
            yield Symptom(BAD_PROGRESS, problem, f"Progress was reported {problem}", show(notice.message))


def _flaws_in(notice: ServerMessage) -> list[Flaw]:
    message, forms = notice.message, forms_of(notice.revision)
    envelope = {
        "jsonrpc": message.get("jsonrpc") != "2.0" and 'is not "2.0"',
        "method": not isinstance(message["method"], str) and "is not a string",
        "id": "id" in message and not ID.fits(message["id"]) and f"is not {ID.expected}",
    }
    flaws = [Flaw(problem, (key,), "JSONRPCMessage", key) for key, problem in envelope.items() if problem]
    form = (forms.requests if notice.is_request else forms.notifications).get(str(message["method"]))
    return flaws + list(form.flaws(message) if form else ())


def _problem_with_progress(notice: ServerMessage, reached: dict[object, float]) -> str | None:
    if notice.about is None:
        return "for a token that no request gave"
    if notice.after_the_reply:
        return "after the reply"
    stream = notice.about, notice.carrier
    progress, before = as_object(notice.message["params"])["progress"], reached.get(stream)
    if isinstance(progress, int | float):
        reached[stream] = progress
        if before is not None and progress <= before:
            return "that did not rise"
    return None
