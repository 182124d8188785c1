"""A launched server's pipes."""

from farm.client import Failure, Kind, Stdio
from farm.client.process import ServerProcess
from farm.protocol.headers import Headers
from farm.protocol.limits import TOO_LARGE
from farm.protocol.lines import LineSplitter
from workers.fuzz.transcript import Exchange
from workers.fuzz.wires.wire import Ear, Wire

_STDERR_BYTES = 1 << 20  # A traceback may quote our longest string several times.
_GRACE_SECS = 0.2


class StdioWire(Wire):
    process: ServerProcess

    def __init__(self, target: Stdio, ear: Ear) -> None:
        self.exit: Failure | None = None
        self._target, self._ear = target, ear
        self._lines = LineSplitter(lambda ends: ear.end_all(TOO_LARGE))

    async def open(self) -> None:
        self.process = ServerProcess(self._target, self._on_output, self._on_exit, _STDERR_BYTES)

    def send(self, exchange: Exchange, headers: Headers) -> None:
        if self.exit:
            self._ear.end(exchange, self.exit)
        else:
            self.process.write(exchange.body + b"\n")

    async def close(self) -> None:
        if hasattr(self, "process"):
            await self.process.stop(_GRACE_SECS)

    def _on_output(self, chunk: bytes) -> None:
        for line in self._lines.feed(chunk):
            self._ear.hear(line)
        if self._lines.overflowing:
            self._ear.end_all(TOO_LARGE)

    def _on_exit(self) -> None:
        self.exit = Failure(Kind.SERVER_EXITED, self.process.describe_exit())
        self._ear.end_all(self.exit)
