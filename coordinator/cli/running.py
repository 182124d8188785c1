"""What every job's command does: show progress, heed signals, write reports and exit."""

import asyncio
import contextlib
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import NoReturn, TextIO, TypeVar

import typer
import uvloop
from rich.console import Console, RenderableType

from coordinator.cli.flags import ServerFlags
from coordinator.options import Options
from coordinator.reports import files
from coordinator.reports.common import Exit
from coordinator.reports.text import printable, shorten
from coordinator.run import Run
from farm.client import FarmError, Target

T = TypeVar("T")

_PLAIN_LINE_SECS = 4.9
_WIDTH_WITHOUT_TERMINAL = 120


class Progress:
    """One line, rewritten in place, on a terminal; a plain line now and then elsewhere.

    It is written by hand because a one-actor storm shares this thread, and drawing would show as latency.
    """

    def __init__(self) -> None:
        self._live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._last_line = -_PLAIN_LINE_SECS

    def note(self, text: str) -> None:
        self.clear()
        _show(f"{printable(text)}\n", sys.stderr)

    def progress(self, text: str) -> None:
        if self._live:
            with contextlib.suppress(OSError):  # The terminal may be gone.
                width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
                _show(f"\r\x1b[K{shorten(printable(text), width - 1)}", sys.stderr)
        elif time.monotonic() - self._last_line >= _PLAIN_LINE_SECS:
            self._last_line = time.monotonic()
            self.note(text)

    def clear(self) -> None:
        if self._live:
            _show("\r\x1b[K", sys.stderr)


def execute(job: Callable[[Run], Awaitable[T]], target: Target, options: Options, flags: ServerFlags) -> T:
    """Runs a job. The first Ctrl-C or SIGTERM asks it to report what it has; a third gives up on that."""
    progress = Progress()

    async def main() -> T:
        run = Run(target, options, None if flags.quiet else progress)
        task = asyncio.ensure_future(job(run))
        signals = 0

        def interrupt() -> None:
            nonlocal signals
            signals += 1  # `uv run`, `timeout` and others pass a signal on, so that one may come twice.
            if signals >= 3 or (signals == 1 and not run.underway):
                task.cancel()
            run.interrupted.set()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, interrupt)
        return await task

    try:
        return uvloop.run(main())
    except asyncio.CancelledError:
        progress.note("Interrupted, with nothing to report.")
        raise typer.Exit(Exit.INTERRUPTED) from None
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)  # Only the writing of reports is left.
        if not flags.quiet:
            progress.clear()


def finish(shown: RenderableType, outputs: Mapping[Path | None, Callable[[], bytes]], code: int) -> NoReturn:
    """Writes each report that has a path, and prints `shown`. One that fails does not cost the others."""
    problems = []
    for path, render in outputs.items():
        try:
            if path:
                files.write(path, render())
        except FarmError as error:
            problems.append(str(error))
    stream = sys.stderr if files.STANDARD_OUTPUT in outputs else sys.stdout
    width = None if stream.isatty() or "COLUMNS" in os.environ else _WIDTH_WITHOUT_TERMINAL
    console = Console(file=stream, width=width, markup=False, highlight=False, emoji=False)
    with console.capture() as captured:
        console.print(shown)
    _show("".join(f"{line.rstrip(' ')}\n" for line in captured.get().splitlines()), stream)
    if problems:
        raise FarmError("\n".join(problems))
    raise typer.Exit(code)


def _show(text: str, stream: TextIO) -> None:
    """A reader that has left, as `head` does, must cost neither the run nor its exit code."""
    try:
        print(text, end="", file=stream, flush=True)
    except OSError:
        with open(os.devnull, "wb") as nowhere:  # Or Python's last flush would fail too, with status 120.
            os.dup2(nowhere.fileno(), stream.fileno())
