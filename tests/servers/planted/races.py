"""Faults that need several calls or sessions."""

import asyncio
import subprocess
import time

from farm.jsontext import dumps
from farm.mock.messages import member
from tests.servers.planted.faults import Fault, is_call

_OVERLAP_S = 0.05
_MOST_LEAKS = 300


class CrossTalkById(Fault):
    """Parks results under the request's id, in one table for all clients."""

    def __init__(self, delay_s):
        super().__init__(delay_s)
        self._parked = {}

    def key(self, message):
        return message["id"]

    async def on_message(self, message, session, proceed):
        reply = await proceed(message, session)
        if is_call(message) and reply and "result" in reply:
            self._parked[self.key(message)] = reply["result"]
            await asyncio.sleep(_OVERLAP_S)
            reply["result"] = self._parked[self.key(message)]
        return reply


class CrossTalkByTool(CrossTalkById):
    """Each tool keeps its result in a variable that all its calls share."""

    def key(self, message):
        return message["params"]["name"]


class LosesReplies(Fault):
    """Drops what does not fit a 256 KiB send buffer, which drains only now and then."""

    buffered = 0

    async def on_message(self, message, session, proceed):
        reply = await proceed(message, session)
        size = len(dumps(reply))
        if self.buffered and self.buffered + size > 256 << 10:
            await asyncio.Event().wait()
        self.buffered += size
        try:
            await asyncio.sleep(_OVERLAP_S * 4 if size > 10_000 else 0)
        finally:
            self.buffered -= size
        return reply


class OverlapDeadlocks(Fault):
    """Once two calls overlap, nothing is ever answered again."""

    busy = False
    deadlocked = False

    async def on_message(self, message, session, proceed):
        if is_call(message):
            self.deadlocked |= self.busy
            self.busy = True
            try:
                await asyncio.sleep(_OVERLAP_S)
            finally:
                self.busy = False
        if self.deadlocked:
            await asyncio.Event().wait()
        return await proceed(message, session)


class BlockingTool(Fault):
    """`sleep` holds the event loop for a second, so that calls queue behind it."""

    async def on_message(self, message, session, proceed):
        if is_call(message) and member(message, "params").get("name") == "sleep":
            time.sleep(1)
        return await proceed(message, session)


class LeaksMemory(Fault):
    leaked = ()

    def on_session(self):
        if len(self.leaked) < _MOST_LEAKS:
            self.leaked += (self.leak(),)

    def leak(self):
        return b"x" * (1 << 20)


class LeaksChildren(LeaksMemory):
    def leak(self):
        # It reads a pipe from this process, so it ends when the server does.
        return subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
