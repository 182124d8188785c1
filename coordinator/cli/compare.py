"""The `compare` command."""

import os
from pathlib import Path
from typing import Annotated

import typer

from coordinator.cli.flags import (
    SummaryFlags,
)
from farm.errors import FarmError

EXAMPLES = """Exits with 1 on a regression, and with 3 if a run is incomplete or has too few samples.

Example:

gauntlet-farm compare main.json branch.json --tolerance 20"""


def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD.json", help="What storm or capacity wrote before.")],
    new: Annotated[Path, typer.Argument(metavar="NEW.json", help="The same, after the change.")],
    reports: SummaryFlags,
    tolerance: Annotated[
        float, typer.Option(metavar="PCT", help="How much worse a figure may get, beyond the noise.")
    ] = 10,
) -> None:
    """Set two reports side by side, and fail on a regression."""
    from coordinator.cli.running import finish
    from coordinator.compare import compare_files
    from coordinator.reports import files
    from coordinator.reports.comparison import comparison_markdown, comparison_view

    json, markdown = reports.json, reports.markdown
    for path in filter(None, (json, markdown)):
        if os.path.realpath(path) in map(os.path.realpath, (old, new)):
            raise FarmError(f"Cannot write {path}: it is one of the reports to compare.")
    files.check_writable((json, markdown))
    comparison = compare_files(old, new, tolerance)
    outputs = {json: lambda: files.to_json(comparison), markdown: lambda: comparison_markdown(comparison)}
    finish(comparison_view(comparison), outputs, comparison.exit_code)
