"""Lays the work out in queues, and says how long it may take."""

import math
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from coordinator.fuzz.groundwork import Groundwork
from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.queues import CaseQueue
from workers.fuzz.contract import (
    FEWEST_CASES,
    ArgumentCases,
    Case,
    ProbeContext,
    Store,
    SubjectPlan,
    has_second_user,
    probes_for,
)

_RANDOM_CASES = 80
_MAX_CASES_BESIDE_TOOLS = 2000
_SIMULATED_CASES = 3000
"""Such tools mostly pass their arguments on, and the upstream check follows those."""
_BATCH_SECS = 0.25
_MAX_BATCH = 48
_TURNS = 16
_SECS_FOR_WHOLE_LEAK_PROBES = 60
_PROBES_PER_BATCH = 4
_WITH_READS_AND_TRIAGE = 2
"""How much longer a tool's first cases take than their own calls."""
_FEWEST_IN_A_BATCH, _LONGEST_BATCH_SECS = 10, 1.0
"""Each batch begins with a set-up, and with the reads that must go on working."""


@dataclass(slots=True)
class Workload:
    sources: dict[str, SubjectPlan | Sequence[Case]] = field(default_factory=dict)
    """By queue: what a worker makes its cases from."""
    upstream: list[CaseQueue] = field(default_factory=list)
    contract: list[CaseQueue] = field(default_factory=list)
    promised: set[str] = field(default_factory=set)
    """The categories of all probes."""
    harmless: list[CaseQueue] = field(default_factory=list)
    """Ordinary calls only, so they come before whatever may end the server."""
    varied: list[CaseQueue] = field(default_factory=list)
    """Valid calls too, but unusual or many."""
    tools: list[CaseQueue] = field(default_factory=list)
    envelope: list[CaseQueue] = field(default_factory=list)
    protocol: list[CaseQueue] = field(default_factory=list)
    concurrency: list[CaseQueue] = field(default_factory=list)
    secs: float = 0
    """About how long one server takes over the calls of the plain cases."""
    telling_secs: float = 0
    """The same for those that every tool must have."""
    waiting_secs: float = 0
    """About how long the probes watch the server."""

    @property
    def queues(self) -> list[CaseQueue]:
        return (
            self.upstream
            + self.contract
            + self.harmless
            + self.varied
            + self.tools
            + self.envelope
            + self.protocol
            + self.concurrency
        )


def lay_out_envelope(ground: Groundwork) -> Workload:
    """The work that needs no learning."""
    work = Workload()
    if "protocol" in ground.checks:
        server = ground.found.server
        context = ProbeContext(server.protocol, server.transport, [], capabilities=ground.capabilities)
        work.sources["envelope probes"] = probes = probes_for("envelope", context)
        work.envelope.append(CaseQueue("envelope probes", len(probes), _PROBES_PER_BATCH))
    return work


def lay_out(
    work: Workload,
    options: FuzzOptions,
    ground: Groundwork,
    plans: Sequence[SubjectPlan],
    stores: Sequence[Store],
    may_write: bool,
) -> None:
    """Adds the rest."""
    tools = [plan for plan in plans if plan.subject.is_tool]
    others = [plan for plan in plans if not plan.subject.is_tool]
    # Small enough for every tool to get several turns.
    batch_secs = min(_BATCH_SECS, (options.duration_secs or math.inf) / _TURNS / max(len(tools), 1))
    # A tool that refused its call was not timed, and must not get longer turns for that.
    usual_secs = statistics.median([plan.secs for plan in plans if plan.secs] or [0])
    for plan in (tools if "arguments" in options.checks else []) + others:
        length = options.iterations or len(ArgumentCases(plan, options.seed)) + _RANDOM_CASES
        if not plan.subject.is_tool:
            length = min(length, _MAX_CASES_BESIDE_TOOLS // len(others))
        elif plan.is_simulated and not options.iterations:
            length = min(
                length, max(2 * FEWEST_CASES, _SIMULATED_CASES // sum(each.is_simulated for each in tools))
            )
        work.secs += length * plan.secs
        case_secs = (plan.secs or usual_secs) + len(plan.setup) * usual_secs
        secs = max(batch_secs, min(_FEWEST_IN_A_BATCH * case_secs, _LONGEST_BATCH_SECS))
        size = max(1, min(_MAX_BATCH, round(secs / max(case_secs, 1e-6))))
        if plan.subject.is_tool:  # Its source of cases will fill it.
            work.telling_secs += FEWEST_CASES * case_secs * _WITH_READS_AND_TRIAGE
            most = options.iterations or sys.maxsize
            plain = most if options.duration_secs else length
            work.tools.append(
                CaseQueue(plan.subject.name, 0, size, True, owed=length, most=most, most_plain=plain)
            )
        else:
            work.protocol.append(CaseQueue(plan.subject.label, length, size, varies_arguments=True))
        work.sources[plan.subject.label] = plan
    context = ProbeContext(
        ground.found.server.protocol,
        ground.found.server.transport,
        [plan for plan in tools if plan.works],
        ground.resources,
        ground.capabilities,
        options.watch_secs,
        leak_scale=min(1, (options.duration_secs or math.inf) / _SECS_FOR_WHOLE_LEAK_PROBES),
        stores=stores,
        has_second_user=has_second_user(ground.found.access),
        shared_tools=options.shared_tools,
        tools={tool.name: tool for tool in ground.config.tools},
        refused=[plan for plan in tools if not (plan.works or plan.costly)],
        may_write=may_write,
    )
    # On a server that may not come back, what is likeliest to end it comes last if there is time for all.
    is_first = options.duration_secs or ground.found.access.target.launch
    for check, group, queues, size in (
        ("contract", "contract", work.contract, _PROBES_PER_BATCH),
        ("upstream", "request", work.upstream, _PROBES_PER_BATCH),
        ("upstream", "outage", work.upstream, _PROBES_PER_BATCH),
        ("concurrency", "leaks", work.harmless, _PROBES_PER_BATCH),
        ("access", "access", work.harmless, _PROBES_PER_BATCH),
        ("state", "state", work.harmless, _PROBES_PER_BATCH),
        ("contract", "repeat", work.varied, _PROBES_PER_BATCH),
        ("contract", "option", work.varied, _PROBES_PER_BATCH),
        ("protocol", "protocol", work.protocol, _PROBES_PER_BATCH),
        ("concurrency", "concurrency", work.concurrency, 1),
    ):
        if check in ground.checks:
            name = f"{group} probes"
            probes = probes_for(group, context)
            if group == "protocol":
                interruptions = probes_for("interruption", context)
                probes = interruptions + probes if is_first else probes + interruptions
            work.sources[name] = probes
            work.waiting_secs += sum(
                step.secs
                for probe in probes
                for step in probe.steps
                if step.action in ("wait", "repeat", "churn")
            )
            work.promised.update(probe.category for probe in probes)
            queues.append(
                CaseQueue(
                    name,
                    len(probes),
                    size,
                    measures_memory=group == "leaks",
                    needs_every_case=group == "access",
                )
            )
