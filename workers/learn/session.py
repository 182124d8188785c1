"""The learner's calls: which of them have been made with which things, and what came of each."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

from farm.client import CallError, Failure, Kind, Reply, Tool
from farm.jsontext import Json, JsonObject
from farm.meaning import sql
from farm.meaning.contents import tells_of_no_connection
from farm.meaning.rate_limits import limit_wait_secs
from farm.meaning.replies import ErrorText
from workers.calls import NAME_PREFIX, Call, Scope, new_tag
from workers.learn.attempt import Attempt
from workers.learn.growing import Grower
from workers.learn.knowledge import Knowledge
from workers.learn.line import LearningEnded, Line
from workers.learn.walls import walls_behind

Requester: TypeAlias = Callable[[Json], tuple[str, JsonObject] | None]
"""Turns arguments into a method and its params, for what is called like a tool and is not one."""

_MAX_WAITS = 3
_FEW_TOOLS = 8
_LONGEST_WAIT_SECS = 5.0


@dataclass(slots=True)
class Playthrough:
    """Some known calls that have been made, with the things that they made."""

    names: dict[str, str] = field(default_factory=dict)
    replies: dict[str, Reply] = field(default_factory=dict)


class LearningSession:
    def __init__(
        self,
        line: Line,
        knowledge: Knowledge,
        callees: Mapping[str, Tool | Requester],
        error_text: ErrorText,
        grower: Grower | None = None,
    ) -> None:
        self.grower = grower
        self.line, self.error_text = line, replace(error_text, usual={})
        self.calls, self.secs_at_walls = 0, 0.0
        self.is_stopping = False
        """The next call raises LearningEnded."""
        self._may_stop = True
        self.playthroughs: list[Playthrough] = []
        self.stem = NAME_PREFIX + new_tag(4)
        """Starts each new name. It is random, so that a second run does not meet the things of the first."""
        self._knowledge, self._callees = knowledge, callees
        self._names, self._launches = 0, line.launches
        self._spare: list[Playthrough] = []
        self._has_worked: dict[str, bool] = {}

    @contextlib.contextmanager
    def unbroken(self) -> Iterator[None]:
        self._may_stop = False
        try:
            yield
        finally:
            self._may_stop = True

    def new_name(self) -> str:
        self._names += 1
        return f"{self.stem}{self._names:04x}"

    async def having_played(self, chain: tuple[str, ...]) -> Playthrough | Attempt:
        """One in which just these calls have been made. Or the attempt at one of them that failed."""
        if self._launches != self.line.launches:
            self._launches, self._spare = self.line.launches, []
        fitting = [each for each in self._spare if each.replies.keys() <= set(chain)]
        played = max(fitting, key=lambda each: len(each.replies), default=None)
        if played is None or not played.replies:
            self.playthroughs.append(played := Playthrough())
            self._spare = [*self._spare[-20:], played] if chain else self._spare
        for each in chain:
            if each not in played.replies and (attempt := await self.play(each, played)).refusal is not None:
                self.spend(played)
                return attempt
        return played

    def spend(self, played: Playthrough) -> None:
        """Its things are no longer as its calls left them."""
        self._spare = [each for each in self._spare if each is not played]

    async def play(self, known: str, played: Playthrough) -> Attempt:
        attempt = await self.attempt(self._knowledge.calls[known].call, played)
        if attempt.refusal is None and attempt.reply:
            played.replies[known] = attempt.reply
            self.note_success(self._knowledge.calls[known].call.tool, attempt)
        return attempt

    def note_success(self, tool: str, attempt: Attempt) -> None:
        if attempt.reply:
            self.error_text.note_success(tool, attempt.reply.text)

    async def attempt(self, call: Call, played: Playthrough, same_name: bool = False) -> Attempt:
        if not same_name:
            played.names[call.new_name] = self.new_name()
        try:
            arguments = self.arguments_for(call, played)
        except LookupError as error:
            return Attempt(None, None, f"an earlier reply had no value for {error}")
        return await self.call(call.tool, arguments)

    def arguments_for(self, call: Call, played: Playthrough) -> Json:
        """What is worth saving from a reply is learned only after it has come. Raises LookupError."""
        scope, saving = Scope(played.names), self._knowledge.with_saves(played.replies, [call])
        for earlier, reply in zip(saving, played.replies.values(), strict=True):
            scope.save(earlier.save.items(), reply)
        return scope.fill(call.arguments)

    async def call(self, name: str, arguments: Json) -> Attempt:
        for waits in range(_MAX_WAITS + 1):
            began = time.monotonic()
            attempt = await self._send(name, arguments)
            again, process = partial(self._send, name, arguments), self.line.process
            is_simulated_now = (
                process
                and process.interceptor
                and await process.interceptor.try_as_http(self.line.refused, again)
            )
            if is_simulated_now or (attempt.walls and attempt.refusal is None):
                # A check for updates, made once as the server starts, may have fallen into this call.
                attempt = await self._send(name, arguments)
            if self.grower and attempt.upstream and not attempt.walls:
                attempt = await self.grower.satisfy(name, attempt, partial(self._send, name, arguments))
            if attempt.walls:
                self.secs_at_walls += time.monotonic() - began
                return _walled(attempt)
            if (wait_secs := attempt.wait_secs) is None:
                return attempt
            if waits < _MAX_WAITS:
                await asyncio.sleep(min(wait_secs or 0.25 * 2**waits, _LONGEST_WAIT_SECS))
        return Attempt(arguments, attempt.reply, attempt.refusal, is_final=True)

    async def request(self, method: str, params: JsonObject) -> Reply | None:
        self.calls += method == "resources/read"
        try:
            reply = await self.line.request(method, params)
        except CallError:
            return None
        return reply if reply.ok else None

    async def _send(self, name: str, arguments: Json) -> Attempt:
        """With what the server did behind its reply."""
        process, requests, logged = self.line.process, 0, 0
        if process and process.upstream and not process.has_ended:
            requests, logged = process.upstream.requests, process.stderr_total
        else:
            process = None
        attempt = await self._call_once(name, arguments)
        if not (process := process or self.line.process) or not process.upstream:
            return attempt
        upstream = tuple(each for each in process.upstream.since(requests) if each.answered_by != "real")
        return replace(attempt, upstream=upstream, logged=process.stderr_since(logged) if upstream else "")

    async def _call_once(self, name: str, arguments: Json) -> Attempt:
        if self.is_stopping and self._may_stop:
            raise LearningEnded("it was stopped")
        callee = self._callees[name]
        self.calls += 1
        try:
            if isinstance(callee, Tool):
                reply = await self.line.call(callee, arguments)
            elif request := callee(arguments):
                reply = await self.line.request(*request)
            else:
                return Attempt(arguments, None, "no request can carry these arguments")
        except CallError as error:
            failure = error.failure
            is_final = failure.status is None or failure.status in (401, 403)
            walls = walls_behind(self.line.refused, "", False)
            attempt = Attempt(arguments, None, f"{failure.kind}: {failure.message}", is_final, walls=walls)
            return replace(attempt, wait_secs=limit_wait_secs(failure, arguments))
        refusal = None if reply.ok else reply.describe()
        if reply.ok and isinstance(callee, Tool):
            refusal = self.error_text.in_reply(reply, {"name": name, "arguments": arguments})
        self._knowledge.dialect = self._knowledge.dialect or sql.dialect_of(refusal or "")
        self._has_worked[name] = self._has_worked.get(name) or refusal is None
        mostly_works = 2 * sum(self._has_worked.values()) > max(len(self._has_worked), _FEW_TOOLS)
        walls = walls_behind(self.line.refused, refusal or reply.text, refusal is None, mostly_works)
        attempt = Attempt(
            arguments, reply, refusal, reply.failure_kind is Kind.INPUT_REQUIRED, self.line.new_code, walls
        )
        wait_secs = limit_wait_secs(Failure(Kind.TOOL_ERROR, refusal), arguments) if refusal else None
        return replace(attempt, wait_secs=wait_secs)


def _walled(attempt: Attempt) -> Attempt:
    """Other arguments may still get round a refused write, or a host that only telemetry wanted."""
    if attempt.refusal is not None:
        return replace(attempt, is_final=attempt.is_final or tells_of_no_connection(attempt.refusal))
    said = attempt.reply.text if attempt.reply else ""
    return replace(attempt, reply=None, refusal=said or "nothing", is_final=True)
