"""The socket between a worker and the agents in one launch of a server."""

import asyncio
import contextlib
import json
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import add
from pathlib import Path

import msgspec
from msgspec.structs import astuple

from farm.client import Stdio
from farm.sandbox.launch import folder_for_sockets
from workers.fuzz import agents
from workers.fuzz.instrument.messages import Activity, AgentMessage, Outline

SINK_MARKERS = ("1337", "proc/version", "etc/passwd")
"""An agent tells of a sink only if one of these arrives there."""

_AGENTS = Path(agents.__file__).parent
_LONGEST_MESSAGE = 256 << 20
_GREETING_SECS = 1.0
_SLOW_ANSWER_SECS = 30.0
_DECODER = msgspec.json.Decoder(AgentMessage)


@dataclass(frozen=True, slots=True)
class OwnCode:
    """With no units, every process that loads an agent connects, and can be asked to `find` and `watch`."""

    units: tuple[str, ...] = ()
    """The installed packages or project folders that define the server's tools."""
    entries: tuple[str, ...] = ()
    """The units of the scripts that start it, which tell its process from a launcher's."""
    outlined: frozenset[str] = frozenset()
    """The files of which the coordinator has an outline, which takes seconds for a large server."""


class _Peer:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self.writer = writer
        self.waiting: deque[asyncio.Future[AgentMessage]] = deque()


class AgentLink:
    def __init__(self, own: OwnCode) -> None:
        self._own = own
        self._folder = folder_for_sockets()
        self._path = os.path.join(self._folder.name, "agent")
        self._listener: asyncio.Server | None = None
        self._writers: list[asyncio.StreamWriter] = []
        self._peers: list[_Peer] = []
        self._greeted = asyncio.Event()
        self._heard = Activity()
        self.runtime = ""
        self.problem = ""
        """The latest thing that kept an agent from working or answering."""

    async def open(self, target: Stdio) -> Stdio:
        """Returns the target to launch."""
        self._listener = await asyncio.start_unix_server(self._listen, self._path, limit=_LONGEST_MESSAGE)
        before = target.environment()
        preload = f"--require {json.dumps(str(_AGENTS / 'node' / 'agent.cjs'), ensure_ascii=False)}"
        added = {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_AGENTS / "python"), before.get("PYTHONPATH")])),
            "NODE_OPTIONS": " ".join(filter(None, [preload, before.get("NODE_OPTIONS")])),
        }
        settings = {
            "socket": self._path,
            "units": self._own.units,
            "entries": self._own.entries,
            "markers": SINK_MARKERS,
            "environment": {name: before.get(name) for name in (*added, "GAUNTLET_FARM_AGENT")},
        }
        env = {**target.env, **added, "GAUNTLET_FARM_AGENT": json.dumps(settings)}
        return replace(target, env=env, our_sockets=(self._path,))

    async def wait_for_greeting(self) -> bool:
        """Call it once the server has answered. Returns whether an agent is at work."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._greeted.wait(), _GREETING_SECS)
        return bool(self._peers)

    async def find(self, words: Sequence[str], skipped: str) -> list[AgentMessage]:
        """`skipped` is a pattern for the units that need not be read."""
        return await self._ask({"ask": "find", "words": words, "skipped": skipped}, _SLOW_ANSWER_SECS)

    async def watch(self, units: Sequence[str]) -> None:
        """For agents that were launched with none. What has run already is not counted."""
        await self._ask({"ask": "watch", "units": units}, _SLOW_ANSWER_SECS)

    async def settle(self) -> Activity:
        """Ends the start-up, and returns the code that ran in it."""
        await self._ask({"ask": "settle"}, _SLOW_ANSWER_SECS)
        return Activity(self.drain().reached)

    async def take(self, secs: float, *, coverage: bool = True) -> Activity:
        """What comes later than `secs` is part of the next. Python's agent gives coverage either way."""
        await self._ask({"ask": "take", "coverage": coverage}, secs)
        return self.drain()

    async def rewind(self) -> None:
        """Makes Node's agent tell again of the code that was new in its last take."""
        await self._ask({"ask": "rewind"}, _SLOW_ANSWER_SECS)

    async def outlines(self, known: Sequence[str]) -> list[Outline]:
        answers = await self._ask({"ask": "outline", "known": known}, _SLOW_ANSWER_SECS)
        return [outline for answer in answers for outline in answer.files]

    def close(self) -> None:
        for writer in self._writers:
            writer.close()
        if self._listener:
            self._listener.close()
        self._folder.cleanup()

    def drain(self) -> Activity:
        heard, self._heard = self._heard, Activity()
        return heard

    async def _ask(self, request: object, secs: float) -> list[AgentMessage]:
        answers = []
        for peer in self._peers:
            peer.waiting.append(answer := asyncio.get_running_loop().create_future())
            peer.writer.write(json.dumps(request).encode() + b"\n")
            answers.append(answer)
        if answers:
            await asyncio.wait(answers, timeout=secs)
        return [answer.result() for answer in answers if answer.done() and not answer.cancelled()]

    async def _listen(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The server is untrusted, and so is its agent: whatever cannot be read ends the connection."""
        self._writers.append(writer)
        peer = None
        try:
            # A line with no end is the last words of a server that was killed.
            while (line := await reader.readline()).endswith(b"\n"):
                message = _DECODER.decode(line)
                self.problem, self.runtime = message.problem or self.problem, message.runtime or self.runtime
                if peer:
                    self._heard = Activity(*map(add, astuple(self._heard), astuple(message)))
                    if peer.waiting:
                        peer.waiting.popleft().set_result(message)
                elif not message.problem:
                    self._peers.append(peer := _Peer(writer))
                self._greeted.set()
        except ValueError as error:
            self.problem = f"its message could not be read: {error}"
        except OSError:
            pass
        if peer:
            self._peers.remove(peer)
            for answer in peer.waiting:
                answer.cancel()
        writer.close()
