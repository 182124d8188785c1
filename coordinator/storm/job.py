"""A storm, from options to report."""

import math
from dataclasses import replace

from coordinator.reports.common import FORMAT
from coordinator.reports.storm.report import Gate, StageRun, StormReport, StormRun
from coordinator.run import Run
from coordinator.storm import figures
from coordinator.storm.campaign import Campaign, open_campaign
from coordinator.storm.merge import Merge
from coordinator.storm.options import StormOptions
from coordinator.storm.planning import Planned, plan_storm
from coordinator.storm.scenario import Scenario, read_scenario
from coordinator.storm.verdict import conclude, judge
from coordinator.storm.watch import Watch
from farm.client import FarmError
from workers.storm.delta import HANDSHAKE_ROW
from workers.storm.plan import Load
from workers.storm.schedule import Stage

DEFAULT_SECS = 10.0
CALLERS_PER_ACTOR = 8
# Below these, another actor would cost more in starting than it adds.
_WORTH_AN_ACTOR = {"concurrency": 32, "requests": 50_000, "rate": 10_000}


async def run_storm(run: Run) -> StormReport:
    options = run.options
    assert isinstance(options, StormOptions)
    scenario = read_scenario(options.scenario) if options.scenario else None
    stages = _stages(options, scenario)
    async with run.active():
        planned = await plan_storm(run, options, scenario)
        load = _load(options, planned, stages)
        async with open_campaign(
            run, planned.plan, _useful_actors(options, stages), options.concurrency
        ) as campaign:
            if not stages and not options.concurrency:
                load = replace(load, concurrency=CALLERS_PER_ACTOR * len(campaign.pool.handles))
            watch = Watch(run, "Warming up", options.warmup_secs, None, options.abort_on_error_rate)
            if options.warmup_secs:
                await campaign.load(_warmup(load, planned, stages, options.warmup_secs), watch)
            if run.interrupted.is_set() or watch.aborted_at is not None:
                merge = Merge(())
            else:
                watch = Watch(run, "Storming", load.secs, load.requests, options.abort_on_error_rate)
                merge = await campaign.load(load, watch)
            return _report(run, options, planned, campaign, stages, load, merge, watch)


def _stages(options: StormOptions, scenario: Scenario | None) -> list[Stage]:
    """Empty for a closed loop. Flags that set the load go before a scenario's stages."""
    if options.rate:
        secs = options.requests / options.rate if options.requests else options.duration_secs or DEFAULT_SECS
        return [Stage(secs, options.rate)]
    from_scenario = scenario.stages if scenario and not (options.duration_secs or options.requests) else ()
    stages = list(options.stages or from_scenario)
    if stages and not any(stage.rate or stage.to for stage in stages):
        raise FarmError("Nothing to test: every stage has a rate of 0.")
    if options.arrivals and not stages:
        raise FarmError("--arrivals needs --rate or stages.")
    return stages


def _load(options: StormOptions, planned: Planned, stages: list[Stage]) -> Load:
    if not stages:
        return Load(options.duration_secs or DEFAULT_SECS, options.concurrency, options.requests)
    secs = sum(stage.secs for stage in stages)
    if options.requests:  # A flow that fails early makes fewer calls, so there must be turns to spare.
        stages = [replace(stages[0], secs=secs * planned.plan.traffic.calls_per_turn)]
    return Load(secs, options.concurrency, options.requests, planned.schedule(stages))


def _warmup(load: Load, planned: Planned, stages: list[Stage], secs: float) -> Load:
    if not stages:
        return Load(secs, load.concurrency)
    rate = next(stage.rate or stage.final_rate / 10 for stage in stages if stage.rate or stage.to)
    return Load(secs, load.concurrency, schedule=planned.schedule([Stage(secs, rate)]))


def _useful_actors(options: StormOptions, stages: list[Stage]) -> int:
    sizes = {
        "concurrency": options.concurrency or (None if stages else CALLERS_PER_ACTOR),
        "requests": options.requests,
        "rate": max((max(stage.rate, stage.final_rate) for stage in stages), default=None),
    }
    return min(math.ceil(size / _WORTH_AN_ACTOR[name]) for name, size in sizes.items() if size)


def _report(
    run: Run,
    options: StormOptions,
    planned: Planned,
    campaign: Campaign,
    stages: list[Stage],
    load: Load,
    merge: Merge,
    watch: Watch,
) -> StormReport:
    judged, secs = judge(campaign, planned, load, merge), merge.elapsed_secs
    if watch.aborted_at is not None and options.abort_on_error_rate is not None:
        note = "the run was stopped early"
        judged.gates.append(
            Gate("abort_on_error_rate", None, options.abort_on_error_rate, watch.aborted_at, False, note)
        )
        run.warn("aborted", f"The run was stopped when {watch.aborted_at:.1f}% of the latest calls failed.")
    for warning in judged.warnings:
        run.warn(warning.code, warning.message)
    interrupted = run.interrupted.is_set()
    code, verdict = conclude(judged, interrupted)
    actors = figures.actor_shares(campaign.pool.handles, merge)
    handshakes = merge.rows[HANDSHAKE_ROW]
    mean_rate = sum(stage.calls_within(stage.secs) for stage in stages) / load.secs if stages else None
    return StormReport(
        format=FORMAT,
        kind="storm",
        exit_code=int(code),
        verdict=verdict,
        server=planned.survey.server,
        run=StormRun(
            seed=options.seed,
            actors=len(actors),
            nodes=campaign.pool.nodes,
            concurrency=load.concurrency,
            rate=options.rate or mean_rate,
            stages=[StageRun(stage.secs, stage.rate, stage.to) for stage in stages],
            arrivals=("poisson" if planned.poisson else "even") if stages else None,
            sessions=planned.plan.sessions,
            duration_s=secs,
            warmup_s=options.warmup_secs,
            timeout_ms=options.timeout_ms,
            http_engine=planned.survey.http_engine,
            complete=not (
                interrupted or judged.our_fault or judged.server_gone or watch.aborted_at is not None
            ),
        ),
        total=figures.row_of("total", judged.total, secs),
        tools=[figures.row_of(name, tally, secs) for name, tally in judged.rows.items()],
        handshake=figures.row_of("handshake", handshakes, secs) if handshakes else None,
        errors=figures.error_kinds(judged.rows),
        timeline=merge.timeline,
        gates=judged.gates,
        actors=actors,
        nodes=figures.node_shares(actors),
        skipped_tools=planned.skipped,
        warnings=run.warnings,
    )
