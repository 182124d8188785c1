"""What a run spends: its stages, workers, launches and set-ups. All by counts, and none by the clock."""

import math
import random
from collections import Counter
from types import SimpleNamespace

import pytest

from coordinator.fuzz import crew, stages, sweeping
from coordinator.fuzz.crew import Crew, crew_for
from coordinator.fuzz.job import FuzzOptions, run_fuzz
from coordinator.fuzz.queues import CaseQueue
from coordinator.fuzz.stages import Stage, stages_of
from coordinator.fuzz.workload import Workload
from coordinator.run.context import Run
from farm.client import Http, Stdio
from farm.client.process import ServerProcess
from tests.coordinator.fuzz.planted_runs import LEGACY, fuzz, planted
from tests.support import case, needs_overlay
from workers.fuzz.clutter import Clutter
from workers.fuzz.runner import CaseRunner
from workers.fuzz.triage import minimize

GROUPS = ("upstream", "contract", "harmless", "varied", "tools", "envelope", "protocol", "concurrency")


@pytest.fixture
def launches(monkeypatch):
    started, start = [], ServerProcess.start

    async def counted(*args, **kwargs):
        started.append(await start(*args, **kwargs))
        return started[-1]

    monkeypatch.setattr(ServerProcess, "start", counted)
    return started


def with_workers(monkeypatch, count):
    monkeypatch.setattr(sweeping, "crew_for", lambda *_: Crew(1, 1, count))


@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize("is_timed", [False, True])
def test_every_queue_may_take_what_time_is_left_and_what_reads_back_comes_first(is_timed, overlapping):
    work = Workload(**{group: [CaseQueue(group, 1, 1)] for group in GROUPS})
    order = [stage for part in stages_of(work, is_timed=is_timed, overlapping=overlapping) for stage in part]
    unbounded = [stage for stage in order if stage.share == 1 and not stage.only_telling]
    assert {queue.name for stage in unbounded for queue in stage.queues} == set(GROUPS)
    assert list(dict.fromkeys(queue.name for stage in order for queue in stage.queues))[:5] == list(
        GROUPS[:5]
    )
    assert all(stage.on_first_worker == (stage.queues[0].name in GROUPS[:4]) for stage in order)


def test_a_stage_is_charged_for_the_time_in_which_any_worker_is_on_it(monkeypatch):
    rng, clock = random.Random(7), SimpleNamespace(now=0)
    monkeypatch.setattr(stages, "time", SimpleNamespace(monotonic=lambda: clock.now))
    stage, jobs, charged = Stage([], share=0.5, keeps_back=200), [], 0
    for _ in range(200):
        if jobs and rng.random() < 0.6:
            jobs.pop(rng.randrange(len(jobs))).__exit__(None, None, None)
        else:
            jobs.append(stage.working(1000))
            jobs[-1].__enter__()
        clock.now += 1
        charged += bool(jobs)
        assert stage.secs_left(math.inf) == 400 - charged
    assert 0 < charged < 200 and stage.secs_left(3) == 3


@pytest.mark.parametrize(
    ("target", "contained", "cores", "options", "actors_and_workers"),
    [
        (Stdio(["server"]), True, 2, {"duration_secs": 60, "actors": 1}, (1, 3)),
        (Stdio(["server"]), True, 2, {"duration_secs": 5}, (1, 1)),
        (Stdio(["server"]), True, 16, {"duration_secs": 60}, (1, 4)),
        (Stdio(["server"]), True, 16, {"duration_secs": 150}, (10, 4)),
        (Stdio(["server"]), False, 2, {"duration_secs": 60, "actors": 1}, (1, 1)),
        (Stdio(["server"]), False, 2, {"duration_secs": 20}, (1, 1)),
        (Http("http://127.0.0.1:1"), False, 2, {"duration_secs": 60}, (1, 4)),
        (Http("http://127.0.0.1:1"), False, 2, {"duration_secs": 60, "actors": 1}, (1, 1)),
    ],
)
def test_the_crew_fits_the_cores_and_the_run(
    monkeypatch, target, contained, cores, options, actors_and_workers
):
    monkeypatch.setattr(crew, "local_cores", lambda: cores)
    run = Run(target, FuzzOptions(**options))
    run.contained = contained
    chosen = crew_for(run, Workload(), launch_secs=1)
    assert (chosen.useful_actors, chosen.in_one_actor) == actors_and_workers


async def test_each_probe_of_a_start_takes_one_launch_and_learning_none(launches):
    report = await fuzz(Stdio(case("healthy")), checks=["protocol"])
    # The survey's; one for the envelope and one for calls; and two starts, a call out of turn and closed input.
    assert (report.findings, report.run.complete, len(launches)) == ([], True, 7)


async def test_a_slip_that_many_tools_share_takes_no_launch_for_each(launches):
    async def launches_for(tools):
        launches.clear()
        report = await fuzz(Stdio(case("tools-slip-alike", tools)), checks=["arguments"])
        [finding] = report.findings
        assert (len(finding.subjects), finding.confirmed) == (tools, True)
        return len(launches)

    assert await launches_for(8) == await launches_for(2)


@needs_overlay
async def test_a_contained_server_is_replaced_sooner_than_its_rate_limit_lifts():
    options = FuzzOptions(checks=["arguments"], actors=1, timeout_ms=2000)
    report = await Run(Stdio(case("limits-in-band")), options).perform(run_fuzz)
    assert [(each.rule, each.arguments) for each in report.findings] == [("crash", {"text": "%s"})]
    assert (report.run.complete, report.tools[0].unjudged) == (True, 0)


@pytest.mark.thorough
async def test_a_hang_that_a_timed_run_shrinks_less_far_is_the_same_finding(monkeypatch, launches):
    async def found(**options):
        launches.clear()
        target = Stdio(case("stalls-on-long-text"))
        report = await fuzz(target, checks=["arguments"], tools=["get_0"], iterations=30, **options)
        [finding] = report.findings
        return finding.fingerprint, len(finding.arguments["text"]), len(launches)

    monkeypatch.setattr(minimize, "_LEAST_SHRINKING_SECS", 0)
    monkeypatch.setattr(minimize, "_SHRINKING_SHARE", 1e-9)
    whole, timed = await found(), await found(duration_secs=300)
    assert timed[0] == whole[0] and timed[1] > whole[1] and timed[2] < whole[2]


@needs_overlay
@pytest.mark.thorough
async def test_a_hang_that_holds_up_the_other_workers_is_examined_next(monkeypatch):
    queues, held_up, take = set(), [], CaseQueue.take

    def taken(queue, secs):
        queues.add(queue)
        held_up.append(any(each.suspect for each in queues))
        return take(queue, secs)

    with_workers(monkeypatch, 2)
    monkeypatch.setattr(CaseQueue, "take", taken)
    options = FuzzOptions(checks=["arguments", "concurrency"], iterations=30, timeout_ms=500)
    report = await Run(Stdio(case("stalls-on-long-text")), options).perform(run_fuzz)
    assert [each.rule for each in report.findings] == ["hang"] and not any(held_up)


async def test_workers_whose_server_cannot_start_beside_the_first_stand_down(monkeypatch, tmp_path):
    with_workers(monkeypatch, 3)
    report = await fuzz(Stdio(case("holds-a-lock", tmp_path / "lock")), checks=["arguments"], iterations=200)
    assert (report.findings, report.warnings, report.run.complete, report.run.cases) == ([], [], True, 600)


async def test_a_set_up_is_shared_only_while_intact_and_what_that_brings_about_is_no_finding(tmp_path):
    async def calls_and_row(tool):
        log.unlink(missing_ok=True)
        target = Stdio(case("keeps-notes", log))
        report = await fuzz(target, checks=["arguments"], tools=["add_note", tool], iterations=60)
        assert (report.findings, report.warnings) == ([], [])
        return Counter(log.read_text().split()), report.tools[-1]

    log = tmp_path / "log"
    calls, row = await calls_and_row("get_note")
    assert row.succeeded >= 15 and calls["add"] < 60 + row.cases / 2
    calls, row = await calls_and_row("delete_note")
    assert row.succeeded >= 15  # Each needs a note that is still there.


@needs_overlay
@pytest.mark.thorough
async def test_contained_servers_side_by_side_find_what_one_does_and_probing_starts_in_learning(
    monkeypatch, launches
):
    played, run_case = [], CaseRunner.run

    async def noted(runner, case, *args, **kwargs):
        played.append((runner, case.category))
        return await run_case(runner, case, *args, **kwargs)

    async def findings(workers):
        with_workers(monkeypatch, workers)
        flags = "--tools", "echo,join_channel", "--protocol", LEGACY
        with planted("stdio", *flags) as target:
            options = FuzzOptions(
                checks=["arguments", "protocol", "contract"], iterations=60, timeout_ms=2000
            )
            report = await Run(target, options).perform(run_fuzz)
        assert (report.run.complete, report.run.actors) == (True, 1)
        return [(each.fingerprint, each.arguments, each.confirmed) for each in report.findings]

    monkeypatch.setattr(crew, "local_cores", lambda: 2)
    alone = await findings(1)
    monkeypatch.setattr(CaseRunner, "run", noted)
    assert await findings(3) == alone != []
    envelope = {runner for runner, category in played if category == "unreadable"}
    assert len(envelope) == 1 and "boundary" not in {
        category for runner, category in played if runner in envelope
    }
    assert len({runner for runner, _ in played}) == 5 and all(each.has_ended for each in launches)


@pytest.mark.parametrize(
    ("contained", "secs_each", "batches"),
    [(True, 0.1, 1), (True, 0.03, 5), (True, 0.004, None), (False, 0.1, None)],
)
def test_a_server_is_replaced_once_its_slowness_has_cost_more_than_a_launch(contained, secs_each, batches):
    clutter = Clutter(SimpleNamespace(generation=0, starts_clean=contained, launch_secs=1))
    plan, verdicts = SimpleNamespace(works=True, secs=0.002), []
    for _ in range(50):
        for secs in [secs_each] * 18 + [3, 3]:  # Two that are slow in themselves.
            clutter.note(
                SimpleNamespace(last=SimpleNamespace(reply={"result": {}}, succeeded=True, secs=secs))
            )
        verdicts.append(clutter.is_worth_a_launch(plan))
    assert (verdicts.index(True) + 1 if any(verdicts) else None) == batches
