"""A launched server's pipes."""

from farm.client import Stdio
from farm.client.process import ServerProcess
from farm.protocol.headers import Headers
from farm.protocol.limits import TOO_LARGE
from farm.protocol.lines import LineSplitter
from farm.redaction import Redactor
from workers.fuzz.execute.transcript import Exchange
from workers.fuzz.execute.wires.wire import LOG_BYTES, Wire, WireListener

_GRACE_SECS = 0.2


class StdioWire(Wire):
    owns_server = True

    def __init__(self, target: Stdio, listener: WireListener, redact: Redactor) -> None:
        self._target, self._listener, self._redact = target, listener, redact
        self._lines = LineSplitter(lambda ends: listener.end_all(TOO_LARGE))

    async def open(self) -> None:
        if self.process:
            self.process.hand_over(self._on_output, self._on_exit, LOG_BYTES)
            return
        self.process = await ServerProcess.start(
            self._target, self._on_output, self._on_exit, LOG_BYTES, self._redact
        )

    def send(self, exchange: Exchange, headers: Headers) -> None:
        if self.exit:
            self._listener.end(exchange, self.exit)
        elif self.process:
            self.process.write(exchange.body + b"\n")

    async def close(self) -> None:
        if self.process:
            await self.process.stop(_GRACE_SECS)

    def close_input(self) -> None:
        if self.process:
            self.process.close_input()

    def _on_output(self, chunk: bytes) -> None:
        for line in self._lines.feed(chunk):
            self._listener.hear(line)
        if self._lines.overflowing:
            self._listener.end_all(TOO_LARGE)

    def _on_exit(self) -> None:
        assert self.exit
        self._listener.end_all(self.exit)
