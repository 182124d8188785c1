"""A storm while the server, the machine or the user gets in its way."""

import json
import os
import resource
import signal
import sys
import time
from urllib.parse import urlsplit

import psutil
import pytest

from tests.coordinator.conftest import Known
from tests.support import MOCK, SERVERS, is_running, outcome_of, run, serving, start, wait_until

ENGINES = pytest.mark.parametrize("engine", ["fast", "httpx"])
KNOWN = [sys.executable, SERVERS / "known.py"]


def codes(report):
    return {warning["code"] for warning in report["warnings"]}


@ENGINES
@pytest.mark.parametrize(("tool", "kind"), [("resets", "connection-lost"), ("drips", "timeout")])
def test_broken_calls_are_counted_once_and_the_load_goes_on(known, engine, tool, kind):
    url = known(tool)
    outcome = run(
        "storm", "--http", url, "--json", "-", "--requests", 80, "--timeout-ms", 1000, "--http-engine", engine
    )
    assert outcome.report["total"]["errors_by_kind"] == {kind: 8}
    assert (outcome.code, outcome.report["total"]["count"], url.stats["calls"]) == (0, 80, {tool: 80})


@ENGINES
def test_expired_sessions_are_counted_and_replaced(known, engine):
    url = known("quick", "--legacy", "--session-calls", 50)
    total = run("storm", "--http", url, "--json", "-", "--requests", 200, "--http-engine", engine).report[
        "total"
    ]
    stats = url.stats
    assert total["errors_by_kind"] == {"session-expired": stats["outcomes"]["expired"]}
    assert 200 - total["errors"] == stats["calls"]["quick"] >= 150
    assert stats["sessions"] == 0 and stats["outcomes"]["handshakes"] <= 5


@ENGINES
def test_a_server_that_restarts_is_found_again_without_spinning(engine):
    with serving(*KNOWN, "--legacy") as url:
        storm = start("storm", "--http", url, "--json", "-", "--duration-secs", 60, "--http-engine", engine)
        wait_until(lambda: Known(url).stats["calls"].get("quick", 0) > 10)
    with serving(*KNOWN, "--legacy", "--port", urlsplit(url).port):
        wait_until(lambda: Known(url).stats["calls"].get("quick", 0) > 50)
        storm.send_signal(signal.SIGINT)
        report = outcome_of(storm).report
        assert Known(url).stats["sessions"] == 0
    kinds = report["total"]["errors_by_kind"]
    assert set(kinds) <= {"connect", "connection-lost", "session-expired"}
    assert 0 < kinds["connect"] < 100 + 40 * report["run"]["duration_s"]
    assert "server-gone" not in codes(report)


@pytest.mark.parametrize("load", [(), ("--rate", 200)])
def test_a_server_that_never_comes_back_leaves_an_incomplete_report(load):
    with serving(*KNOWN) as url:
        storm = start("storm", "--http", url, "--json", "-", "--duration-secs", 2.5, *load)
        wait_until(lambda: Known(url).stats["calls"].get("quick", 0) > 10)
    outcome = outcome_of(storm)
    total = outcome.report["total"]
    assert (outcome.code, outcome.report["run"]["complete"]) == (3, False) and "server-gone" in codes(
        outcome.report
    )
    assert total["count"] > total["errors"] >= total["errors_by_kind"]["connect"] > 0


@pytest.mark.parametrize("load", [(), ("--rate", 100)])
@pytest.mark.parametrize(("gate", "code"), [((), 3), (("--max-error-rate", 0), 1)])
def test_a_launched_server_that_dies_yields_a_report_with_its_last_words(load, gate, code):
    deadly = ("--args", r'fragile={"text": "\u0000"}')
    outcome = run(
        "storm", "--json", "-", "--duration-secs", 100, *deadly, *load, *gate, "--stdio", "--", *MOCK
    )
    report = outcome.report
    assert (outcome.code, report["run"]["complete"]) == (code, False)
    assert "server-exited" in report["total"]["errors_by_kind"] and report["run"]["duration_s"] < 50
    assert any("NUL" in w["message"] for w in report["warnings"] if w["code"] == "server-gone")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("load", [(), ("--rate", 100), ("--sessions", "call")])
def test_an_interrupt_reports_what_was_measured_and_deletes_sessions(known, tmp_path, number, load):
    url = known("steady", "--legacy")
    storm = start("storm", "--http", url, "--duration-secs", 100, "--json", tmp_path / "out.json", *load)
    wait_until(lambda: url.stats["calls"].get("steady", 0) > 10)
    storm.send_signal(number)
    assert outcome_of(storm).code == 130
    report, stats = json.loads((tmp_path / "out.json").read_text()), url.stats
    sent = report["total"]["sent"] + report["run"]["setup_calls"]
    assert (sent, stats["sessions"]) == (stats["calls"]["steady"], 0)
    assert not report["run"]["complete"] and [path.name for path in tmp_path.iterdir()] == ["out.json"]


def test_an_interrupt_ends_a_launched_server_that_is_still_starting():
    sleep = ["sleep", f"100.{os.getpid()}"]  # The sandbox's processes are not the storm's children.
    storm = start("storm", "--stdio", "--", "sh", "-c", f"trap '' TERM; {' '.join(sleep)}; true")
    children = wait_until(lambda: [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == sleep])
    storm.send_signal(signal.SIGINT)
    assert outcome_of(storm).code == 130
    wait_until(lambda: not is_running(children[0].pid), timeout=5)


def test_a_collapsing_server_is_left_alone(known):
    outcome = run(
        "storm",
        "--http",
        known("collapses"),
        "--json",
        "-",
        "--duration-secs",
        100,
        "--abort-on-error-rate",
        50,
    )
    report = outcome.report
    assert outcome.code == 1 and report["run"]["duration_s"] < 50 and "aborted" in codes(report)
    assert report["errors"][0]["sample"] == "HTTP 503 Service Unavailable"


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))


def test_too_few_descriptors_for_the_concurrency_is_our_limit(known):
    outcome = run(
        "storm", "--http", known("steady"), "--concurrency", 200, "--actors", 1, preexec_fn=few_descriptors
    )
    assert outcome.code == 2 and "Our own limit" in outcome.stderr and "ulimit -n" in outcome.stderr


@ENGINES
def test_running_out_of_descriptors_is_not_the_servers_error(known, engine):
    flags = (
        "--rate",
        150,
        "--duration-secs",
        4,
        "--max-error-rate",
        0,
        "--http-engine",
        engine,
        "--json",
        "-",
    )
    outcome = run("storm", "--http", known("freezes"), *flags, preexec_fn=few_descriptors)
    total = outcome.report["total"]
    assert (outcome.code, total["errors"], total["due"]) == (3, 0, 600)
    assert total["dropped_by_reason"]["generator-limit"] > 0 and "generator-limit" in codes(outcome.report)


def test_a_secret_that_the_server_echoes_reaches_no_report(known, tmp_path):
    secret = "s3cr3t-0123456789-abcdefghijklmnop"
    files = [
        word for kind in ("json", "junit", "html", "markdown") for word in (f"--{kind}", tmp_path / kind)
    ]
    flags = ("--bearer-env", "TOKEN", "--requests", 5, "--max-error-rate", 0, *files)
    outcome = run("storm", "--http", known("tattles", "--token", secret), *flags, env={"TOKEN": secret})
    written = [path.read_text() for path in tmp_path.iterdir()]
    assert outcome.code == 1 and len(written) == 4 and "[redacted]" in (tmp_path / "json").read_text()
    assert not any(secret[:8] in text for text in (*written, outcome.stdout, outcome.stderr))


@pytest.mark.parametrize("load", [(), ("--rate", 100)])
def test_calls_that_time_out_while_we_are_suspended_are_not_the_servers_errors(known, load):
    url = known("steady")
    flags = ("--requests", 100, "--timeout-ms", 800, "--max-error-rate", 0, *load)
    storm = start("storm", "--http", url, "--json", "-", *flags)
    wait_until(lambda: url.stats["calls"].get("steady", 0) > 8)
    storm.send_signal(signal.SIGSTOP)
    time.sleep(1)
    storm.send_signal(signal.SIGCONT)
    outcome = outcome_of(storm)
    total = outcome.report["total"]
    assert (outcome.code, total["errors"], total["due"]) == (3, 0, 100)
    assert total["sent"] == url.stats["calls"]["steady"] and "generator-saturated" in codes(outcome.report)


@pytest.mark.parametrize(("gate", "code"), [(5000, 0), (0, 1)])
def test_a_reader_that_has_left_costs_neither_the_report_nor_the_exit_code(known, tmp_path, gate, code):
    flags = ("--requests", 5, "--threshold-p95-ms", gate, "--json", tmp_path / "out.json")
    with start("storm", "--http", known("steady"), *flags) as storm:
        storm.stdout.close()
        storm.stderr.close()
        assert storm.wait(150) == code == json.loads((tmp_path / "out.json").read_text())["exit_code"]


def test_calls_that_met_an_expired_token_are_explained(known):
    flags = ("--requests", 5, "--token-command", "echo opaque-token")
    report = run("storm", "--http", known("expires"), "--json", "-", *flags).report
    assert report["total"]["errors_by_kind"] == {"http-401": 1} and "token-refused" in codes(report)
