"""A launched server: its pipes, its stderr, and making sure that it ends."""

import array
import asyncio
import contextlib
import fcntl
import os
import signal
import termios
from collections.abc import Callable
from dataclasses import replace
from typing import Self

from farm.client.interceptor import Interceptor, interception_for
from farm.client.target import Stdio
from farm.errors import ConnectError
from farm.redaction import Redactor
from farm.sandbox.kept import KeptServer
from farm.sandbox.launch import Interception, Launch, LaunchFailed, read_address
from farm.sandbox.launchers import installed
from farm.sandbox.log import SANDBOX_LOG
from farm.sandbox.probe import choose_method
from farm.sandbox.refusals import Refusal, explain, refusals_in

STDERR_KEPT_BYTES = 64 * 1024
_READ_BYTES = 64 * 1024  # What a pipe holds. From 128 KiB, malloc would map new memory for each read.
_GRACE_SECS = 1.0


class ServerProcess:
    """Runs on real pipes, which servers expect; uvloop's own subprocesses get sockets."""

    def __init__(
        self,
        target: Stdio,
        kept: KeptServer,
        interception: Interception | None,
        on_output: Callable[[bytes], None],
        on_exit: Callable[[], None],
        stderr_kept_bytes: int,
        redact: Redactor | None = None,
    ) -> None:
        self.pid, self.keeper_pid = kept.pid, kept.keeper_pid
        self.stderr_total = 0
        """How many bytes it has written to stderr: a mark for `stderr_since`."""
        self.backlog = bytearray()
        """Input that its pipe had no room for."""
        self.exited = asyncio.Event()
        self.has_ended = False
        """It has exited, or closed its output."""
        self._kept, self._in_sandbox, self._log = kept, bool(target.sandbox), SANDBOX_LOG.get()
        self.interceptor: Interceptor | None = None
        if target.upstream and interception:
            log = self._log.add_exchange if self._log is not None else _ignore
            self.interceptor = Interceptor(kept, interception, target.upstream, log, self._block, redact)
        self.upstream = self.interceptor.simulation if self.interceptor else None
        self._on_output, self._on_exit = on_output, on_exit
        self._loop = asyncio.get_running_loop()
        self._stderr, self._stderr_kept_bytes = bytearray(), stderr_kept_bytes
        self._stopping: asyncio.Task[None] | None = None
        self._listening = True
        self._input, self._output, self._errors = kept.stdin, kept.stdout, kept.stderr
        for pipe in filter(None, (self._input, self._output, self._errors)):
            os.set_blocking(pipe.fileno(), False)
        if self._output:
            self._loop.add_reader(self._output.fileno(), self._read_output)
        self._loop.add_reader(self._errors.fileno(), self._read_errors)
        self._loop.add_reader(kept.control.fileno(), self._hear_keeper)
        self._loop.call_soon(self._hear_keeper)

    @classmethod
    async def start(
        cls,
        target: Stdio,
        on_output: Callable[[bytes], None] | None,
        on_exit: Callable[[], None],
        stderr_kept_bytes: int = STDERR_KEPT_BYTES,
        redact: Redactor | None = None,
    ) -> Self:
        """In a sandbox of its own, if the target asks for one. Raises ConnectError.

        Without `on_output` it serves on a port, and its standard output is part of its log.
        """
        starting = asyncio.ensure_future(asyncio.to_thread(_start, target, on_output is None))
        try:
            started = await asyncio.shield(starting)
        except asyncio.CancelledError:
            with contextlib.suppress(ConnectError):
                await cls(target, *await starting, _ignore, _ignore, stderr_kept_bytes).stop(0)
            raise
        return cls(target, *started, on_output or _ignore, on_exit, stderr_kept_bytes, redact)

    def hand_over(
        self, on_output: Callable[[bytes], None], on_exit: Callable[[], None], stderr_kept_bytes: int
    ) -> None:
        """Whoever started it hears no more of it."""
        self._on_output, self._on_exit, self._stderr_kept_bytes = on_output, on_exit, stderr_kept_bytes

    @property
    def returncode(self) -> int | None:
        return self._kept.returncode

    @property
    def was_blocked(self) -> bool:
        return self._kept.was_blocked

    @property
    def written_folders(self) -> list[tuple[str, str]]:
        return self._kept.written_folders

    def walls_mark(self) -> int:
        self._catch_up()
        return self._kept.refusal_count

    def refusals_since(self, mark: int = 0, said: str = "") -> list[Refusal]:
        """What the sandbox has refused it since `walls_mark` gave `mark`, or by what it `said` meanwhile."""
        if not self._in_sandbox:
            return []
        self._catch_up()
        return self._kept.refusals_since(mark) or refusals_in(said)

    def last_words(self, redact: Callable[[str], str], *, had_started: bool = False) -> str:
        """For the message about a server that did not start, or that stopped."""
        stderr, text = self.stderr_since(), ""
        if stderr:
            text += (
                "\nIts standard error ended with:\n" + "\n".join(redact(stderr).splitlines()[-15:])[-2000:]
            )
        if refusals := self.refusals_since(said=stderr):
            text += f"\nIt may be because {redact(explain(refusals))}."
        # Behind a socket's path is another program, such as Docker's, which would run it uncontained anyway.
        wanted_a_host = any(each.kind == "blocked" and each.about[0] != "/" for each in refusals)
        if self._in_sandbox and not (wanted_a_host or had_started):
            text += (
                "\nA command that needs what is outside the sandbox, as docker run and ssh do, takes "
                "--no-sandbox. Only tools that read are then called, unless you add --allow-writes."
            )
        return text

    def describe_exit(self) -> str:
        code = self.returncode
        if code is None:
            return "the server closed its standard output"
        if code < 0:
            return f"the server was ended by signal {-code} ({signal.strsignal(-code)})"
        return f"the server exited with status {code}"

    def stderr_since(self, mark: int = 0) -> str:
        """What it has written to stderr since `stderr_total` was `mark`, as far as that is still kept."""
        self._read_errors()
        return self._stderr[max(0, len(self._stderr) - (self.stderr_total - mark)) :].decode(errors="replace")

    def has_read_its_input(self) -> bool:
        unread = array.array("i", [0])
        if not self._input.closed:
            fcntl.ioctl(self._input, termios.FIONREAD, unread)
        return not unread[0]

    def write(self, data: bytes) -> None:
        if self._input.closed:
            return
        if self.backlog:
            self.backlog += data
        elif (written := self._write(data)) < len(data):
            self.backlog += memoryview(data)[written:]
            self._loop.add_writer(self._input.fileno(), self._write_backlog)

    def close_input(self) -> None:
        if not self._input.closed:
            self._loop.remove_writer(self._input.fileno())
            self._input.close()

    async def stop(self, grace_secs: float = _GRACE_SECS) -> None:
        """Closes its input, then sends TERM, then KILL, to it and all that it has started."""
        self._stopping = self._stopping or self._loop.create_task(self._stop(grace_secs))
        await asyncio.shield(self._stopping)

    async def _stop(self, grace_secs: float) -> None:
        self.close_input()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.exited.wait(), grace_secs)
        self._catch_up()
        self._stop_listening()
        # A wrapper such as npx ends at once, but the server behind it needs its time too.
        await asyncio.to_thread(self._kept.close, grace_secs)
        if self.upstream:
            await self.upstream.close()
        self._take_log()
        self._ended()
        for pipe in filter(None, (self._output, self._errors)):
            self._loop.remove_reader(pipe.fileno())
            pipe.close()

    def _write(self, data: bytes | bytearray) -> int:
        try:
            return os.write(self._input.fileno(), data)
        except BlockingIOError:
            return 0
        except BrokenPipeError:
            return len(data)  # Its exit, or a timeout, is what gets reported.

    def _write_backlog(self) -> None:
        del self.backlog[: self._write(self.backlog)]
        if not self.backlog:
            self._loop.remove_writer(self._input.fileno())

    def _read_output(self) -> None:
        if not self._output:
            return
        chunk = self._output.read(_READ_BYTES)
        if chunk:
            self._on_output(chunk)
        elif chunk is not None:
            self._loop.remove_reader(self._output.fileno())
            # Its status and last words usually follow within moments.
            self._loop.call_later(_GRACE_SECS, self._report_exit)

    def _read_errors(self) -> None:
        chunk = None if self._errors.closed else self._errors.read(_READ_BYTES)
        if chunk:
            self.stderr_total += len(chunk)
            self._stderr += chunk
            del self._stderr[: -self._stderr_kept_bytes]
        elif chunk is not None:
            self._loop.remove_reader(self._errors.fileno())

    def _catch_up(self) -> None:
        self._hear_keeper()
        if self.upstream:
            self.upstream.sniffer.catch_up()

    def _hear_keeper(self) -> None:
        if not self._listening:
            return
        if not self._kept.hear():
            self._stop_listening()
        if self.interceptor:
            self.interceptor.take_connections()
        self._take_log()
        if self.returncode is not None or not self._listening:
            self._ended()

    def _block(self, address: str) -> None:
        if self._listening:
            self._kept.block(address)
            self._take_log()

    def _stop_listening(self) -> None:
        if self._listening:
            self._listening = False
            self._loop.remove_reader(self._kept.control.fileno())

    def _take_log(self) -> None:
        if self._log is not None and self._kept.log:
            self._log.merge(self._kept.log.take())

    def _ended(self) -> None:
        if not self.exited.is_set():
            self.exited.set()
            self._read_output()
            self._read_errors()
            self._report_exit()

    def _report_exit(self) -> None:
        if not self.has_ended:
            self.has_ended = True
            self._on_exit()


def launch_of(target: Stdio, serves: bool = False) -> Launch:
    """Raises ConnectError."""
    if target.cwd is not None and not os.path.isdir(target.cwd):
        raise ConnectError(f"Cannot start the server in {target.cwd}: there is no such directory.")
    command, allowed = list(map(os.fspath, target.command)), list(map(read_address, target.allow_hosts))
    settings = tuple(target.env.values())
    launch = Launch(
        command,
        target.environment(),
        target.cwd,
        settings,
        allowed,
        target.our_sockets,
        serves,
        target.bytecode,
    )
    if not launch.program() and not (
        "/" in command[0] and os.path.exists(os.path.join(launch.directory, command[0]))
    ):
        hint = " Pass the program and each argument separately, without quotes around the whole command."
        raise ConnectError(f"Cannot start {command[0]!r}: command not found.{hint * (' ' in command[0])}")
    return launch


def _start(target: Stdio, serves: bool) -> tuple[KeptServer, Interception | None]:
    launch, method = launch_of(target, serves), None
    if target.sandbox:
        try:
            method = choose_method(launch, None if target.sandbox is True else target.sandbox)
        except LaunchFailed as error:
            raise ConnectError(f"Cannot start the server in a sandbox ({error}).") from None
        if target.upstream:
            launch = replace(launch, interception=interception_for(launch, method, target.upstream))
    try:
        return KeptServer(
            installed(launch) if method else launch, method, one_log=serves
        ), launch.interception
    except LaunchFailed as error:
        raise ConnectError(f"Cannot start {launch.command[0]!r}: {error}.") from None


def _ignore(*_: object) -> None:
    pass
