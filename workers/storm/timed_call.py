"""What both kinds of caller do about the call that they have in flight."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from farm import jsontext
from farm.client import CallError, Reply
from farm.client.session import Session
from farm.client.transport import Call, Transport, clock
from farm.protocol.limits import ALWAYS_SHALLOW_BYTES
from farm.protocol.messages import Message, read_messages
from workers.storm.delta import Drop, Tally
from workers.storm.dispatcher import Dispatcher
from workers.storm.recorder import Recorder
from workers.storm.text_errors import TextScreen


class TimedCall(Call):
    """A caller is its own Call, used again and again, so that a call needs no task, future or timer."""

    __slots__ = (
        "_dispatcher",
        "_due",
        "_progressed",
        "_recorder",
        "_screen",
        "_session",
        "_tally",
        "_task",
        "_timeout_micros",
    )

    _screen: TextScreen
    _session: Session

    def __init__(self, recorder: Recorder, dispatcher: Dispatcher) -> None:
        self._recorder, self._dispatcher = recorder, dispatcher
        self.id = self.sent = self._progressed = 0
        self._timeout_micros = recorder.timeout_micros
        self._due: int | None = None
        self._tally: Tally | None = None
        """Of the call in flight."""
        self._task: asyncio.Task[None] | None = None
        """Whatever it waits for that is not a reply. That keeps its own deadline."""

    @property
    def session_id(self) -> str | None:
        return self._session.transport.session_id

    def answered(self, message: Message, raw: bytes, now: int, is_last: bool = False) -> None:
        """With `is_last`, the call has been followed as far as it goes."""
        raise NotImplementedError

    def is_familiar(self, message: Message, raw: bytes) -> bool:
        passed = self._screen.passed
        rest = len(raw) - len(passed.content) - len(passed.structuredContent)
        return rest <= ALWAYS_SHALLOW_BYTES and message.result == passed

    def progressed(self, now: int) -> None:
        if self._tally is not None and self._progressed != self.sent:
            self._progressed = self.sent  # Not its id, which a call in another session may have too.
            self._tally.first_progress.record((now - (self._due or self.sent)) // 1000)

    def resume(self, transport: Transport, waited: int) -> None:
        self._due = self._due and self._due + waited
        super().resume(transport, waited)

    def expire(self, now: int) -> int | None:
        if self._tally is None or self._task:
            return None
        deadline = self.sent + self._timeout_micros * 1000
        if now < deadline:
            return min(deadline, now + self._recorder.timeout_micros * 1000)  # Later calls may end sooner.
        self.failed(self._session.transport.abandon(self, self._timeout_micros / 1e6))
        return None

    def cut_short(self) -> None:
        if self._task:
            self._task.cancel()
        elif self._tally is not None:
            self._session.transport.abandon(self, 0)
        if self._tally is not None:
            self._tally.dropped[Drop.CUT_SHORT] += 1
            self._tally = None

    def _wait_for(self, work: Coroutine[Any, Any, None]) -> None:
        """It must clear `_task` before it goes on to anything else."""
        self._task = asyncio.create_task(work)
        self._task.add_done_callback(self._dispatcher.watch)

    async def _follow(self, message: Message, raw: bytes) -> None:
        """Takes a call through its retries or its task."""
        first, timeout_secs = Reply.read(message, raw), self._timeout_micros / 1e6
        try:
            last = await self._session.follow(self.request, first, self.sent, timeout_secs, self.progressed)
            ((message, raw),) = read_messages(jsontext.dumps(last.message))
        except CallError as error:
            self._task = None
            self.failed(error.failure)
        else:
            self._task = None
            self.answered(message, raw, clock(), is_last=True)
