"""`--prometheus`: an endpoint to scrape while the run goes on."""

import asyncio
import contextlib
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from coordinator.live.totals import BOUNDS_MICROS, CALLS, LATENCY_ABOUT, PREFIX, TOOL_LABELS, Snapshot, Totals
from coordinator.run.context import Run
from coordinator.run.events import PhaseBegan
from coordinator.run.options import Options
from farm.errors import FarmError

_LONGEST_LINGER_SECS = 20
_ASSUMED_INTERVAL_SECS = 5
_UPPER_BOUNDS = (*(str(micros / 1e6) for micros in BOUNDS_MICROS), "+Inf")


class _TotalsCollector(Collector):
    def __init__(self, totals: Totals) -> None:
        self.scraped_at: deque[float] = deque(maxlen=2)
        self.shown_all_at = 0.0
        self._totals, self._last = totals, Snapshot({}, {})

    def collect(self) -> Iterator[Metric]:
        self.scraped_at.append(time.monotonic())
        snapshot = self._totals.snapshot()
        # Calls come steadily, and holding them back would show as a burst.
        zeros = {**snapshot.zeros_since(self._last).values, CALLS: {}}
        self._last = snapshot
        if not any(snapshot.values[family][labels] for family, new in zeros.items() for labels in new):
            self.shown_all_at = self.scraped_at[-1]
        for family, values in snapshot.values.items():
            kind = CounterMetricFamily if family.kind == "counter" else GaugeMetricFamily
            metric = kind(f"{PREFIX}_{family.name}", family.about, labels=family.labels)
            for labels, value in {**values, **zeros.get(family, {})}.items():
                metric.add_metric(labels, value)
            yield metric
        latency = HistogramMetricFamily(f"{PREFIX}_latency_seconds", LATENCY_ABOUT, labels=TOOL_LABELS)
        for labels, buckets in snapshot.latency.items():
            latency.add_metric(
                labels, list(zip(_UPPER_BOUNDS, accumulate(buckets.counts), strict=True)), buckets.sum_secs
            )
        yield latency


@contextlib.asynccontextmanager
async def serving_metrics(run: Run[Options], address: str, totals: Totals) -> AsyncIterator[None]:
    host, port = _read_address(address)
    registry, collector = CollectorRegistry(), _TotalsCollector(totals)
    registry.register(collector)
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        raise FarmError(
            f"--prometheus cannot listen on {address}: {getattr(error, 'strerror', error)}."
        ) from None
    server.handle_error = lambda request, client_address: None  # type: ignore[method-assign]  # A scraper left.
    run.note(f"Metrics are at http://{f'[{host}]' if ':' in host else host}:{server.server_port}/metrics")
    try:
        yield
        if not collector.scraped_at:
            run.warn(
                "metrics-not-read",
                f"Nothing scraped the metrics on port {server.server_port} during the run.",
            )
        else:
            run.emit(PhaseBegan("Waiting for the last scrape"))
            await run.unless_interrupted(_last_scrape(collector))
    finally:
        await asyncio.to_thread(server.shutdown)
        server.server_close()


async def _last_scrape(collector: _TotalsCollector) -> None:
    """Waits for the scrapes that are due next, without which the final counts would never be read."""
    scraped_at = collector.scraped_at
    ended, interval = time.monotonic(), scraped_at[-1] - scraped_at[0] or _ASSUMED_INTERVAL_SECS
    while collector.shown_all_at < ended:
        latest = max(ended, scraped_at[-1]) + _LONGEST_LINGER_SECS
        if time.monotonic() > min(scraped_at[-1] + 1.5 * interval + 1, latest):
            break
        await asyncio.sleep(0.05)
    await asyncio.sleep(0.2)  # For its response to be written.


def _read_address(address: str) -> tuple[str, int]:
    parts = re.fullmatch(r"(?:\[(.+)\]:|([^:/]*):)?([0-9]{1,5})", address.strip())
    if not parts or int(parts[3]) > 65535:
        raise FarmError(f"--prometheus takes PORT or HOST:PORT, as in 9464 or 0.0.0.0:9464, not {address!r}.")
    return parts[1] or parts[2] or "127.0.0.1", int(parts[3])
