"""The `tools` command."""

from pathlib import Path
from typing import Annotated

from coordinator.cli.flags import CALLS, REPORTS, JsonFile, LearningFlags, ServerFlags, flag
from coordinator.cli.storm_flags import Args
from farm.errors import FarmError

EXAMPLES = """Examples:

gauntlet-farm tools --stdio -- python server.py

gauntlet-farm tools --http URL --write-scenario load.yaml

gauntlet-farm tools --learn --write-scenario load.yaml --http URL"""


def tools(
    server: ServerFlags,
    selected: LearningFlags,
    args: Args = None,
    learn: Annotated[bool, flag(CALLS, "Call the tools, to find calls that work.", "--learn")] = False,
    json: JsonFile = None,
    write_scenario: Annotated[
        Path | None, flag(REPORTS, "Write a scenario: a starter, or what was learned.", metavar="FILE")
    ] = None,
) -> None:
    """List a server's tools, whether each would be called, and with what. Only --learn calls any."""
    from coordinator.cli.reading import read_options, read_target
    from coordinator.cli.running import execute, finish
    from coordinator.cli.storm_flags import read_args
    from coordinator.reports import files
    from coordinator.reports.listing import listing_view
    from coordinator.scenario import starter_scenario
    from coordinator.storm.options import TrafficOptions
    from coordinator.tools.job import list_tools

    target = read_target(server)
    options = TrafficOptions(**read_options(target, server, selected), args=read_args(args), learn=learn)
    files.check_writable([json, write_scenario])
    if write_scenario and write_scenario.is_file() and not files.is_stream(write_scenario):
        raise FarmError(
            f"{write_scenario} is there already, and may hold your edits. Name another file, or delete it."
        )
    listing = execute(list_tools, target, options, server)
    as_json = write_scenario is not None and write_scenario.suffix.lower() == ".json"
    outputs = {
        json: lambda: files.to_json(listing),
        write_scenario: lambda: starter_scenario(listing, as_json),
    }
    finish(listing_view(listing), outputs, listing.exit_code)
