"""Ordinary calls and sessions, again and again. Only tools that read are repeated, since a store is meant to grow."""

from collections.abc import Iterator

from msgspec.structs import replace

from farm.meaning import Effect
from farm.schema.values import Path
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.probes.context import ProbeContext, probe
from workers.fuzz.cases.steps import Action, Case, Step
from workers.fuzz.cases.stores import text_places

_MAX_TOOLS = 8
# A slower tool is likely to call a service that is not ours to load.
_QUICK_SECS = 0.1
_CALLS_SECS, _LEAST_SECS, _SESSIONS_SECS = 2.5, 0.3, 2.0
_OVERTIME_SECS = 15.0
_FEW = 20
_LONG_TEXT = "a" * (32 << 10)


def calls(context: ProbeContext) -> Iterator[Case]:
    readers = _readers(context)
    secs = max(_LEAST_SECS, _CALLS_SECS / max(2, len(readers)))
    for plan in readers:
        description = f"calls of {plan.subject.name} in turn"
        yield probe("session", description, *plan.setup, _again("repeat", context, plan, secs))
    if not readers:
        yield probe("session", "requests in turn", _again("repeat", context, None, secs))


def sessions(context: ProbeContext) -> Iterator[Case]:
    reader = next((plan for plan in _readers(context) if not plan.links), None)
    description = "sessions opened and ended in turn"
    if context.transport != "stdio":
        yield probe(
            "session", description, _again("churn", context, reader, _SESSIONS_SECS / (1 + context.modern))
        )
    elif not context.modern:
        yield probe(
            "session", "handshakes in turn", _again("churn", context, reader, _LEAST_SECS, count=_FEW)
        )
    method, params = context.ordinary
    if reader is None and method == "tools/call":
        # So few that only gross growth can count.
        step = Step("churn", method, params, count=_FEW, secs=_LEAST_SECS, overtime_secs=_overtime(context))
        yield probe("session", f"{description}, each with a call", step)
    if context.modern:
        # Many servers speak both eras, each with code of its own. Any other refuses the handshake.
        steps = [
            Step("connect", session=1, revision="2025-11-25"),
            Step("handshake", session=1, expect="survival"),
        ]
        steps += [_again("repeat", context, reader, _LEAST_SECS, session=1)]
        steps += [_again("churn", context, reader, _SESSIONS_SECS, session=1)] * (
            context.transport != "stdio"
        )
        yield probe("session", "calls and sessions of an older revision, in turn", *steps)


def _readers(context: ProbeContext) -> list[SubjectPlan]:
    """Those that take text come first, since they have more to keep."""
    quick = (plan for plan in context.plans if plan.effect is Effect.READS and plan.secs < _QUICK_SECS)
    return sorted((plan for plan in quick if not plan.asks), key=lambda plan: not _pad(plan))[:_MAX_TOOLS]


def _pad(plan: SubjectPlan) -> Path:
    places = text_places(plan, _LONG_TEXT)
    return plan.echo if plan.echo and plan.echo in places else next(iter(places), ())


def _again(
    action: Action,
    context: ProbeContext,
    plan: SubjectPlan | None,
    secs: float,
    count: int = 1,
    session: int = 0,
) -> Step:
    """A `repeat` of the plan's call, or a `churn` of sessions that each make it."""
    return replace(
        plan.call if plan else Step("request", "tools/list"),
        action=action,
        session=session,
        count=count,
        secs=round(secs * context.leak_scale, 2),
        overtime_secs=_overtime(context),
        pad=_pad(plan) if plan and action == "repeat" else (),
    )


def _overtime(context: ProbeContext) -> float:
    return round(_OVERTIME_SECS * context.leak_scale, 2)
