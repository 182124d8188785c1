"""Runs on a real Ray cluster of two nodes."""

import contextlib
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest

from farm import __version__
from tests.coordinator.pool.nodes import (
    FAR,
    HEAD,
    RAY,
    STUBBORN,
    Cluster,
    Node,
    coordinator_of,
    users_project,
    warnings_of,
)
from tests.instrumented import fault_lines
from tests.support import COMMAND, SERVERS, outcome_of, wait_until

pytestmark = [pytest.mark.ray, pytest.mark.xdist_group("ray")]


@pytest.fixture(scope="module")
def shared_cluster():
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,  # pytest's is too long for Ray's sockets.
        contextlib.closing(Node()) as head,
        contextlib.closing(Node(beside=head, clock_ahead_secs=1_000_000)) as far,
    ):
        yield Cluster(head, far, Path(folder))


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    for process in shared_cluster.head.processes(COMMAND):  # A failed test must not hold up the next.
        process.kill()
    wait_until(lambda: not any(node.actors() for node in shared_cluster.nodes))


def storm(cluster, *words, actors, **options):
    return cluster.head.start(
        "storm", "--no-learn", "--address", cluster.address, "--actors", actors, *words, **options
    )


def left_behind(cluster):
    names = ("ray::GauntletFarm", "stubborn", "sleep 300")
    return [process for node in cluster.nodes for name in names for process in node.processes(name)]


def test_actors_spread_start_together_and_make_exactly_the_calls_asked_for(cluster):
    with cluster.serving() as url:
        outcome = outcome_of(storm(cluster, "--http", url, "--requests", 201, "--rate", 200, actors=2))
        served = [node.stats(url) for node in cluster.nodes]
    report = outcome.report
    assert (report["total"]["count"], report["total"]["errors"]) == (201, 0)
    assert sorted(actor["count"] for actor in report["actors"]) == [100, 101]
    assert {node["node"]: node["count"] for node in report["nodes"]} == {
        HEAD: served[0]["calls"]["quick"],
        FAR: served[1]["calls"]["quick"],
    }
    near, far = (stats["arrivals"][0] for stats in served)
    assert abs(far - cluster.far.clock_ahead_secs - near) < 1


def test_a_token_is_renewed_once_for_all_actors_and_reaches_none_of_rays_logs(cluster, tmp_path):
    issuer, fetches = tmp_path / "issuer.sh", tmp_path / "fetches"
    issuer.write_text(f"[ -e {fetches} ] && echo s3cret-second || echo s3cret-first; echo >> {fetches}")
    flags = ("--tools", "tattles", "--port", 8001, "--token")  # Its errors repeat the token.
    with cluster.serving(*flags, "s3cret-first") as url:
        started = cluster.head.start(
            *("storm", "--no-learn", "--http", url, "--actors", 2, "--rate", 40, "--duration-secs", 120),
            *("--token-command", f"sh {issuer}", "--header", "X-Api-Key: s3cret-header"),
            env={"RAY_ADDRESS": cluster.address},
        )
        wait_until(lambda: cluster.far.calls(url))
    with cluster.serving(*flags, "s3cret-second"):
        wait_until(lambda: all(node.calls(url) for node in cluster.nodes))
        coordinator_of(started).terminate()
        outcome = outcome_of(started)
    assert outcome.code == 130
    assert fetches.read_text() == "\n\n"
    assert outcome.report["total"]["errors_by_kind"]["http-401"] > 0
    assert "s3cret" not in outcome.stdout + outcome.stderr
    logs = [path for path in cluster.folder.glob("*/session_2*/logs/**/*") if path.is_file()]
    assert logs
    assert [path for path in logs if b"s3cret" in path.read_bytes()] == []


@pytest.mark.thorough
def test_ray_client_works_from_another_machine_although_its_first_start_fails(cluster):
    cluster.doom.touch()
    with cluster.serving() as url:
        outcome = cluster.far.run(
            "storm", "--address", f"ray://{HEAD}:10001", "--actors", 2, "--http", url, "--requests", 100
        )
    assert not cluster.doom.exists()
    assert (outcome.code, outcome.report["total"]["count"], outcome.report["run"]["nodes"]) == (0, 100, 2)


@pytest.mark.thorough
def test_a_submitted_jobs_folders_do_not_shadow_ours(cluster, tmp_path):
    project, report = users_project(tmp_path / "project"), tmp_path / "report.json"
    with cluster.serving() as url:
        cluster.head.execute(
            *(RAY, "job", "submit", "--address", "http://127.0.0.1:8265", "--working-dir", project, "--"),
            *(COMMAND, "storm", "--http", url, "--actors", 2, "--requests", 100, "--json", report),
        )
    report = json.loads(report.read_text())
    assert (report["total"]["count"], report["run"]["nodes"]) == (100, 2)


@pytest.mark.thorough
def test_a_cluster_that_is_too_small_is_told_after_the_wait(cluster):
    with cluster.head.serving() as url:
        outcome = cluster.head.run(
            "storm", "--address", "auto", "--actors", 5, "--cluster-wait-secs", 1, "--http", url
        )
    assert (outcome.code, outcome.stdout) == (2, "")
    assert "of 5 actors started within 1 s" in outcome.stderr
    assert "the cluster has 4 in all" in outcome.stderr


@pytest.mark.parametrize(
    ("address", "env", "advice"),
    [
        (f"{HEAD}:6380", {}, "Cannot reach the Ray cluster"),
        (f"http://{HEAD}:8265", {}, "is for `ray job submit`"),
        (f"{HEAD}:6379", {"RAY_AUTH_TOKEN": "wrong"}, "RAY_AUTH_TOKEN to what the cluster uses"),
    ],
)
def test_a_cluster_that_cannot_be_joined_gets_advice(cluster, address, env, advice):
    with cluster.head.serving() as url:
        outcome = cluster.head.run("storm", "--address", address, "--http", url, env=env)
    assert (outcome.code, outcome.stdout) == (2, "")
    assert advice in outcome.stderr


@pytest.mark.thorough
def test_a_node_with_another_version_is_named(cluster):
    (cluster.far_path / "coordinator" / "pool").mkdir(parents=True)
    (cluster.far_path / "coordinator" / "pool" / "actor.py").touch()
    (cluster.far_path / "farm.py").write_text("__version__ = '0.0.1'")
    try:
        with cluster.head.serving() as url:
            outcome = outcome_of(storm(cluster, "--http", url, actors=3))
    finally:
        (cluster.far_path / "farm.py").unlink()
        shutil.rmtree(cluster.far_path / "coordinator")
    assert outcome.code == 2
    assert (
        f"This is gauntlet-farm {__version__}, and the node {FAR} has gauntlet-farm 0.0.1" in outcome.stderr
    )


@pytest.mark.thorough
def test_killed_and_frozen_actors_are_named_and_their_servers_end(cluster, tmp_path):
    started = storm(
        cluster,
        *("--rate", 40, "--duration-secs", 5, "--no-sandbox"),
        *("--stdio", "--env", f"NOTES={tmp_path}", "--", *STUBBORN),
        actors=3,
    )
    actors = wait_until(lambda: len(found := cluster.head.actors() + cluster.far.actors()) == 3 and found)
    wait_until(lambda: len(list(tmp_path.iterdir())) == 4)  # One for each actor, and the survey's.
    actors[0].kill()
    actors[-1].suspend()
    outcome = outcome_of(started)
    assert (outcome.code, outcome.report["run"]["complete"]) == (3, False)
    reasons = " ".join(actor["lost"] or "" for actor in outcome.report["actors"])
    assert ("died" in reasons, "frozen" in reasons, outcome.report["total"]["count"] > 0) == (True,) * 3
    wait_until(lambda: not left_behind(cluster))


@pytest.mark.thorough
def test_fuzz_finds_the_same_when_an_actor_is_killed(cluster):
    server = (
        sys.executable,
        SERVERS / "planted",
        "--tools",
        "list_users,average,search,save_note,join_channel",
    )
    fuzz = ("--checks", "arguments", "--fail-on", "low", "--stdio", "--", *server)
    alone = cluster.head.run("fuzz", "--actors", 1, *fuzz).report
    started = cluster.head.start("fuzz", "--address", cluster.address, "--actors", 2, *fuzz)
    [victim] = wait_until(cluster.far.actors)
    launched = set()
    # Its second server follows a crash, so it is in the midst of its work.
    wait_until(lambda: launched.update(cluster.far.processes("planted")) or len(launched) > 1)
    victim.kill()
    outcome = outcome_of(started)
    assert f"on {FAR}" in warnings_of(outcome)["actor-lost"]
    assert (outcome.code, outcome.report["run"]["nodes"]) == (1, 2)
    assert outcome.report["findings"] == alone["findings"] != []


@pytest.mark.thorough
def test_a_killed_coordinator_leaves_no_actor_or_server(cluster, tmp_path):
    started = storm(
        cluster,
        *("--rate", 40, "--duration-secs", 120, "--no-sandbox"),
        *("--stdio", "--env", f"NOTES={tmp_path}", "--", *STUBBORN),
        actors=2,
    )
    wait_until(lambda: len(list(tmp_path.iterdir())) == 3)
    coordinator_of(started).kill()
    outcome_of(started)
    wait_until(lambda: not left_behind(cluster), 15)


@pytest.mark.thorough
def test_a_node_that_is_cut_off_stops_its_load_and_the_run_ends_on_time(cluster):
    """The worst node to lose is the head, without which Ray's own calls hang."""
    head = cluster.head
    with cluster.serving() as url:
        started = cluster.far.start(
            "storm",
            "--no-learn",
            "--address",
            cluster.address,
            "--actors",
            2,
            "--http",
            url,
            "--stage",
            "10:40",
        )
        wait_until(lambda: head.calls(url) > 30)
        with cluster.cut():
            cut_at, served_before = time.monotonic(), head.calls(url)
            outcome = outcome_of(started, timeout=45)  # Ray itself takes a minute to notice.
            assert not head.actors()
        last_call = head.stats(url)["arrivals"][-1]
    counts = {node["node"]: node["count"] for node in outcome.report["nodes"]}
    assert outcome.code == 3
    assert f"on {HEAD}" in warnings_of(outcome)["actor-lost"]
    assert counts[FAR] == 200
    assert 0 < counts[HEAD] <= served_before
    assert outcome.report["total"]["count"] == sum(counts.values())
    assert last_call - cut_at < 7


@pytest.mark.thorough
def test_guided_fuzzing_merges_what_the_agents_on_both_nodes_saw(cluster):
    source = SERVERS / "cases" / "guarded.py"
    flags = ("--instrument", "--checks", "arguments", "--iterations", 800, "--timeout-ms", 20_000)
    where = ("--address", cluster.address, "--actors", 2, "--stdio", "--", sys.executable, source)
    report = cluster.head.run("fuzz", *flags, *where).report
    assert report["run"]["nodes"] == 2
    assert {each["tool"]: [each["location"]["line"]] for each in report["findings"]} == {
        tool: fault_lines(source, tool) for tool in ("unlock", "count")
    }
