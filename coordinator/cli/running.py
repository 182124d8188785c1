"""What every job's command does: show progress, heed signals, write reports and exit."""

import asyncio
import io
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import NoReturn, TypeVar

import typer
import uvloop
from rich.console import Console, RenderableType

from coordinator.cli.flags import ServerFlags
from coordinator.cli.printing import print_aside, print_result
from coordinator.cli.progress import Progress
from coordinator.reports import files
from coordinator.reports.common import Exit, Record
from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.scenario.identities import adopt_identities
from farm.client import FarmError, Target

T = TypeVar("T", bound=Record)
OptionsT = TypeVar("OptionsT", bound=Options)

_WIDTH_WITHOUT_TERMINAL = 120


def execute(
    job: Callable[[Run[OptionsT]], Awaitable[T]], target: Target, options: OptionsT, flags: ServerFlags
) -> T:
    """Runs a job. The first Ctrl-C or SIGTERM asks it to report what it has; a third gives up on that."""
    progress = Progress()

    async def main() -> T:
        run = Run(target, options, None if flags.quiet else progress)
        adopt_identities(run, options.identities)
        task = asyncio.ensure_future(run.perform(job))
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


def finish(
    shown: RenderableType, outputs: Mapping[Path | None, Callable[[], bytes | None]], code: int
) -> NoReturn:
    """Writes each report that has a path, and prints `shown`. One that fails does not cost the others."""
    problems = []
    for path, render in outputs.items():
        try:
            if path and (content := render()) is not None:  # None is for one that the run has written.
                files.write(path, content)
        except FarmError as error:
            problems.append(str(error))
    aside = any(map(files.is_standard_output, outputs))
    stream = sys.stderr if aside else sys.stdout
    width = None if stream.isatty() or "COLUMNS" in os.environ else _WIDTH_WITHOUT_TERMINAL
    paper = io.TextIOWrapper(io.BytesIO(), stream.encoding)
    console = Console(
        file=paper,
        force_terminal=stream.isatty() or None,
        width=width,
        markup=False,
        highlight=False,
        emoji=False,
    )
    with console.capture() as captured:
        console.print(shown)
    text = "".join(f"{line.rstrip(' ')}\n" for line in captured.get().splitlines())
    try:
        (print_aside if aside else print_result)(text)
    except FarmError as error:
        problems.append(str(error))
    if problems:
        raise FarmError("\n".join(problems))
    raise typer.Exit(code)
