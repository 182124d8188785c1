"""`--otlp`: pushing metrics to an OpenTelemetry collector, over HTTP."""

import asyncio
import contextlib
import logging
import os
import threading
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from urllib.parse import urlsplit

import requests
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse
from opentelemetry.sdk.metrics import export
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from coordinator.live.totals import BOUNDS_MICROS, LATENCY_ABOUT, PREFIX, TOOL_LABELS, Snapshot, Totals
from coordinator.reports.text import plural
from coordinator.run.context import Run
from coordinator.run.options import Options
from farm import __version__
from farm.client.target import check_url, public_url
from farm.errors import FarmError
from farm.redaction import secrets_in_url

_PUSH_EVERY_SECS = 2.0
_PUSH_TIMEOUT_SECS = 2.0
_LAST_PUSH_SECS = 3.0
_CUMULATIVE, _DELTA = export.AggregationTemporality.CUMULATIVE, export.AggregationTemporality.DELTA
_LOGGER = logging.getLogger("opentelemetry")


class _Pusher(threading.Thread):
    """A daemon, so that a collector that never answers cannot hold the process."""

    def __init__(self, endpoint: str, totals: Totals) -> None:
        super().__init__(daemon=True)
        self.ending = threading.Event()
        self.pushes = self.failures = 0
        session = requests.Session()
        session.hooks["response"].append(self._note_rejections)
        self._exporter = OTLPMetricExporter(endpoint, timeout=_PUSH_TIMEOUT_SECS, session=session)
        self._totals, self._began = totals, time.time_ns()
        preference = os.environ.get("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "").strip().lower()
        self._temporality = _DELTA if preference in ("delta", "lowmemory") else _CUMULATIVE
        ours = Resource.create({"service.name": "gauntlet-farm", "service.instance.id": str(uuid.uuid4())})
        self._resource = ours.merge(OTELResourceDetector().detect())

    def run(self) -> None:
        last, sent, sent_at = False, Snapshot({}, {}), self._began
        while not last:
            last = self.ending.wait(_PUSH_EVERY_SECS)
            snapshot, now = self._totals.snapshot(), time.time_ns()
            if self._temporality is _DELTA:
                taken = self._push(snapshot.since(sent), sent_at, now)
            else:
                zeros = snapshot.zeros_since(sent)
                taken = self._push(zeros, self._began, sent_at) and self._push(snapshot, self._began, now)
            if taken:
                sent, sent_at = snapshot, now

    def _push(self, snapshot: Snapshot, since: int, now: int) -> bool:
        if not (metrics := list(_metrics(snapshot, self._temporality, since, now))):
            return True
        scope = export.ScopeMetrics(InstrumentationScope("gauntlet-farm", __version__), metrics, "")
        data = export.MetricsData([export.ResourceMetrics(self._resource, [scope], "")])
        self.pushes += 1
        taken = self._exporter.export(data) is export.MetricExportResult.SUCCESS
        self.failures += not taken
        return taken

    def _note_rejections(self, response: requests.Response, **_: object) -> None:
        """A collector may answer 200 and still reject points, which the exporter does not look at."""
        with contextlib.suppress(DecodeError):
            told = ExportMetricsServiceResponse.FromString(response.content).partial_success
            if response.ok and (rejected := told.rejected_data_points) > 0:
                self.failures += 1
                _LOGGER.warning("it rejected %s: %s", plural(rejected, "point"), told.error_message)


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
    complaints = _Complaints(logging.WARNING)
    _LOGGER.addHandler(complaints)
    pusher.start()
    try:
        yield
    finally:
        pusher.ending.set()
        await asyncio.to_thread(pusher.join, _LAST_PUSH_SECS)
        if not pusher.is_alive():  # Or what it has yet to log would reach the terminal.
            _LOGGER.removeHandler(complaints)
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


def _metrics(
    snapshot: Snapshot, temporality: export.AggregationTemporality, began: int, now: int
) -> Iterator[export.Metric]:
    """Named so that Prometheus gives them the names that `--prometheus` does."""
    for family, values in snapshot.values.items():
        points = [
            export.NumberDataPoint(dict(zip(family.labels, labels, strict=True)), began, now, value)
            for labels, value in values.items()
        ]
        data = export.Sum(points, temporality, True) if family.kind == "counter" else export.Gauge(points)
        if points:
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
            f"{PREFIX}.latency", LATENCY_ABOUT, "s", export.Histogram(histograms, temporality)
        )
