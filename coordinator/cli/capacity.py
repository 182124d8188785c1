"""The `capacity` command."""

from dataclasses import dataclass
from typing import Literal

from coordinator.cli.flags import (
    FarmFlags,
    LearningFlags,
    ReportFlags,
    ServerFlags,
    flag,
)
from coordinator.cli.storm_flags import LOAD, TrafficFlags
from coordinator.cli.user_flags import USERS, HabitFlags

EXAMPLES = """Unless --max-error-rate says otherwise, a rate must also keep errors within 1%.

Example:

gauntlet-farm capacity --http URL --threshold-p95-ms 250"""


@dataclass(frozen=True, kw_only=True)
class CapacityFlags:
    by: Literal["rate", "users"] = flag(
        LOAD, "What to find the most of: rate or users.", "WHAT", default="rate"
    )
    start_rate: float | None = flag(LOAD, "The first rate. Default: from a short probe.", "N")
    max_rate: float | None = flag(LOAD, "Never offer more than this.", "N")
    step_secs: float = flag(LOAD, "How long to hold each rate.", "S", default=5)
    warmup_secs: float = flag(LOAD, "Load first, left out of every figure.", "S", default=1)
    start_users: int | None = flag(USERS, "The first number. Default: 10.", "N")
    max_users: int | None = flag(USERS, "Never bring more than this.", "N")


def capacity(
    server: ServerFlags,
    search: CapacityFlags,
    traffic: TrafficFlags,
    habits: HabitFlags,
    tools: LearningFlags,
    farm: FarmFlags,
    reports: ReportFlags,
) -> None:
    """Find the highest rate, or the most users, that pass the gates."""
    from coordinator.cli.reading import read_options, read_target
    from coordinator.cli.running import execute, finish
    from coordinator.live.calls_log import confirm_written
    from coordinator.reports import files, html
    from coordinator.reports.storm import junit, markdown, terminal
    from coordinator.storm.capacity.job import run_capacity
    from coordinator.storm.options import CapacityOptions

    target = read_target(server)
    options = CapacityOptions(**read_options(target, server, search, traffic, habits, tools, farm))
    files.check_writable([*vars(reports).values(), traffic.calls_log])
    report = execute(run_capacity, target, options, server)
    outputs = {
        traffic.calls_log: lambda: confirm_written(report.warnings),
        reports.json: lambda: files.to_json(report),
        reports.junit: lambda: junit.capacity_junit(report),
        reports.html: lambda: html.capacity_page(report),
        reports.markdown: lambda: markdown.capacity_markdown(report),
    }
    finish(terminal.capacity_view(report), outputs, report.exit_code)
