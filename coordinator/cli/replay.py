"""The `replay` command."""

from pathlib import Path
from typing import Annotated

import typer

from coordinator.cli.flags import (
    JsonFlags,
    ServerFlags,
    ToolFlags,
)
from coordinator.cli.fuzz import FUZZING, RestartFlags
from farm.errors import FarmError

EXAMPLES = """Examples:

gauntlet-farm replay fuzz.json --stdio -- python server.py

gauntlet-farm replay fuzz.json --finding 3f9c01d2 --http URL"""


def replay(
    report: Annotated[Path, typer.Argument(metavar="REPORT.json", help="What fuzz --json wrote.")],
    server: ServerFlags,
    restarts: RestartFlags,
    tools: ToolFlags,
    reports: JsonFlags,
    finding: Annotated[
        list[str] | None,
        typer.Option(
            help="Only this one, by its fingerprint's start. Repeatable.",
            metavar="HEX",
            rich_help_panel=FUZZING,
        ),
    ] = None,
) -> None:
    """Send a fuzz report's findings again. Exits with 1 while one still shows."""
    import msgspec

    from coordinator.cli.reading import read_options, read_target
    from coordinator.cli.running import execute, finish
    from coordinator.fuzz.options import FuzzOptions
    from coordinator.fuzz.replay import run_replay
    from coordinator.reports import files
    from coordinator.reports.fuzz.report import FuzzReport
    from coordinator.reports.fuzz.terminal import fuzz_view

    earlier = files.read_report(report, "fuzz", FuzzReport)
    for start in finding or ():
        if not any(each.fingerprint.startswith(start) for each in earlier.findings):
            raise FarmError(f"{report} has no finding whose fingerprint starts with {start}.")
    chosen = [each for each in earlier.findings if each.fingerprint.startswith(tuple(finding or [""]))]
    earlier = msgspec.structs.replace(earlier, findings=chosen)
    target = read_target(server)
    options = FuzzOptions(**read_options(target, server, restarts, tools))
    files.check_writable([reports.json])
    now = execute(lambda run: run_replay(run, earlier), target, options, server)
    finish(fuzz_view(now), {reports.json: now.to_json}, now.exit_code)
