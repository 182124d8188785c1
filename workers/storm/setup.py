"""A session's set-up and teardown. Their calls are counted apart, and are in no other figure."""

import asyncio
import contextlib
from collections.abc import Sequence

from farm.client import CallError, Client, Failure, Kind
from farm.jsontext import Json, JsonObject
from workers.calls import Scope, new_tag
from workers.storm.checks import next_page, settle
from workers.storm.plan import FlowStep, Plan

_MAX_WAITS = 3
_LONGEST_WAIT_SECS = 5.0
_TEARDOWN_SECS = 20


class SetUp:
    def __init__(self, plan: Plan) -> None:
        self.calls = 0
        self._traffic, self._access = plan.traffic, plan.access

    async def run(self, client: Client, given: JsonObject | None = None) -> JsonObject:
        """Returns the variables that each turn of this session starts from. Raises CallError."""
        values = Scope({"tag": new_tag(), **(given or {})})
        for step in self._traffic.setup:
            if failure := await self._take(step, client, values):
                if step.stand_in is None:
                    name = step.variants[0].get("name", step.method)
                    message = f"the set-up step {name} failed: {failure.message}"
                    raise CallError(Failure(failure.kind, message, failure.status, failure.retry_after))
                values |= dict.fromkeys(step.save, step.stand_in)
        values.pop("uuid", None)
        return values

    async def tear_down(self, client: Client, values: JsonObject) -> Sequence[str]:
        """Every step is tried. Returns what those that failed said."""
        problems, values = [], Scope(values)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_TEARDOWN_SECS):
                for step in self._traffic.teardown:
                    try:
                        failure = await self._take(step, client, values)
                    except KeyError as unsaved:
                        failure = Failure(Kind.CHECK_FAILED, f"an earlier step did not save {unsaved}")
                    if failure and step.stand_in is None:
                        problems.append(f"{step.variants[0].get('name', step.method)}: {failure.message}")
                return problems
        return [*problems, f"it took over {_TEARDOWN_SECS} s"]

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
            except CallError as error:
                if error.failure.status != 429 or (waits := waits + 1) > _MAX_WAITS:
                    return error.failure
                await asyncio.sleep(min(error.failure.retry_after or 1, _LONGEST_WAIT_SECS))
                continue
            if failure := settle(step, params, reply, values, self._access.error_text):
                return failure
            if (params := next_page(step, params, reply, cursors)) is None:
                return None
