"""Many calls at once."""

from collections.abc import Iterator

from farm.jsontext import Json
from farm.meaning.amounts import unit_bytes
from farm.protocol.messages import as_object
from farm.schema.schema import best_effort_schema
from farm.schema.values import replaced
from workers.fuzz.cases.plan import SubjectPlan, asking_for
from workers.fuzz.cases.probes.context import ProbeContext, probe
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
        if plan.wait:
            schema = best_effort_schema(plan.subject.schema, 0)
            arguments = asking_for(arguments, plan.wait, schema, (0.05,)) or arguments
        steps = [*plan.setup, _start(plan, arguments, _OVERLAPPING), _SETTLE]
        yield probe("overlap", f"{_OVERLAPPING} overlapping calls of {name}", *steps, subject=name)
        if context.transport != "stdio":
            clients = range(1, _CLIENTS + 1)
            steps = [Step(action, session=n) for n in clients for action in ("connect", "handshake")]
            for request_id in (0, 1, 2):
                steps += [*(_start(plan, arguments, 1, n, request_id) for n in clients), _SETTLE]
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
    alone = Step("request", "tools/call", plan.subject.params(arguments), links=plan.links, expect="survival")
    return probe("overlap", description, *plan.setup, alone, _start(plan, arguments, count), _SETTLE)


def blocking(context: ProbeContext) -> Iterator[Case]:
    """A server may take calls in turn, but not so that a ping times out behind a few of them."""
    for call in context.slow_calls((0.8, 1, 0.3, 0.2, 0.1)):
        steps = (*call.started(count=_OVERLAPPING), Step("wait", secs=0.05), CHECK, _SETTLE)
        yield probe("overlap", f"a ping behind {_OVERLAPPING} calls of {call.plan.subject.name}", *steps)


def _start(
    plan: SubjectPlan, arguments: Json, count: int, session: int = 0, request_id: int | None = None
) -> Step:
    params = plan.subject.params(arguments)
    return Step("start", "tools/call", params, session=session, id=request_id, count=count, links=plan.links)


def _bulky(plan: SubjectPlan) -> Json:
    """Arguments that are likely to get a large reply, or None."""
    schema = best_effort_schema(plan.subject.schema, 0)
    options = [
        {**plan.base, name: _BULK_BYTES // unit}
        for name in as_object(as_object(schema.raw).get("properties"))
        if (unit := unit_bytes(name)) and isinstance(plan.base, dict)
    ]
    if plan.echo:
        options.append(replaced(plan.base, plan.echo, MARKER.ljust(_BULK_BYTES, "a")))
    return next((arguments for arguments in options if schema.is_valid(arguments)), None)
