"""The `fuzz` command."""

from pathlib import Path
from typing import Annotated, Literal

from coordinator.cli.flags import CALLS, REPORTS, FarmFlags, LearningFlags, ReportFlags, ServerFlags, flag

FUZZING = "Fuzzing"
RestartWait = Annotated[float, flag(FUZZING, "How long an HTTP server may take to come back.", metavar="S")]

EXAMPLES = """Examples:

gauntlet-farm fuzz --stdio -- gauntlet-farm mock

gauntlet-farm fuzz --http URL --json fuzz.json

gauntlet-farm fuzz --baseline fuzz.json --fail-on medium --http URL"""


def fuzz(
    server: ServerFlags,
    checks: Annotated[
        str, flag(FUZZING, "Which checks to run. access needs credentials.", metavar="LIST")
    ] = "arguments,protocol,concurrency,state,access",
    iterations: Annotated[
        int | None,
        flag(FUZZING, "Cases per tool. Default: the systematic pass, then 80 random.", metavar="N"),
    ] = None,
    duration_secs: Annotated[
        float | None, flag(FUZZING, "Keep generating for this long.", metavar="S")
    ] = None,
    watch_secs: Annotated[float, flag(FUZZING, "Wait this long for delayed crashes.", metavar="S")] = 0,
    restart_wait_secs: RestartWait = 15,
    fail_on: Annotated[
        Literal["info", "low", "medium", "high"], flag(FUZZING, "The severity that fails the run.")
    ] = "high",
    baseline: Annotated[
        Path | None, flag(FUZZING, "An earlier --json report, whose findings pass.", metavar="FILE")
    ] = None,
    shared_tool: Annotated[
        list[str] | None, flag(FUZZING, "Users share its objects on purpose. Repeatable.", metavar="GLOB")
    ] = None,
    instrument: Annotated[
        bool,
        flag(
            FUZZING,
            "Look inside a launched Python or Node server, and be guided by its code.",
            "--instrument",
        ),
    ] = False,
    no_guidance: Annotated[
        bool, flag(FUZZING, "With --instrument: only measure a plain run.", "--no-guidance")
    ] = False,
    corpus: Annotated[
        Path | None, flag(FUZZING, "With --instrument: keep inputs that reach new code.", metavar="DIR")
    ] = None,
    args: Annotated[
        list[str] | None, flag(CALLS, "A call that works, to start from. Repeatable.", metavar="'TOOL={...}'")
    ] = None,
    scenario: Annotated[Path | None, flag(CALLS, "Calls that work, to start from.", metavar="FILE")] = None,
    *,
    tools: LearningFlags,
    farm: FarmFlags,
    reports: ReportFlags,
    sarif: Annotated[Path | None, flag(REPORTS, "Write SARIF, for code scanning.", metavar="FILE")] = None,
    sarif_location: Annotated[
        Path | None, flag(REPORTS, "For a finding whose tool is in no source file.", metavar="FILE")
    ] = None,
    lcov: Annotated[
        Path | None, flag(REPORTS, "With --instrument: write line coverage.", metavar="FILE")
    ] = None,
) -> None:
    """Find the arguments, messages and overlaps that break a server."""
    from coordinator.cli.reading import read_options, read_target
    from coordinator.cli.replay_command import replay_command
    from coordinator.cli.running import execute, finish
    from coordinator.cli.storm_flags import read_args
    from coordinator.fuzz.job import FuzzOptions, run_fuzz
    from coordinator.reports import files, html
    from coordinator.reports.fuzz import coverage, junit, locations, markdown, terminal
    from coordinator.reports.fuzz.sarif import fuzz_sarif
    from farm.errors import FarmError

    target = read_target(server)
    options = FuzzOptions(
        **read_options(target, server, tools, farm),
        checks=[check.strip() for check in checks.lower().split(",") if check.strip()],
        iterations=iterations,
        duration_secs=duration_secs,
        watch_secs=watch_secs,
        restart_wait_secs=restart_wait_secs,
        fail_on=fail_on,
        baseline=baseline,
        shared_tools=shared_tool or (),
        args=read_args(args),
        scenario=scenario,
        instrument=instrument,
        corpus=corpus,
        guidance=not no_guidance,
    )
    if lcov and not instrument:
        raise FarmError("--lcov needs --instrument, which is what measures coverage.")
    elsewhere = locations.default_location(sarif_location)
    files.check_writable([*vars(reports).values(), sarif, lcov])
    report = execute(run_fuzz, target, options, server)

    def sarif_log() -> bytes:
        found = locations.locate({finding.tool for finding in report.findings if finding.tool})
        return fuzz_sarif(report, {None: elsewhere} | found)

    command = replay_command(target, server, tools, reports.json)
    outputs = {
        reports.json: report.to_json,
        reports.junit: lambda: junit.fuzz_junit(report),
        reports.html: lambda: html.fuzz_page(report, command),
        reports.markdown: lambda: markdown.fuzz_markdown(report),
        sarif: sarif_log,
        lcov: lambda: coverage.lcov(report.coverage),
    }
    finish(terminal.fuzz_view(report, command), outputs, report.exit_code)
