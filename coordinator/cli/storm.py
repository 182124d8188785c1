"""The `storm` command."""

import re
from typing import Annotated

from coordinator.cli.flags import FarmFlags, LearningFlags, ReportFlags, ServerFlags, flag
from coordinator.cli.storm_flags import GATES, LOAD, TrafficFlags
from coordinator.cli.user_flags import NUMBER, CrowdFlags, HabitFlags, SoakFlags
from farm.errors import FarmError

_BASELINE = "Against a baseline"
EXAMPLES = """Examples:

gauntlet-farm storm --stdio -- python server.py

gauntlet-farm storm --http http://localhost:8000/mcp -- python server.py

gauntlet-farm storm --http URL --rate 500 --threshold-p95-ms 250

gauntlet-farm storm --against 'python old.py' --stdio -- python new.py"""


def storm(
    server: ServerFlags,
    duration_secs: Annotated[
        float | None, flag(LOAD, "How long to measure. Default: 10, or 20 with --against.", metavar="S")
    ] = None,
    requests: Annotated[int | None, flag(LOAD, "Make exactly this many calls instead.", metavar="N")] = None,
    warmup_secs: Annotated[float, flag(LOAD, "Load first, left out of every figure.", metavar="S")] = 0,
    rate: Annotated[
        float | None, flag(LOAD, "Calls per second, whatever the server does.", metavar="N")
    ] = None,
    stage: Annotated[
        list[str] | None,
        flag(LOAD, "30:100 holds 100/s for 30 s; 30:0-100 ramps. Repeatable.", metavar="SECS:RATE"),
    ] = None,
    *,
    traffic: TrafficFlags,
    abort_on_error_rate: Annotated[
        float | None, flag(GATES, "Stop once this share of a second's calls fail.", metavar="PCT")
    ] = None,
    crowd: CrowdFlags,
    habits: HabitFlags,
    soak: SoakFlags,
    against: Annotated[
        str | None,
        flag(
            _BASELINE, "Load this server in turn, and fail if the target is worse.", metavar="URL-OR-COMMAND"
        ),
    ] = None,
    tolerance: Annotated[
        float | None, flag(_BASELINE, "How much slower the target may be. Default: 7.", metavar="PCT")
    ] = None,
    tools: LearningFlags,
    farm: FarmFlags,
    reports: ReportFlags,
) -> None:
    """Measure how much load a server carries."""
    from coordinator.cli.reading import read_baseline, read_options, read_target
    from coordinator.cli.running import execute, finish
    from coordinator.live.calls_log import confirm_written
    from coordinator.reports import files, html
    from coordinator.reports.storm import junit, markdown, terminal
    from coordinator.storm.job import run_storm
    from coordinator.storm.options import StormOptions
    from workers.storm.schedule import Stage

    target = read_target(server)
    if tolerance is not None and against is None:
        raise FarmError("--tolerance is for a comparison, which needs --against.")
    options = StormOptions(
        **read_options(target, server, tools, farm),
        **traffic.as_options(),
        **crowd.as_options(),
        **habits.as_options(),
        **soak.as_options(),
        duration_secs=duration_secs,
        requests=requests,
        warmup_secs=warmup_secs,
        rate=rate,
        stages=[Stage(*_read_stage(text)) for text in stage or ()],
        abort_on_error_rate=abort_on_error_rate,
        against=None if against is None else read_baseline(against, target),
        tolerance=StormOptions.tolerance if tolerance is None else tolerance,
    )
    files.check_writable([*vars(reports).values(), traffic.calls_log])
    report = execute(run_storm, target, options, server)
    outputs = {
        traffic.calls_log: lambda: confirm_written(report.warnings),
        reports.json: lambda: files.to_json(report),
        reports.junit: lambda: junit.storm_junit(report),
        reports.html: lambda: html.storm_page(report),
        reports.markdown: lambda: markdown.storm_markdown(report),
    }
    finish(terminal.storm_view(report), outputs, report.exit_code)


def _read_stage(text: str) -> tuple[float, float, float | None]:
    parts = re.fullmatch(rf"{NUMBER}s?:{NUMBER}(?:-{NUMBER})?", text)
    if not parts:
        raise FarmError(f"--stage takes SECS:RATE or SECS:FROM-TO, as in 30:100 or 30:0-100, not {text!r}.")
    return float(parts[1]), float(parts[2]), float(parts[3]) if parts[3] else None
