"""What each chart shows. `assets/charts.js` draws it."""

import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from coordinator.reports import tables
from coordinator.reports.storm.report import CapacityReport, CapacityStep, Point, Row, StormReport
from coordinator.reports.text import printable, shorten
from workers.storm.histogram import Histogram

_MOST_TOOL_CURVES = 6
_TOOL_COLOURS = ("teal", "violet", "amber", "pink", "green", "muted")
_SHORTEST_LAST_SECOND = 0.5
_CURVE_POINTS_PER_NINE = 24
_LOG_FROM_RATIO = 20


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    """Plotly reads markup here, so a name from outside must pass through `_label`."""
    x: Sequence[float]
    y: Sequence[float | None]
    colour: str
    """A custom property in `style.css`."""
    style: Literal["line", "area", "thin", "dotted", "bars", "points", "crosses"] = "line"
    labels: Sequence[str] = ()
    """What to call each x when it is pointed at."""


@dataclass(frozen=True, slots=True)
class Mark:
    axis: Literal["x", "y"]
    at: float
    label: str
    colour: str


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    note: str
    x_title: str
    unit: str
    series: Sequence[Series]
    marks: Sequence[Mark] = ()
    ticks: dict[str, float] = field(default_factory=dict)
    x_end: float | None = None
    wide: bool = False

    @property
    def data(self) -> dict[str, Any]:
        values = [y for series in self.series for y in series.y if y]
        spread = max(values, default=1) / min(values, default=1)
        return asdict(self) | {"log": self.unit == "ms" and spread >= _LOG_FROM_RATIO}


def storm_charts(report: StormReport) -> list[Chart]:
    return [
        *_over_time(report),
        *_percentiles(report.total, report.tools),
        *_by_tool(report),
        *_sessions(report),
        *_server_use(report),
    ]


def capacity_charts(report: CapacityReport) -> list[Chart]:
    """A rate that was tried twice is drawn as it ended."""
    steps = sorted({step.load: step for step in report.steps}.values(), key=lambda step: step.load)
    if not steps:
        return []
    rates, rows = [step.load for step in steps], [step.total for step in steps]
    found, by_users = report.capacity, report.run.by == "users"
    at_least = "" if report.limited_by == "gate" else "≥ "
    capacity = (
        [Mark("x", found, f"capacity {at_least}{found:,g}{' users' if by_users else '/s'}", "green")]
        if found
        else []
    )
    latency = [
        Series("p50", rates, [row.p50_ms for row in rows], "teal", "points"),
        Series("p95", rates, [row.p95_ms for row in rows], "blue", "points"),
        Series("p99", rates, [row.p99_ms for row in rows], "violet", "points"),
    ]
    for outcome, colour in (("failed", "red"), ("inconclusive", "amber")):
        if marked := [step for step in steps if step.outcome == outcome]:
            x, y = [step.load for step in marked], [step.total.p95_ms for step in marked]
            latency.append(Series(outcome, x, y, colour, "crosses"))
    served = [
        Series("made" if by_users else "offered", rates, [step.rate for step in steps], "muted", "dotted"),
        Series("succeeded", rates, [_successes_per_second(step) for step in steps], "blue", "points"),
    ]
    failed = [Series("failed or dropped", rates, [row.error_rate_pct for row in rows], "red", "points")]
    x_title, note = "Offered calls/s", "All tools, from when each call was due. Gates apply to each tool."
    if by_users:
        x_title, note = "Users", "All tools. Gates apply to each tool."
    return [
        Chart("Capacity curve", note, x_title, "ms", latency, capacity + _gates(steps, "_ms"), wide=True),
        Chart("Throughput", "Calls per second", x_title, "calls/s", served, capacity),
        Chart("Errors", "Share of the calls due", x_title, "%", failed, capacity + _gates(steps, "_pct")),
    ]


def _successes_per_second(step: CapacityStep) -> float | None:
    return (step.total.count - step.total.errors) / step.duration_s if step.duration_s else None


def _gates(steps: Sequence[CapacityStep], suffix: str) -> list[Mark]:
    """The tightest limit of each kind."""
    gates = sorted((gate for step in steps for gate in step.gates), key=lambda gate: -gate.limit)
    limits = {gate.name: gate.limit for gate in gates if gate.name.endswith(suffix)}
    unit = " ms" if suffix == "_ms" else "%"
    return [
        Mark("y", limit, _label(f"{name.rpartition('_')[0].replace('_', ' ')} gate {limit:,g}{unit}"), "red")
        for name, limit in limits.items()
    ]


def _drawn_seconds(report: StormReport) -> list[tuple[Point, float]]:
    """Each point with its length. A sliver at the end, and the wait for the last replies, are no collapse."""
    timed = [(point, min(1.0, report.run.duration_s - point.second)) for point in report.timeline]
    return [(p, secs) for p, secs in timed if secs >= _SHORTEST_LAST_SECOND or (secs > 0 and p.second == 0)]


def _over_time(report: StormReport) -> list[Chart]:
    drawn = _drawn_seconds(report)
    if not drawn:
        return []
    x = [point.second + secs / 2 for point, secs in drawn]
    throughput = [Series("ended", x, [point.count / secs for point, secs in drawn], "blue", "area")]
    if report.total.errors:
        succeeded = [(point.count - point.errors) / secs for point, secs in drawn]
        throughput.append(Series("succeeded", x, succeeded, "green"))
    if stages := report.run.stages:
        times, rates, start = [], [], 0.0
        for stage in stages:
            times += [start, start := start + stage.secs]
            rates += [stage.rate, stage.rate if stage.to is None else stage.to]
        throughput.append(Series("offered", times, rates, "muted", "dotted"))
    # The slowest calls and the timeouts end last, so these two charts keep every point.
    points, end = report.timeline, report.run.duration_s
    every_x = [min(point.second + 0.5, (point.second + end) / 2) for point in points]
    latency = [
        Series("p50", every_x, [point.p50_ms for point in points], "teal"),
        Series("p99", every_x, [point.p99_ms for point in points], "violet"),
    ]
    failed = [point.errors for point in points]
    errors = [Series("errors", every_x, failed, "red", "bars" if report.total.error_rate_pct else "line")]
    if report.total.dropped:
        errors.append(Series("dropped", every_x, [point.dropped for point in points], "amber", "bars"))
    timed_from = "the send" if report.run.rate is None else "when each call was due"
    failures = "Calls that failed in each second" if report.total.error_rate_pct else "No call failed"
    return [
        Chart("Throughput", "Calls per second", "Seconds", "calls/s", throughput, x_end=end),
        Chart("Latency", f"Milliseconds from {timed_from}", "Seconds", "ms", latency, x_end=end),
        Chart("Errors", failures, "Seconds", "calls", errors, x_end=end),
    ]


def _sessions(report: StormReport) -> list[Chart]:
    points = [point for point, _ in _drawn_seconds(report)]
    if not (tables.sessions_over_time(report).rows and points):
        return []
    x, end = [point.second + 0.5 for point in points], report.run.duration_s
    held = [Series("open", x, [point.sessions_open for point in points], "blue", "area")]
    if report.users:
        held.append(Series("users", x, [point.users for point in points], "muted", "dotted"))
    changes = [
        Series("opened", x, [point.sessions_opened for point in points], "green", "bars"),
        Series("refused", x, [point.sessions_refused for point in points], "amber", "bars"),
        Series("lost", x, [point.sessions_lost for point in points], "red", "bars"),
    ]
    return [
        Chart("Open sessions", "At the end of each second", "Seconds", "sessions", held, x_end=end),
        Chart(
            "Sessions opened, refused and lost", "In each second", "Seconds", "sessions", changes, x_end=end
        ),
    ]


def _by_tool(report: StormReport) -> list[Chart]:
    """The slowest tools, and the commonest pairs of a tool and a kind of error."""
    end, means, errors = report.run.duration_s, {}, {}
    for series in report.tool_timeline:
        tool, spans = _label(series.tool or "other tools"), series.intervals
        x = [min(span.second + span.secs / 2, (span.second + end) / 2) for span in spans]
        means[tool] = x, [span.mean_ms for span in spans]
        for kind in {kind: None for span in spans for kind in span.errors_by_kind}:
            errors[f"{tool}: {_label(kind)}"] = (
                x,
                [span.errors_by_kind.get(kind, 0) / span.secs for span in spans],
            )

    def highest(lines: Mapping[str, tuple[Sequence[float], Sequence[float | None]]]) -> list[Series]:
        names = sorted(lines, key=lambda name: -sum(filter(None, lines[name][1])))
        return [
            Series(name, *lines[name], colour) for name, colour in zip(names, _TOOL_COLOURS, strict=False)
        ]

    charts = [Chart("Latency by tool", "Mean milliseconds", "Seconds", "ms", highest(means), x_end=end)]
    failures = [Chart("Errors by tool", "Per second", "Seconds", "calls/s", highest(errors), x_end=end)]
    return (charts if len(means) > 1 else []) + (failures if len(errors) > 1 else [])


def _server_use(report: StormReport) -> list[Chart]:
    points = [point for point, _ in _drawn_seconds(report) if point.server_rss_mb is not None]
    if not points:
        return []
    x, end = [point.second + 0.5 for point in points], report.run.duration_s
    cpu = Series("CPU", x, [point.server_cpu_pct for point in points], "amber", "area")
    memory = Series("memory", x, [point.server_rss_mb for point in points], "pink", "area")
    files = Series("open files", x, [point.server_open_files for point in points], "teal", "area")
    charts = [
        Chart("Server CPU", "Percent of one core, over its processes", "Seconds", "%", [cpu], x_end=end),
        Chart("Server memory", "Resident MB, over its processes", "Seconds", "MB", [memory], x_end=end),
        Chart("Server open files", "Sockets among them", "Seconds", "files", [files], x_end=end),
    ]
    return [chart for chart in charts if any(y is not None for y in chart.series[0].y)]


def _percentiles(total: Row, tools: Sequence[Row]) -> list[Chart]:
    if not total.histogram:
        return []
    sent = total.from_send.histogram if total.from_send else None
    curves = [_curve("from due time" if sent else "all tools", total.histogram, "blue", "line")]
    if sent:
        curves.append(_curve("from send", sent, "blue", "dotted"))
    slowest = sorted(tools, key=lambda row: -(row.p99_ms or 0))[:_MOST_TOOL_CURVES] if len(tools) > 1 else []
    for row, colour in zip(slowest, _TOOL_COLOURS, strict=False):
        if row.histogram:
            curves.append(_curve(_label(row.tool), row.histogram, colour, "thin"))
    ticks = {f"{percent:g}%": _nines(percent) for percent in (0, 50, 90, 99, 99.9, 99.99, 99.999, 99.9999)}
    note = "Milliseconds" + (
        f", with the {len(slowest)} slowest tools" if len(tools) > len(slowest) > 0 else ""
    )
    return [Chart("Latency by percentile", note, "Percentile", "ms", curves, ticks=ticks)]


def _curve(name: str, encoded: str, colour: str, style: Literal["line", "thin", "dotted"]) -> Series:
    """On an axis that gives each further nine the same room. It ends at the slowest call."""
    histogram = Histogram.decode(encoded)
    steps = math.ceil(math.log10(histogram.count) * _CURVE_POINTS_PER_NINE) + 1
    x = [step / _CURVE_POINTS_PER_NINE for step in range(steps + 1)]
    percents = [100 - 100 / 10**nines for nines in x]
    y = [None if micros is None else micros / 1000 for micros in histogram.percentiles(percents)]
    labels = [f"p{percent:.{int(nines) + 1}f}" for percent, nines in zip(percents, x, strict=True)]
    return Series(name, x, y, colour, style, labels)


def _nines(percent: float) -> float:
    return -math.log10(1 - percent / 100)


def _label(text: str) -> str:
    """Plotly reads tags, entities, `%{templates}` and `$TeX$` in a label, and numeric entities as text."""
    escaped = html.escape(shorten(printable(text[:100]), 28), quote=False)
    return escaped.replace("%", "&#37;").replace("$", "&#36;")
