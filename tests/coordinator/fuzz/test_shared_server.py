"""Blame on an HTTP server that several workers share, and that a supervisor has back at once."""

import asyncio

import psutil
import pytest

from coordinator.fuzz import sweeping
from coordinator.fuzz.crew import Crew
from farm.client import Failure, Http, Kind
from farm.client.http import engine
from farm.client.http.fast_engine import FastEngine
from tests.coordinator.fuzz.planted_runs import LEGACY, MODERN, fuzz, planted, runner_at
from tests.farm.client.scripted import Peer
from tests.support import case, serving, wait_until
from workers.fuzz.cases.steps import Case, Step
from workers.fuzz.execute import keeper
from workers.fuzz.execute.processes import listener_of

LISTING = Case((Step("request", "tools/list"),), "listing", "an ordinary request")


@pytest.fixture
def four_workers(monkeypatch):
    """They overlap as actors do, without the seconds that Ray takes to start."""
    monkeypatch.setattr(sweeping, "crew_for", lambda *_: Crew(1, 1, 4))


def verdict(report):
    assert (report.warnings, report.run.complete) == ([], True)
    return [(f.rule, f.tool, f.arguments, f.confirmed) for f in report.findings]


@pytest.mark.parametrize(("era", "flags"), [(MODERN, ["--hold-port"]), (MODERN, []), (LEGACY, [])])
async def test_a_crash_is_pinned_on_its_case_and_no_bystander(four_workers, era, flags):
    with planted("http", *flags, "--protocol", era, "--tools", "echo,join_channel,fetch_page") as target:
        report = await fuzz(target, checks=["arguments"], iterations=50)
    assert verdict(report) == [("crash", "join_channel", {"name": "\0"}, True)]


async def test_a_crash_that_cannot_be_seen_from_afar_is_still_found(four_workers, monkeypatch):
    monkeypatch.setattr(keeper, "local_server", lambda url: None)
    with planted("http", "--hold-port", "--protocol", MODERN, "--tools", "echo,join_channel") as target:
        report = await fuzz(target, checks=["arguments"], iterations=50)
    assert verdict(report) == [("internal-error", "join_channel", {"name": "\0"}, True)]


async def test_a_delayed_crash_is_traced_through_the_cases_of_all_workers(four_workers):
    with planted("http", "--tools", "enqueue,echo,fetch_page") as target:
        report = await fuzz(target, checks=["arguments"], iterations=25)
    assert verdict(report) == [("crash", "enqueue", {"priority": 9}, True)]


async def test_a_timed_run_soon_deletes_a_session_and_blames_no_other_probe(four_workers):
    with serving(*case("dies-on-delete", "http")) as url:
        report = await fuzz(Http(url), checks=["protocol"], duration_secs=10, restart_wait_secs=0.2)
    assert [each.description for each in report.findings] == [
        "The server stopped serving (deleting the session while check_health runs)"
    ]
    assert report.run.cases <= 3


async def test_a_server_that_lives_on_without_replying_has_not_crashed():
    with planted("http", "--tools", "echo", "--fault", "hangs-up", "--fault", "ends-stream-early") as target:
        report = await fuzz(target, checks=["arguments"], iterations=50)
    assert sorted(verdict(report), key=str) == [
        ("internal-error", "echo", {"text": "\ud800"}, True),
        ("internal-error", "echo", {"text": "\0"}, True),
    ]


@pytest.mark.parametrize(
    ("era", "flags", "noticed"),
    [(MODERN, [], ["crash"]), (LEGACY, [], ["crash"]), (MODERN, ["--hold-port"], [])],
)
async def test_a_restart_between_cases_is_one_crash_and_a_retired_worker_is_none(era, flags, noticed):
    with planted("http", *flags, "--protocol", era) as target:
        async with runner_at(target.url, era) as runner:
            before = await runner.run(LISTING)
            owner = psutil.Process(listener_of(target.url))
            [serving] = owner.children() if flags else [owner]
            serving.kill()
            await asyncio.to_thread(wait_until, lambda: not serving.is_running() and listener_of(target.url))
            results = [before, await runner.run(LISTING), await runner.run(LISTING)]
    assert [[symptom.rule.name for symptom in result.symptoms] for result in results] == [[], noticed, []]


@pytest.mark.parametrize(("drops", "symptoms"), [(1, []), (2, ["crash"])])
async def test_one_lost_check_is_no_crash(drops, symptoms, monkeypatch):
    monkeypatch.setattr(engine, "_IDLE_NS", 10**11)  # Or a pause of the machine's would send one again.

    def drop(heard):
        if len(peer.all("server/discover")) >= asked + drops:
            peer.on.clear()
        heard.writer.transport.abort()

    async with Peer("fast") as peer, runner_at(peer.url, MODERN) as runner:
        await runner.run(LISTING)
        asked, peer.on["server/discover"] = len(peer.all("server/discover")), drop
        result = await runner.run_checked(LISTING)
    assert [symptom.rule.name for symptom in result.symptoms] == symptoms


@pytest.mark.parametrize(("kind", "size"), [(Kind.CONNECT, 1), (Kind.CONNECTION_LOST, 100_000)])
async def test_a_case_that_was_refused_during_a_restart_is_sent_again(monkeypatch, kind, size):
    def refuse_once(self, exchange):
        monkeypatch.undo()
        exchange.broke(Failure(kind, "no"))

    call = Step("request", "tools/call", {"name": "t", "arguments": {"text": "a" * size}})
    async with Peer("fast") as peer, runner_at(peer.url, MODERN) as runner:
        await runner.run(LISTING)
        monkeypatch.setattr(FastEngine, "start", refuse_once)
        result = await runner.run(Case((call,), "", ""))
        assert (result.succeeded, len(peer.all("tools/call"))) == (True, 1)
