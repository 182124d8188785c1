"""A session's set-up and teardown. Their calls are counted apart, and are in no other figure."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable

from farm.client import CallError, Client, Failure, Kind
from farm.jsontext import Json, JsonObject, walk
from farm.meaning.rate_limits import limit_wait_secs
from workers.calls import Scope, new_tag
from workers.storm.checks import next_page, settle
from workers.storm.plan import FlowStep, Plan

_MAX_WAITS = 3
_LONGEST_WAIT_SECS = 5.0
_TEARDOWN_SECS = 20
_MOST_PROBLEMS = 3


class SetUp:
    def __init__(self, plan: Plan) -> None:
        self.calls = 0
        self.problems: list[str] = []
        """What the first few steps of teardown that failed said."""
        self._traffic, self._access = plan.traffic, plan.access

    async def run(
        self, client: Client, given: JsonObject, on_failure: Callable[[Failure], object]
    ) -> JsonObject:
        """Returns the variables that each turn of this session starts from.

        If it is cancelled or raises CallError, it first tears down what it has made.
        """
        values, made = Scope({"tag": new_tag(), **given}), 0
        for step in self._traffic.setup:
            taking = asyncio.ensure_future(self._take(step, client, values))
            try:
                failure = await asyncio.shield(taking)
            except asyncio.CancelledError:
                with contextlib.suppress(TimeoutError):  # Only its reply names what this step is making.
                    made += await asyncio.wait_for(taking, _LONGEST_WAIT_SECS) is None
                await self.tear_down(client, values, made)
                raise
            if failure and step.stand_in is None:
                message = f"the set-up step {_name(step)} failed: {failure.message}"
                on_failure(failure := Failure(failure.kind, message, failure.status, failure.retry_after))
                await self.tear_down(client, values, made)
                raise CallError(failure)
            values |= dict.fromkeys(step.save if failure else (), step.stand_in)
            made += 1
        values.pop("uuid", None)
        return values

    async def tear_down(self, client: Client, given: JsonObject, made: int | None = None) -> None:
        """Every step is tried. Or, where only `made` steps of the set-up were taken, those that undo them."""
        values = Scope(given)
        try:
            async with asyncio.timeout(_TEARDOWN_SECS):
                for step in self._traffic.teardown if made is None else self._undoing(made):
                    try:
                        failure = await self._take(step, client, values)
                    except KeyError as unsaved:
                        why = f"an earlier step did not save {unsaved}"
                        failure = Failure(Kind.CHECK_FAILED, why) if made is None else None
                    if failure and step.stand_in is None:
                        self.problems.append(f"{_name(step)}: {failure.message}")
        except TimeoutError:
            self.problems.append(f"it took over {_TEARDOWN_SECS} s")
        del self.problems[_MOST_PROBLEMS:]

    def _undoing(self, made: int) -> list[FlowStep]:
        """A name that a step failed to make may have been taken already, by a thing of the user's."""
        done, rest = self._traffic.setup[:made], self._traffic.setup[made:]
        not_made = _names_in(rest) - _names_in(done)
        return [step for step in self._traffic.teardown if done and not_made.isdisjoint(_names_in([step]))]

    async def _take(self, step: FlowStep, client: Client, values: Scope) -> Failure | None:
        params = values.fill(step.variants[0]) if step.templated else step.variants[0]
        cursors: list[Json] = []
        waits = 0
        while True:
            self.calls += 1
            headers = step.headers_for(params) + step.own_headers(values.__getitem__)
            try:
                reply = await client.request(
                    step.method, params, headers=headers, timeout_secs=step.timeout_secs
                )
                failure = settle(step, params, reply, values, self._access.error_text)
            except CallError as error:
                failure = error.failure
            if failure is None:
                if (params := next_page(step, params, reply, cursors)) is None:
                    return None
            elif (secs := limit_wait_secs(failure, params)) is None or (waits := waits + 1) > _MAX_WAITS:
                return failure
            else:
                await asyncio.sleep(min(secs or 1, _LONGEST_WAIT_SECS))


def _name(step: FlowStep) -> str:
    return str(step.variants[0].get("name", step.method))


def _names_in(steps: Iterable[FlowStep]) -> set[str | int]:
    """Those among their arguments that could name a thing."""
    arguments = [step.variants[0].get("arguments") for step in steps]
    return {value for _, value in walk(arguments) if type(value) in (str, int)}
