"""Learns by trying whether a tool waits as long as it is told, and whether it repeats what it is given."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeAlias

from farm.jsontext import Json, JsonObject
from farm.meaning.amounts import is_a_timeout, may_be_a_wait, unit_secs
from farm.protocol.messages import as_object
from farm.schema import Schema
from farm.schema.values import replaced
from workers.fuzz.cases.plan import SubjectPlan, Wait
from workers.fuzz.cases.steps import MARKER
from workers.fuzz.cases.variables import leaves
from workers.fuzz.runner import Observation

Runner: TypeAlias = Callable[[SubjectPlan, Json], Awaitable[Observation | None]]

_TRIAL_SECS = (0.15, 0.1, 0.05, 1)
_MAX_PLACES = 4


def with_short_waits(arguments: Json, schema: Schema) -> Json:
    """Hundreds of cases are made from one call, so it should not wait for a default of ten seconds."""
    for name, declared in _wait_like(schema):
        if isinstance(arguments, dict) and not is_a_timeout(name):
            value: Json = arguments.get(name, declared.get("default"))
            if type(value) in (int, float) and value >= (50 if unit_secs(name) == 0.001 else 1):
                shorter = ({**arguments, name: small} for small in (0.01, 1))
                arguments = next((each for each in shorter if schema.is_valid(each)), arguments)
    return arguments


async def learn_wait(run: Runner, plan: SubjectPlan) -> SubjectPlan:
    """A name is not enough: the `duration` of a meeting is no excuse for a hang."""
    for name, declared in _wait_like(plan.schema) if isinstance(plan.base, dict) else ():
        # Seconds come first, since a number of milliseconds taken for seconds would be a long wait.
        for unit in [named] if (named := unit_secs(name)) else [1.0, 0.001]:
            wait = Wait(name, unit, declared.get("default"))
            if (trial := plan.waiting(wait, _TRIAL_SECS)) is None:
                break
            expected = wait.secs_asked(trial) - wait.secs_asked(plan.base)
            result = await run(plan, trial)
            if result is None or result.costly or (last := result.transcript.last) is None:
                break
            took_longer = last.secs - plan.secs >= 0.5 * expected
            if last.secs >= 0.9 * wait.secs_asked(trial) and took_longer:
                quick = plan.waiting(wait, (0.001, 0))
                if quick and (result := await run(plan, quick)) and result.succeeded and not result.symptoms:
                    plan = replace(plan, base=quick, secs=result.transcript.exchanges[-1].secs)
                return replace(plan, wait=wait)
    return plan


async def learn_echo(run: Runner, plan: SubjectPlan) -> SubjectPlan:
    """Only a tool whose reply holds its own marker, and not the one before, can show cross-talk."""
    schema, linked = plan.schema, {link.path for link in plan.links}
    places = [path for path, value in leaves(plan.base) if isinstance(value, str) and path not in linked]
    places += [(name,) for name in _properties(schema) if name not in as_object(plan.base)]
    fitting = [path for path in places if path and schema.is_valid(replaced(plan.base, path, MARKER))]
    for path in fitting[:_MAX_PLACES]:
        markers = [MARKER.replace("0000", digits) for digits in ("9998", "9999")]
        for marker in markers:
            result = await run(plan, replaced(plan.base, path, marker))
            said = repr(result.transcript.exchanges[-1].result).lower() if result and result.succeeded else ""
            if [each for each in markers if each in said] != [marker]:
                break
        else:
            return replace(plan, echo=path)
    return plan


def _properties(schema: Schema) -> JsonObject:
    return as_object(as_object(schema.raw).get("properties"))


def _wait_like(schema: Schema) -> list[tuple[str, JsonObject]]:
    return [(name, as_object(each)) for name, each in _properties(schema).items() if may_be_a_wait(name)]
