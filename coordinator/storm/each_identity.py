"""Learns as the other identities too, where calls name things that were there before the run."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from coordinator.reports.reach import names_of
from coordinator.reports.text import plural
from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.scenario.user_args import as_user
from coordinator.target.learning import learn
from farm.client import Client, ConnectError, Tool
from farm.jsontext import JsonObject, walk
from farm.meaning import Effect
from farm.schema.values import Path, at, replaced
from workers.calls import Call
from workers.calls.templates import Slot, fill, references
from workers.identity import USER, Identity
from workers.learn.line import ClientLine
from workers.learn.result import Learned, LearnedTool
from workers.worker import Access

_ENOUGH_ALIKE = 3
"""If so many have the first one's values, all are taken to."""

_Place = tuple[str, int, Path]
"""A tool, one of its calls, and a place in that call's arguments."""


async def learn_as_each(
    run: Run[Options], access: Access, tools: Sequence[Tool], given: Mapping[str, JsonObject], first: Learned
) -> tuple[Learned, tuple[JsonObject, ...]]:
    """Values that differ become variables. Returns them too, in a record for each identity."""
    personal = {name: tool for name, tool in first.tools.items() if tool.uses_existing and name not in given}
    if not personal or not any(each.headers for each in access.identities[1:]):
        return first, ()
    needed = {call.tool for tool in personal.values() for call in _calls(tool)}
    needed |= {name for name, tool in first.tools.items() if tool.reached and tool.effect is Effect.READS}
    tools = [tool for tool in tools if tool.name in needed]
    deadline, calls, lacking = time.monotonic() + run.options.learn_secs, first.calls, set[str]()
    own: list[dict[_Place, str | int]] = [{}]
    for identity in access.identities[1:]:
        if len(own) > _ENOUGH_ALIKE and not (any(own) or lacking):
            break
        if (secs := deadline - time.monotonic()) <= 0:
            left = plural(len(access.identities) - len(own), "user")
            why = f"Learning ended with {left} still on the first one's data. --learn-secs allows more time."
            run.warn("learning-cut-short", why)
            break
        own.append({})
        with contextlib.suppress(ConnectError):  # The load will count its handshake.
            theirs = await _learn_as(run, access, identity, tools, given, secs)
            calls += theirs.calls
            first.error_text.note_successes_of(theirs.error_text)
            for name, tool in personal.items():
                if (other := theirs.tools.get(name)) and other.reached:
                    own[-1].update(_differences(name, tool, other))
                else:
                    lacking.add(name)
    if lacking:
        why = f"For some identities no call to {names_of(sorted(lacking))} worked, so they send the first one's."
        run.warn("identity-not-reached", why)
    own += [{}] * (len(access.identities) - len(own))
    learned, records = dict(first.tools), tuple[JsonObject, ...]({} for _ in own)
    for number, place in enumerate(dict.fromkeys(place for each in own for place in each)):
        (name, index, path), variable = place, f"{USER}.learned:{number}"
        steps = _calls(learned[name])
        usual = fill(at(steps[index].arguments, path), str)
        for record, values in zip(records, own, strict=True):
            record[variable] = values.get(place, usual)
        slot = Slot(variable, "text" if isinstance(usual, str) else "json")
        steps[index] = replace(steps[index], arguments=replaced(steps[index].arguments, path, slot))
        learned[name] = replace(learned[name], setup=tuple(steps[:-1]), call=steps[-1], variants=())
    return replace(first, tools=learned, calls=calls), records if any(own) else ()


async def _learn_as(
    run: Run[Options],
    access: Access,
    identity: Identity,
    tools: Sequence[Tool],
    given: Mapping[str, JsonObject],
    secs: float,
) -> Learned:
    given = {**given, **{tool: as_user(each, identity) for tool, each in run.personal_args.items()}}

    async def connect() -> Client:
        return await access.client(run.bearer, identity=identity).connect()

    client = await connect()
    try:
        async with contextlib.aclosing(ClientLine(client, connect)) as line:
            return await learn(run, line, access.error_text, tools, given, secs=secs)
    finally:
        await client.close()


def _calls(tool: LearnedTool) -> list[Call]:
    return [*tool.setup, tool.call]


def _differences(name: str, first: LearnedTool, other: LearnedTool) -> Iterator[tuple[_Place, str | int]]:
    theirs = {call.tool: dict(walk(call.arguments)) for call in _calls(other)}
    for index, call in enumerate(_calls(first)):
        for path, value in walk(call.arguments):
            own = theirs.get(call.tool, {}).get(path)
            are_literal = {type(value), type(own)} <= {str, int} and not any(references([value, own]))
            if are_literal and own != value:
                yield (name, index, path), fill(own, str)
