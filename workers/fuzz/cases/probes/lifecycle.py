"""Starts, cancellations and ends, in the wrong order or at a bad moment."""

from collections.abc import Iterator
from itertools import zip_longest

from msgspec.structs import replace

from farm.jsontext import Json
from workers.fuzz.cases.messages import handshake_params
from workers.fuzz.cases.probes.context import ProbeContext, WaitingCall, opening, probe, raw
from workers.fuzz.cases.steps import NO_SUCH_VERSION, Case, Step

_OPEN = opening(1)
_RUN_SECS = (0.15, 0.1, 0.05, 1)
_AFTERMATH_SECS = 0.25
_MAX_ASKING_TOOLS = 3
_ODD_ANSWERS: tuple[Json, ...] = (
    {"result": {}},
    {"result": None},
    {"result": {"action": "accept", "content": 7, "roots": 7}},
    {"error": {"code": -32000, "message": "Refused"}},
    {"error": "text"},
)


def starts(context: ProbeContext) -> Iterator[Case]:
    yield probe("handshake", "an ordinary start", *_OPEN, Step("request", "tools/list", session=1))
    again = _another_handshake(context)
    if context.modern:
        # A server of both eras may hold the connection to the older from then on.
        legacy = {"jsonrpc": "2.0", "id": 7000, "method": "initialize", "params": again.params}
        yield probe(
            "handshake", "a handshake of an older revision", _OPEN[0], replace(raw(legacy), session=1)
        )
        return
    odd: tuple[Json, ...] = (
        {},
        {**again.params, "protocolVersion": 7},
        {**again.params, "capabilities": None},
    )
    refused = [replace(again, params=params, secs=0.5) for params in odd]
    refused.append(
        replace(again, params=handshake_params(NO_SUCH_VERSION), secs=0.5, forbidden_by="unknown-version")
    )
    yield probe(
        "handshake", "handshakes with odd params", _OPEN[0], *refused, replace(_OPEN[1], expect="anything")
    )


def calls_out_of_turn(context: ProbeContext) -> Iterator[Case]:
    if context.modern:
        return
    method, params = context.ordinary
    call = Step("request", method, params, session=1)
    steps = _another_handshake(context), raw(context.notification("notifications/initialized", None)), call
    # On stdio a session of its own would cost a launch.
    session = int(context.transport != "stdio")
    in_session = (replace(step, session=session) for step in steps)
    yield probe("handshake", "a second handshake", *_OPEN * session, *in_session)
    early = replace(call, secs=0.5, expect="anything")
    yield probe("handshake", "a call before the handshake", _OPEN[0], early, _OPEN[1], call)


def _another_handshake(context: ProbeContext) -> Step:
    params = handshake_params("2025-11-25" if context.modern else context.revision)
    return Step("request", "initialize", params, session=1, expect="anything")


def interruptions(context: ProbeContext) -> list[Case]:
    """One of each kind before a second of any, since a slow tool leaves time for few."""
    kinds = _ended_sessions(context), _dropped_streams(context), _cancellations(context)
    return [case for turn in zip_longest(*kinds) for case in reversed(turn) if case]


def _cancellations(context: ProbeContext) -> Iterator[Case]:
    group = "dropped-stream" if context.modern and context.transport == "http" else "cancellation"
    cancel = Step("cancel")
    for call in _interruptible(context):
        moments = {
            "while it runs": (_wait(call.secs / 3), cancel),
            "at once": (cancel,),
            "twice": (_wait(call.secs / 3), cancel, cancel),
            "as it ends": (_wait(call.secs), cancel),
            "after its reply": (Step("settle"), cancel),
        }
        for moment, steps in moments.items():
            watch = _aftermath(context, call, long=moment == "while it runs")
            yield probe(
                group, f"cancelling {call.plan.subject.name} {moment}", *call.started(), *steps, watch
            )


def _dropped_streams(context: ProbeContext) -> Iterator[Case]:
    for call in _interruptible(context) if context.transport == "http" and not context.modern else ():
        steps = (*call.started(), _wait(call.secs / 3), Step("drop"), _aftermath(context, call, long=True))
        yield probe("dropped-stream", f"hanging up on {call.plan.subject.name} while it runs", *steps)


def _ended_sessions(context: ProbeContext) -> Iterator[Case]:
    if context.transport != "http" or context.modern:
        return
    delete = Step("delete", session=1)
    for call in _interruptible(context)[:1]:
        steps = (*call.started(session=1), _wait(call.secs / 3), delete, _aftermath(context, call, long=True))
        yield probe("session", f"deleting the session while {call.plan.subject.name} runs", *_OPEN, *steps)
    late = Step("request", "tools/list", session=1, expect="anything", forbidden_by="dead-session")
    unknown = replace(late, forbidden_by="", headers=(("Mcp-Session-Id", "no-such-session"),))
    yield probe("session", "a session that does not exist", *_OPEN, unknown)
    watch = _wait(_AFTERMATH_SECS + context.watch_secs)
    yield probe("session", "a request in a deleted session", *_OPEN, delete, late, delete, watch)


def odd_answers(context: ProbeContext) -> Iterator[Case]:
    """The tool may fail or wait for a better answer. The server must live."""
    for plan in [plan for plan in context.plans if plan.asks][:_MAX_ASKING_TOOLS]:
        for answer in _ODD_ANSWERS:
            call = plan.step(plan.base, answer=answer, secs=0.5, expect="survival")
            description = f"answering a request of {plan.subject.name} with {raw(answer).text}"
            yield probe("odd-answer", description, *plan.setup, call)


def closed_input(context: ProbeContext) -> Iterator[Case]:
    if context.transport == "stdio":
        method, params = context.ordinary
        steps = (*_OPEN, Step("request", method, params, session=1), Step("close-input", session=1))
        yield probe("closed-input", "closing standard input", *steps)


def _interruptible(context: ProbeContext) -> list[WaitingCall]:
    return context.slow_calls(_RUN_SECS) or [WaitingCall(plan, plan.base, 0) for plan in context.plans[:1]]


def _wait(secs: float) -> Step:
    return Step("wait", secs=round(secs, 2))


def _aftermath(context: ProbeContext, call: WaitingCall, long: bool) -> Step:
    """Until the call would have ended."""
    return _wait(call.secs + (_AFTERMATH_SECS + context.watch_secs if long else 0.05))
