"""The commands: each parses, calls and prints. They import their jobs late, so that --help is quick."""

import io
import os
import sys
import traceback
from typing import Annotated

import typer

from coordinator.cli import capacity, compare, fuzz, mock, replay, storm, tools
from coordinator.cli.flags import with_flag_groups
from coordinator.cli.help import GroupedCommand
from coordinator.reports.text import printable
from farm import __version__
from farm.errors import FarmError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

for _command, _examples in (
    (storm.storm, storm.EXAMPLES),
    (fuzz.fuzz, fuzz.EXAMPLES),
    (replay.replay, replay.EXAMPLES),
    (capacity.capacity, capacity.EXAMPLES),
    (compare.compare, compare.EXAMPLES),
    (tools.tools, tools.EXAMPLES),
    (mock.mock, None),
):
    app.command(cls=GroupedCommand, epilog=_examples)(with_flag_groups(_command))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"gauntlet-farm {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Load-test and fuzz an MCP server that you own or may test. Calls come from its own schemas."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="gauntlet-farm")
    except FarmError as error:
        print(f"error: {printable(str(error), keep_lines=True)}", file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        # Python's own exit code would be 1, which blames the server. The message is left out, as it may hold a secret.
        if os.environ.get("GAUNTLET_FARM_TRACEBACK"):
            traceback.print_exc()
        place = traceback.extract_tb(error.__traceback__)[-1]
        print(
            f"error: a bug in gauntlet-farm: {type(error).__name__} at {place.filename}:{place.lineno}. "
            "GAUNTLET_FARM_TRACEBACK=1 shows more.",
            file=sys.stderr,
        )
        sys.exit(2)
