"""`--otlp`: pushing metrics to an OpenTelemetry collector, over HTTP."""

import asyncio
import contextlib
import logging
import threading
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import export
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from coordinator.live.totals import BOUNDS_MICROS, LATENCY_ABOUT, PREFIX, TOOL_LABELS, Snapshot, Totals
from coordinator.run.context import Run
from coordinator.run.options import Options
from farm import __version__
from farm.client.target import check_url, public_url
from farm.errors import FarmError
from farm.redaction import secrets_in_url

_PUSH_EVERY_SECS = 2.0
_PUSH_TIMEOUT_SECS = 2.0
_LAST_PUSH_SECS = 3.0
_CUMULATIVE = export.AggregationTemporality.CUMULATIVE


class _Pusher(threading.Thread):
    """A daemon, so that a collector that never answers cannot hold the process."""

    def __init__(self, endpoint: str, totals: Totals) -> None:
        super().__init__(daemon=True)
        self.ending = threading.Event()
        self.pushes = self.failures = 0
        self._exporter = OTLPMetricExporter(endpoint, timeout=_PUSH_TIMEOUT_SECS)
        self._totals, self._began = totals, time.time_ns()
        # OTEL_RESOURCE_ATTRIBUTES may add to these.
        self._resource = Resource.create(
            {"service.name": "gauntlet-farm", "service.instance.id": str(uuid.uuid4())}
        )

    def run(self) -> None:
        last = False
        while not last:
            last = self.ending.wait(_PUSH_EVERY_SECS)
            if metrics := list(_metrics(self._totals.snapshot(), self._began, time.time_ns())):
                scope = export.ScopeMetrics(InstrumentationScope("gauntlet-farm", __version__), metrics, "")
                data = export.MetricsData([export.ResourceMetrics(self._resource, [scope], "")])
                self.pushes += 1
                self.failures += self._exporter.export(data) is not export.MetricExportResult.SUCCESS


class _Complaints(logging.Handler):
    """The exporter tells why it failed only in its log."""

    latest = "it did not answer in time"

    def emit(self, record: logging.LogRecord) -> None:
        self.latest = record.getMessage().rstrip(".")


@contextlib.asynccontextmanager
async def pushing_metrics(run: Run[Options], url: str, totals: Totals) -> AsyncIterator[None]:
    run.redact.add(*secrets_in_url(url))
    try:
        pusher = _Pusher(_endpoint(url), totals)
    except (FarmError, ValueError, OSError) as error:
        raise FarmError(
            run.redact(f"--otlp takes a collector's URL, as in http://localhost:4318. {error}")
        ) from None
    complaints, logger = _Complaints(logging.WARNING), logging.getLogger("opentelemetry")
    logger.addHandler(complaints)
    pusher.start()
    try:
        yield
    finally:
        pusher.ending.set()
        await asyncio.to_thread(pusher.join, _LAST_PUSH_SECS)
        if not pusher.is_alive():  # Or what it has yet to log would reach the terminal.
            logger.removeHandler(complaints)
    if failures := min(pusher.pushes, pusher.failures + pusher.is_alive()):
        why = run.redact.excerpt(complaints.latest)
        run.warn(
            "metrics-not-sent",
            f"{failures:,} of {pusher.pushes:,} pushes to {public_url(url)} failed: {why}.",
        )


def _endpoint(url: str) -> str:
    check_url(url)
    parts = urlsplit(url)
    path = parts.path.rstrip("/")
    return parts._replace(path=path if path.endswith("/metrics") else f"{path}/v1/metrics").geturl()


def _metrics(snapshot: Snapshot, began: int, now: int) -> Iterator[export.Metric]:
    """Named so that Prometheus gives them the names that `--prometheus` does."""
    for family, values in snapshot.values.items():
        points = [
            export.NumberDataPoint(dict(zip(family.labels, labels, strict=True)), began, now, value)
            for labels, value in values.items()
        ]
        data = export.Sum(points, _CUMULATIVE, True) if family.kind == "counter" else export.Gauge(points)
        yield export.Metric(f"{PREFIX}.{family.name}", family.about, "", data)
    bounds = [micros / 1e6 for micros in BOUNDS_MICROS]
    histograms = [
        export.HistogramDataPoint(
            dict(zip(TOOL_LABELS, labels, strict=True)),
            began,
            now,
            sum(buckets.counts),
            buckets.sum_secs,
            buckets.counts,
            bounds,
            None,  # The least and the greatest are optional in OTLP.
            None,
        )
        for labels, buckets in snapshot.latency.items()
    ]
    if histograms:
        yield export.Metric(
            f"{PREFIX}.latency", LATENCY_ABOUT, "s", export.Histogram(histograms, _CUMULATIVE)
        )
