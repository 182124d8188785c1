"""The running totals that live metrics publish, in a form that suits Prometheus and OpenTelemetry alike."""

import operator
import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from coordinator.reports.text import printable, shorten
from coordinator.run import events
from workers.storm.delta import HANDSHAKE_ROW, Tally

PREFIX = "gauntlet_farm"
BOUNDS_MICROS = (*(step * 10**power for power in range(2, 8) for step in (1, 2, 3, 5, 7)),)
"""From 0.1 ms to 70 s."""
MOST_TOOLS = 200
OTHER_TOOLS = "(other)"

Labels = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Family:
    name: str
    kind: Literal["counter", "gauge"]
    about: str
    labels: Labels


@dataclass(frozen=True, slots=True)
class Buckets:
    counts: tuple[int, ...] = (0,) * (len(BOUNDS_MICROS) + 1)
    """Of each bucket alone. The last is for what is past every bound."""
    sum_secs: float = 0.0


@dataclass(frozen=True, slots=True)
class Snapshot:
    values: Mapping[Family, Mapping[Labels, float]]
    latency: Mapping[Labels, Buckets]

    def since(self, earlier: "Snapshot") -> "Snapshot":
        """What was counted after that one. Gauges stay as they are."""
        values = {}
        for family, now in self.values.items():
            then = earlier.values.get(family, {}) if family.kind == "counter" else {}
            values[family] = {labels: value - then.get(labels, 0) for labels, value in now.items()}
        latency = {}
        for labels, buckets in self.latency.items():
            before = earlier.latency.get(labels, Buckets())
            counts = tuple(map(operator.sub, buckets.counts, before.counts))
            latency[labels] = Buckets(counts, buckets.sum_secs - before.sum_secs)
        return Snapshot(values, latency)

    def zeros_since(self, earlier: "Snapshot") -> "Snapshot":
        """The counters that are new, at zero. A rate needs two samples, so what is in a series' first is lost."""
        values = {
            family: dict.fromkeys(now.keys() - earlier.values.get(family, {}).keys(), 0.0)
            for family, now in self.values.items()
            if family.kind == "counter"
        }
        return Snapshot(values, dict.fromkeys(self.latency.keys() - earlier.latency.keys(), Buckets()))


TOOL_LABELS = ("tool", "phase")
LATENCY_ABOUT = "Of successes and timeouts. In an open loop, from when the call was due."
CALLS = Family("calls", "counter", "Calls that ended, errors among them.", TOOL_LABELS)
_ERRORS = Family("errors", "counter", "Calls that failed.", (*TOOL_LABELS, "kind"))
_DROPPED = Family("dropped", "counter", "Calls that were due, and have no outcome.", (*TOOL_LABELS, "reason"))
_SESSIONS = Family("sessions", "counter", "Sessions that were opened, refused or lost.", ("phase", "event"))
_SERVER_CPU = Family("server_cpu_cores", "gauge", "The server's use of CPU in the latest second.", ())
_SERVER_MEMORY = Family("server_memory_bytes", "gauge", "The server's resident memory.", ())


class Totals:
    """Fed on the event loop, and read from the threads that publish it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._values: defaultdict[Family, defaultdict[Labels, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._latency: defaultdict[Labels, Buckets] = defaultdict(Buckets)

    def __call__(self, event: events.Event) -> None:
        with self._lock:
            match event:
                case events.DeltaMerged(rows, delta, phase):
                    for row, tally in delta.rows.items():
                        if row != HANDSHAKE_ROW:
                            tool = printable(shorten(rows[row], 200)) if row < MOST_TOOLS else OTHER_TOOLS
                            self._add((tool, phase), tally)
                    for second in delta.seconds.values():
                        for name in ("opened", "refused", "lost"):
                            self._values[_SESSIONS][phase, name] += getattr(second.sessions, name)
                case events.IntervalMerged(timeline=timeline):
                    latest = timeline[-1]
                    if latest.server_cpu_pct is not None:
                        self._values[_SERVER_CPU][()] = latest.server_cpu_pct / 100
                    if latest.server_rss_mb is not None:
                        self._values[_SERVER_MEMORY][()] = latest.server_rss_mb * 2**20

    def snapshot(self) -> Snapshot:
        with self._lock:
            return Snapshot(
                {family: dict(values) for family, values in self._values.items()}, dict(self._latency)
            )

    def _add(self, labels: Labels, tally: Tally) -> None:
        self._values[CALLS][labels] += tally.count
        counted: list[tuple[Family, Counter[str]]] = [(_ERRORS, tally.errors), (_DROPPED, tally.dropped)]
        for family, counts in counted:
            for name, count in (+counts).items():
                self._values[family][*labels, str(name)] += count
        before, added = self._latency[labels], tally.latency.counts_between(BOUNDS_MICROS)
        self._latency[labels] = Buckets(
            tuple(map(sum, zip(before.counts, added, strict=True))), before.sum_secs + tally.latency.sum / 1e6
        )
