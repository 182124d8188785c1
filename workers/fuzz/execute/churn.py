"""Repeats a call or a short session, and measures the server for as long as its growth may yet prove a leak."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

import psutil

from farm.client import FarmError
from farm.jsontext import Json
from farm.protocol import requests
from farm.protocol.revisions import MODERN
from farm.schema.values import replaced
from workers.fuzz.cases.messages import handshake_params
from workers.fuzz.cases.steps import Step
from workers.fuzz.execute.growth import FEWEST_REPEATS, LEAST_BYTES_EACH, Growth
from workers.fuzz.execute.processes import ProcessTree
from workers.fuzz.execute.sender import Sender
from workers.fuzz.execute.session import UNANSWERED, RawSession
from workers.fuzz.execute.transcript import Exchange

_ROUNDS = 5
_UNMEASURED_SESSIONS = 20
_ENOUGH_TO_SEE, _PLENTY_TO_SEE = 200, 2000
# A leak must show again, on the same server. The first time, calls go on until a cache would be full.
_CALLS_TO_PROVE, _SESSIONS_TO_PROVE, _GROSS_TO_PROVE = 2100, 500, 100
_CALLS_TO_FILL = 30_000
_MOST_REPEATS = 50_000
_MOST_GROWTH_BYTES = 160 << 20
_MOST_CHILDREN = 50
# Enough to pass a runtime's allowance soon, if each call's text is kept.
_EAGER_TEXT, _LAZY_TEXT = 4 << 10, 32 << 10
_SETTLE_SECS = 0.1
_SLOWEST_SECS_EACH = 0.5
"""At that pace, overtime would be over before growth could show."""


class Churn:
    """It stops at the first request that is not answered, and never waits for a rate limit."""

    def __init__(
        self,
        step: Step,
        session: RawSession,
        pid: int | None,
        connect: Callable[[], Awaitable[RawSession]],
        sender: Sender,
    ) -> None:
        self._step, self._session, self._connect, self._sender = step, session, connect, sender
        self._pid, self._patience = pid, sender.patience
        self._growth = Growth(step, session.revision)
        self._fills_caches = step.action == "repeat" and not sender.confirming
        self._numbers = itertools.count(time.time_ns())

    async def calls(self, params: Json) -> Growth:
        if (tree := self._find_processes()) is None:
            return self._growth
        length = _LAZY_TEXT if self._growth.collects_lazily else _EAGER_TEXT

        def padded() -> Json:
            return replaced(
                params, ("arguments", *self._step.pad), f"n{next(self._numbers)}".ljust(length, "a")
            )

        async def call() -> bool:
            return _is_answered(
                await self._ask(self._session, self._step.method, padded() if takes_text else params)
            )

        takes_text = False
        if self._step.pad:
            trial = await self._ask(self._session, self._step.method, padded())
            takes_text = trial.succeeded and not self._sender.access.error_text.in_text(
                trial.text, sent=trial.params["arguments"]
            )
        growth = await self._measure(tree, call, _CALLS_TO_PROVE)
        unfilled = growth.leaked_bytes_each and growth.repeats < _CALLS_TO_FILL and self._fills_caches
        if unfilled and takes_text and await self._stays_level(tree, padded()):
            return replace(growth, may_be_a_cache=True)
        return growth

    async def _stays_level(self, tree: ProcessTree, params: Json) -> bool:
        """While one call is repeated as it is, which adds nothing to a cache."""
        growth = self._growth
        repeats = min(growth.repeats // 2, _CALLS_TO_PROVE)
        for _ in range(repeats):
            if not _is_answered(await self._ask(self._session, self._step.method, params)):
                return False
        with contextlib.suppress(psutil.Error):
            grown = tree.footprint(0).memory_bytes - growth.footprints[-1].memory_bytes
            return grown < repeats * growth.recent_bytes_each / 2
        return False

    async def sessions(self) -> Growth:
        if (tree := self._find_processes()) is None:
            for _ in range(_UNMEASURED_SESSIONS):  # They may still break it.
                if not await self._visit():
                    break
            return self._growth
        growth = await self._measure(tree, self._visit, _SESSIONS_TO_PROVE)
        if growth.leaked_bytes_each and self._session.wire.has_session:
            return replace(growth, keeps_sessions=not await self._visit(must_delete=True))
        return growth

    def _find_processes(self) -> ProcessTree | None:
        with contextlib.suppress(psutil.Error):
            if self._pid and (tree := ProcessTree(self._pid)).is_measurable:
                self._growth = replace(self._growth, collects_lazily=tree.collects_lazily)
                return tree
        return None

    async def _measure(self, tree: ProcessTree, once: Callable[[], Awaitable[bool]], to_prove: int) -> Growth:
        step, began = self._step, time.monotonic()
        most = step.count * _ROUNDS if step.count > 1 else _MOST_REPEATS
        deadline = began + step.secs + step.overtime_secs
        repeats = next_look = 0
        while repeats < most and time.monotonic() < deadline:
            if repeats >= next_look:
                next_look = repeats + max(3, repeats // 10)
                if not self._look(tree, repeats) or self._is_settled(time.monotonic() - began, to_prove):
                    break
            if not await once():
                break
            repeats += 1
        if self._growth.leaks_children:
            await asyncio.sleep(_SETTLE_SECS)  # For what is ended in the background.
        self._look(tree, repeats)
        return self._growth

    def _look(self, tree: ProcessTree, repeats: int) -> bool:
        with contextlib.suppress(psutil.Error):
            self._growth = replace(
                self._growth, footprints=(*self._growth.footprints, tree.footprint(repeats))
            )
            return True
        return False

    def _is_settled(self, secs: float, to_prove: int) -> bool:
        growth, step = self._growth, self._step
        if growth.repeats < FEWEST_REPEATS:
            return secs > _SLOWEST_SECS_EACH * max(growth.repeats, 1) + 3 * step.secs
        if growth.leaks_children:
            return growth.footprints[-1].children - growth.footprints[0].children >= _MOST_CHILDREN
        if growth.grown_bytes >= max(_MOST_GROWTH_BYTES, growth.allowance):
            return True
        to_prove = _GROSS_TO_PROVE if growth.is_gross else to_prove
        if growth.leaked_bytes_each and growth.grown_bytes >= growth.allowance:
            if self._fills_caches:
                return growth.repeats >= _CALLS_TO_FILL
            if growth.repeats >= to_prove:
                return True
        # Memory that the server had to spare hides the start of a leak, all the more after a first run.
        if self._sender.confirming and growth.repeats < 2 * to_prove:
            return False
        seen_enough = secs >= step.secs * (1 if growth.repeats >= _ENOUGH_TO_SEE else 3)
        if not (seen_enough or growth.repeats >= _PLENTY_TO_SEE) or growth.is_gross:
            return False
        if growth.recent_bytes_each < LEAST_BYTES_EACH:
            return True
        # A lazy heap is often still growing, and is followed only if it may yet pass its allowance in time.
        to_come = growth.repeats / secs * (step.secs + step.overtime_secs - secs) * growth.recent_bytes_each
        return growth.collects_lazily and growth.grown_bytes + to_come < growth.allowance

    async def _visit(self, must_delete: bool = False) -> bool:
        """One short session. A launched server has only one, whose handshake is repeated."""
        if self._session.wire.owns_server:
            await self._greet(self._session)
            return await self._calls_in(self._session)
        with contextlib.suppress(FarmError, TimeoutError):
            async with contextlib.AsyncExitStack() as stack:
                session = await self._connect()
                stack.push_async_callback(session.close)
                session.speak(self._session.revision)
                served = await self._greet(session) and await self._calls_in(session)
                return served and (not must_delete or await self._sender.delete(session))
        return False

    async def _greet(self, session: RawSession) -> bool:
        modern = session.revision == MODERN
        if not (
            modern or (await self._ask(session, "initialize", handshake_params(session.revision))).succeeded
        ):
            return False
        session.wire.set_revision(session.revision)
        if not modern:
            sent = session.raw(UNANSWERED, requests.notification("notifications/initialized"))
            await sent.wait(self._patience if session.wire.has_responses else 0)
        return True

    async def _calls_in(self, session: RawSession) -> bool:
        return _is_answered(await self._ask(session, self._step.method, self._step.params))

    async def _ask(self, session: RawSession, method: str, params: Json) -> Exchange:
        exchange = session.request(Step("request", method), params)
        await exchange.wait(self._patience)
        session.end_case()  # Or every call's text would stay with us.
        return exchange


def _is_answered(exchange: Exchange) -> bool:
    return exchange.reply is not None and not exchange.blocked
