"""A server's memory, CPU and open files, from its own Prometheus metrics."""

import asyncio
import contextlib
import math
import re
import time
from collections.abc import Iterator

import httpx

from coordinator.run.auth import oauth_client
from farm.client import FarmError, Http, Kind, Tls
from farm.client.http.engine import network_failure
from workers.storm.delta import ServerUsage
from workers.storm.turnover import Turnover

_MAX_BYTES = 16 << 20
_PATIENCE_SECS = 5.0
_LEAST_MEMORY_BYTES = 1 << 16
"""A smaller figure is in some other unit, and no climb in it would count."""
# As the Prometheus clients, OpenTelemetry, .NET and Micrometer name them, best first. A prefix may come before
# each, and OpenTelemetry's exporter for Node leaves out the unit.
_MEMORY = (
    *("process_resident_memory_bytes", "process_memory_usage_bytes", "process_working_set_bytes"),
    *("process_memory_working_set_bytes", "process_memory_working_set", "process_memory_usage"),
    *("jvm_memory_used_bytes", "v8js_memory_heap_used_bytes", "v8js_memory_heap_used"),
)
_CPU_SECS = (
    *("process_cpu_seconds_total", "process_cpu_time_seconds_total"),
    *("process_cpu_time_total", "jvm_cpu_time_seconds_total"),
)
_OPEN_FILES = (
    *("process_open_fds", "process_files_open_files"),
    *("process_open_file_descriptor_count", "process_unix_file_descriptor_count", "process_open_handles"),
)
_SAMPLE = re.compile(r'([\w:]+)(?:\{(?:[^"}]|"(?:[^"\\]|\\.)*+")*+\})?[ \t]*(\S+)')


class MetricsPage:
    """One address. It gets none of the target's credentials, and no redirect is followed."""

    def __init__(self, url: str, tls: Tls) -> None:
        self.name = repr(Http(url))
        self._url, self._http = url, oauth_client(url, tls)
        self._last_cpu: tuple[float, float] | None = None
        self._restarts, self._turnover = 0, Turnover()

    async def read(self) -> ServerUsage:
        """Raises FarmError."""
        return self.usage_in(await self._fetch(), time.monotonic())

    def usage_in(self, text: str, now: float) -> ServerUsage:
        memory, cpu_secs, files = (total_of(names, text) for names in (_MEMORY, _CPU_SECS, _OPEN_FILES))
        if memory is None or memory < _LEAST_MEMORY_BYTES:
            raise FarmError(f"{self.name} has no metric for the process's memory, such as {_MEMORY[0]}")
        if cpu_secs is None and (nanos := total_of(("process_cpu_time_ns_total",), text)) is not None:
            cpu_secs = nanos / 1e9
        before, self._last_cpu = self._last_cpu, None if cpu_secs is None else (now, cpu_secs)
        cpu_pct = None
        if cpu_secs is None:  # An older Micrometer gives only a share of all the cores.
            share, cores = (total_of((name,), text) for name in ("process_cpu_usage", "system_cpu_count"))
            cpu_pct = 100 * share * cores if share is not None and cores else None
        elif before and cpu_secs < before[1]:
            self._restarts += 1
        elif before:
            cpu_pct = 100 * (cpu_secs - before[1]) / (now - before[0])
        replaced = self._turnover.hidden_bytes({self._restarts: int(memory)})
        return ServerUsage(cpu_pct, int(memory), None, None if files is None else int(files), replaced)

    async def close(self) -> None:
        await self._http.aclose()

    async def _fetch(self) -> str:
        body, headers = bytearray(), {"Accept": "text/plain", "Accept-Encoding": "identity"}
        try:
            async with (
                asyncio.timeout(_PATIENCE_SECS),
                self._http.stream("GET", self._url, headers=headers) as page,
            ):
                if page.status_code != 200:
                    raise FarmError(f"{self.name} answered HTTP {page.status_code}")
                async for chunk in page.aiter_raw():
                    body += chunk
                    if len(body) > _MAX_BYTES:
                        raise FarmError(f"{self.name} is over the limit of {_MAX_BYTES >> 20} MiB")
        except TimeoutError:
            raise FarmError(f"{self.name} did not answer within {_PATIENCE_SECS:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise FarmError(f"{self.name}: {network_failure(error, Kind.CONNECT).message}") from None
        return body.decode(errors="replace")


def total_of(names: tuple[str, ...], text: str) -> float | None:
    """The first of these metrics that the page has, summed over its labels."""
    for name in names:
        if values := list(_values_of(name, text)):
            return sum(values) if math.isfinite(sum(values)) else None
    return None


def _values_of(name: str, text: str) -> Iterator[float]:
    """A page may have megabytes of histograms, so only the lines that hold the name are looked at."""
    end = 0
    while (found := text.find(name, end)) >= 0:
        start, end = text.rfind("\n", 0, found) + 1, text.find("\n", found) + 1 or len(text)
        if (sample := _SAMPLE.match(text, start, end)) and sample[1].endswith(name):
            with contextlib.suppress(ValueError):
                if 0 <= (value := float(sample[2])) < math.inf:
                    yield value
