"""Many calls at once."""

from collections.abc import Iterator

from farm.jsontext import Json
from farm.meaning.amounts import unit_bytes
from farm.protocol.messages import as_object
from farm.schema.values import replaced
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.probes.context import ProbeContext, opening, probe
from workers.fuzz.cases.steps import CHECK, MARKER, Case, Step

_SETTLE = Step("settle")
_MAX_TOOLS = 24
_MAX_BULKY_TOOLS = 3
_OVERLAPPING = 8
_CLIENTS = 4
_BURST = 200
_QUICK_SECS = 0.01
_BULK_BYTES = 64 * 1024


def markers(context: ProbeContext) -> Iterator[Case]:
    for plan in [plan for plan in context.plans if plan.echo][:_MAX_TOOLS]:
        assert plan.echo
        arguments, name = replaced(plan.base, plan.echo, MARKER), plan.subject.name
        if plan.wait and (waiting := plan.waiting(plan.wait, (0.05,))):
            arguments = replaced(waiting, plan.echo, MARKER)
        steps = [*plan.setup, plan.step(arguments, "start", count=_OVERLAPPING), _SETTLE]
        yield probe("overlap", f"{_OVERLAPPING} overlapping calls of {name}", *steps, subject=name)
        if context.transport != "stdio":
            clients = range(1, _CLIENTS + 1)
            steps = [step for n in clients for step in opening(n)]
            for request_id in (0, 1, 2):
                steps += [
                    *(plan.step(arguments, "start", session=n, id=request_id) for n in clients),
                    _SETTLE,
                ]
            description = f"{_CLIENTS} clients that call {name} with the same ids"
            yield probe("overlap", description, *plan.setup, *steps, subject=name)


def bursts(context: ProbeContext) -> Iterator[Case]:
    for plan in context.plans[:_MAX_TOOLS]:
        count = _BURST if plan.secs < _QUICK_SECS else _OVERLAPPING
        yield _burst(plan, plan.base, count, f"a burst of calls of {plan.subject.name}")
    bulky = [(plan, arguments) for plan in context.plans if (arguments := _bulky(plan))]
    bulky.sort(key=lambda each: (each[0].wait is not None, not each[0].subject.read_only))
    for plan, arguments in bulky[:_MAX_BULKY_TOOLS]:
        yield _burst(plan, arguments, _BURST, f"a burst of calls of {plan.subject.name} with large replies")


def _burst(plan: SubjectPlan, arguments: Json, count: int, description: str) -> Case:
    alone, burst = plan.step(arguments, expect="survival"), plan.step(arguments, "start", count=count)
    return probe("overlap", description, *plan.setup, alone, burst, _SETTLE)


def blocking(context: ProbeContext) -> Iterator[Case]:
    """A server may take calls in turn, but not so that a ping times out behind a few of them."""
    for call in context.slow_calls((0.8, 1, 0.3, 0.2, 0.1)):
        steps = (*call.started(count=_OVERLAPPING), Step("wait", secs=0.05), CHECK, _SETTLE)
        yield probe("overlap", f"a ping behind {_OVERLAPPING} calls of {call.plan.subject.name}", *steps)


def _bulky(plan: SubjectPlan) -> Json:
    """Arguments that are likely to get a large reply, or None."""
    schema = plan.schema
    options = [
        {**plan.base, name: _BULK_BYTES // unit}
        for name in as_object(as_object(schema.raw).get("properties"))
        if (unit := unit_bytes(name)) and isinstance(plan.base, dict)
    ]
    if plan.echo:
        options.append(replaced(plan.base, plan.echo, MARKER.ljust(_BULK_BYTES, "a")))
    return next((arguments for arguments in options if schema.is_valid(arguments)), None)
