"""Starting the listeners that publish a storm while it runs. Each loads only when it is asked for."""

import contextlib
import functools
from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec.structs import replace

from coordinator.live.calls_log import logging_calls
from coordinator.live.totals import Totals
from coordinator.reports.storm.report import CapacityReport, StormReport
from coordinator.run.context import Run
from coordinator.storm.options import TrafficOptions
from farm.errors import FarmError

OptionsT = TypeVar("OptionsT", bound=TrafficOptions)
ReportT = TypeVar("ReportT", bound=StormReport | CapacityReport)


def published(
    job: Callable[[Run[OptionsT]], Awaitable[ReportT]],
) -> Callable[[Run[OptionsT]], Awaitable[ReportT]]:
    @functools.wraps(job)
    async def run_job(run: Run[OptionsT]) -> ReportT:
        options, totals = run.options, Totals()
        async with contextlib.AsyncExitStack() as stack:
            if options.prometheus is not None or options.otlp:
                run.listeners.append(totals)
            if options.prometheus is not None:
                from coordinator.live.prometheus import serving_metrics

                await stack.enter_async_context(serving_metrics(run, str(options.prometheus), totals))
            if options.otlp:
                try:
                    from coordinator.live.otlp import pushing_metrics
                except ModuleNotFoundError:
                    raise FarmError("--otlp needs the extra otlp: install gauntlet-farm[otlp].") from None
                await stack.enter_async_context(pushing_metrics(run, options.otlp, totals))
            if options.calls_log:
                stack.enter_context(logging_calls(run, options.calls_log))
            report = await job(run)
            known = len(run.warnings)
        late = [warning for warning in run.warnings[known:] if warning not in report.warnings]
        return replace(report, warnings=[*report.warnings, *late])

    return run_job
