"""Lays the work out in lanes, and says how many actors it is worth."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from coordinator.fuzz.lanes import Lane
from coordinator.fuzz.offer import Offer
from coordinator.fuzz.options import FuzzOptions
from coordinator.reports.common import Server
from workers.fuzz.plan import ArgumentCases, Plan
from workers.fuzz.probes import Ground, probes_for
from workers.fuzz.steps import Case

_RANDOM_CASES = 80
_MAX_CASES_BESIDE_TOOLS = 2000
_BATCH_SECS = 0.25
_MAX_BATCH = 48
_PROBES_PER_BATCH = 4
_SECS_WORTH_AN_ACTOR = 15  # Ray takes a third of that to start.


@dataclass(slots=True)
class Work:
    sources: dict[str, Plan | Sequence[Case]] = field(default_factory=dict)
    """By lane: what a worker makes its cases from."""
    tools: list[Lane] = field(default_factory=list)
    protocol: list[Lane] = field(default_factory=list)
    concurrency: list[Lane] = field(default_factory=list)
    useful_actors: int = 1

    @property
    def lanes(self) -> list[Lane]:
        return self.tools + self.protocol + self.concurrency


def lay_out(options: FuzzOptions, server: Server, plans: Sequence[Plan], offer: Offer) -> Work:
    work, secs = Work(), 0.0
    tools = [plan for plan in plans if plan.subject.is_tool]
    others = [plan for plan in plans if not plan.subject.is_tool]
    for plan in (tools if "arguments" in options.checks else []) + others:
        length = options.iterations or len(ArgumentCases(plan, options.seed)) + _RANDOM_CASES
        if not plan.subject.is_tool:
            length = min(length, _MAX_CASES_BESIDE_TOOLS // len(others))
        secs += length * plan.secs
        if plan.subject.is_tool and options.duration_secs and not options.iterations:
            length = sys.maxsize
        size = max(1, min(_MAX_BATCH, int(_BATCH_SECS / max(plan.secs, 1e-6))))
        (work.tools if plan.subject.is_tool else work.protocol).append(Lane(plan.subject.label, length, size))
        work.sources[plan.subject.label] = plan
    working = [plan for plan in tools if plan.works]
    ground = Ground(
        server.protocol, server.transport, working, offer.resources, offer.capabilities, options.watch_secs
    )
    for check, lanes, size in (
        ("protocol", work.protocol, _PROBES_PER_BATCH),
        ("concurrency", work.concurrency, 1),
    ):
        if check in options.checks:
            name = probe_lane(check)
            work.sources[name] = probes = probes_for(check, ground)
            lanes.append(Lane(name, len(probes), size))
    work.useful_actors = max(1, int((options.duration_secs or secs) / _SECS_WORTH_AN_ACTOR))
    return work


def probe_lane(check: str) -> str:
    return f"{check} probes"
