"""Watching a storm while it runs: in a real Prometheus, in a collector, and in a terminal."""

import contextlib
import fcntl
import json
import os
import pty
import re
import shutil
import signal
import socket
import struct
import subprocess
import termios
import threading
import urllib.parse
import urllib.request
from collections import Counter
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)

from coordinator.live.prometheus import _TotalsCollector
from coordinator.live.totals import Totals
from coordinator.run.events import DeltaMerged
from tests.support import COMMAND, ROOT, case, outcome_of, run, start, wait_until
from workers.storm.delta import Delta, Tally

SERVER = ("--stdio", "--", *case("healthy"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def warnings(report):
    return {warning["code"]: warning["message"] for warning in report["warnings"]}


@contextlib.contextmanager
def prometheus(folder, target_port):
    """Yields a function that queries it."""
    address = f"127.0.0.1:{free_port()}"
    job = {"job_name": "storm", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
    (folder / "config").write_text(json.dumps({"global": {"scrape_interval": "2s"}, "scrape_configs": [job]}))
    flags = [
        f"--config.file={folder}/config",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    ]

    def query(expression, **more):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression, **more})}"
        with contextlib.suppress(OSError), urllib.request.urlopen(url) as response:
            return {
                tuple(r["metric"].values()): float(r["value"][1])
                for r in json.load(response)["data"]["result"]
            }

    with subprocess.Popen(["prometheus", *flags], stderr=subprocess.DEVNULL) as process:
        try:
            yield query
        finally:
            process.kill()


@contextlib.contextmanager
def collector(answer=b""):
    """Yields its URL, and the paths and messages that it has got."""
    got = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            got.append((self.path, ExportMetricsServiceRequest.FromString(body)))
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(answer)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", got
        finally:
            server.shutdown()


@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("prometheus"), reason="It needs the program prometheus")
def test_prometheus_ends_with_the_reports_counts_and_answers_the_dashboard(known, tmp_path):
    port, url = free_port(), known("flaky,steady")
    with prometheus(tmp_path, port) as query:
        wait_until(lambda: query("up"))
        flags = ("--rate", 40, "--duration-secs", 8, "--warmup-secs", 1, "--prometheus", port, "--json", "-")
        report = run("storm", "--http", url, *flags).report

        def final(name, by):
            return query(f'sum by ({by}) (max_over_time(gauntlet_farm_{name}{{phase="measured"}}[5m]))')

        wait_until(
            lambda: final("calls_total", "tool") == {(row["tool"],): row["count"] for row in report["tools"]},
            10,
        )
        assert final("errors_total", "kind, tool") == {("tool-error", "flaky"): report["total"]["errors"]}
        assert (
            final("latency_seconds_bucket", "le")["+Inf",]
            == report["total"]["count"] - report["total"]["errors"]
        )
        answers = {}
        midway = datetime.fromisoformat(report["run"]["started_at"]).timestamp() + 7.5
        for panel in json.loads((ROOT / "deploy" / "grafana.json").read_text())["panels"]:
            for target in panel["targets"]:
                answers[panel["title"]] = query(target["expr"].replace("$tool", ".*"), time=midway)
    assert None not in answers.values() and answers["p95 by tool"]["steady",] >= 0.049
    assert sum(answers["Calls by tool"].values()) == pytest.approx(40, rel=0.5)
    empty = {title for title, answer in answers.items() if not answer}
    assert empty <= {"Dropped calls", "Server CPU", "Server memory"}


def test_metrics_are_served_on_loopback_while_the_storm_runs():
    storm = start("storm", "--rate", 20, "--duration-secs", 100, "--prometheus", 0, *SERVER)
    url = re.search(r"http://127\.0\.0\.1:\d+/metrics", storm.stderr.readline())[0]
    try:
        wait_until(
            lambda: re.search(
                rb'gauntlet_farm_calls_total{phase="measured",tool="search"} [1-9]',
                urllib.request.urlopen(url).read(),
            )
        )
        wait_until(lambda: b"\ngauntlet_farm_server_memory_bytes " in urllib.request.urlopen(url).read())
    finally:
        storm.send_signal(signal.SIGINT)
    assert outcome_of(storm).code == 130


def test_an_error_series_starts_at_zero_so_that_its_first_burst_has_a_rate():
    endpoint = _TotalsCollector(totals := Totals())
    totals(DeltaMerged(["a"], Delta(1, {0: Tally(errors=Counter({"tool-error": 40}))}), "measured"))
    for errors in (0, 40):
        assert not endpoint.shown_all_at
        shown = {sample.name: sample.value for metric in endpoint.collect() for sample in metric.samples}
        assert (shown["gauntlet_farm_calls_total"], shown["gauntlet_farm_errors_total"]) == (40, errors)
    assert endpoint.shown_all_at


def test_otlp_heeds_its_variables_and_tells_of_rejected_points(monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "nightly")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "Delta")
    answer = ExportMetricsServiceResponse(
        partial_success={"rejected_data_points": 2, "error_message": "too old"}
    )
    with collector(answer.SerializeToString()) as (url, got):
        report = run("storm", "--rate", 20, "--requests", 70, "--otlp", url, "--json", "-", *SERVER).report
    pushes = [message.resource_metrics[0] for _, message in got]
    assert {each.key: each.value.string_value for each in pushes[0].resource.attributes}[
        "service.name"
    ] == "nightly"
    sums = [
        m.sum for push in pushes for m in push.scope_metrics[0].metrics if m.name == "gauntlet_farm.calls"
    ]
    assert len(sums) > 1 and {each.aggregation_temporality for each in sums} == {1}
    assert sum(point.as_double for each in sums for point in each.data_points) == 70
    assert "rejected 2 points: too old" in warnings(report)["metrics-not-sent"]


def test_a_port_that_is_taken_is_refused_before_any_load():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = run("storm", "--prometheus", taken.getsockname()[1], *SERVER)
    assert outcome.code == 2 and "already in use" in outcome.stderr


def test_a_collector_ends_with_the_reports_counts(known):
    with collector() as (url, got):
        report = run("storm", "--http", known("flaky"), "--requests", 40, "--otlp", url, "--json", "-").report
    path, message = got[-1]
    metrics = {metric.name: metric for metric in message.resource_metrics[0].scope_metrics[0].metrics}
    (errors,) = metrics["gauntlet_farm.errors"].sum.data_points
    labels = {each.key: each.value.string_value for each in errors.attributes}
    assert (path, labels) == ("/v1/metrics", {"tool": "flaky", "kind": "tool-error", "phase": "measured"})
    assert (metrics["gauntlet_farm.calls"].sum.data_points[0].as_double, errors.as_double) == (40, 10)
    first = {metric.name: metric for metric in got[0][1].resource_metrics[0].scope_metrics[0].metrics}
    assert first["gauntlet_farm.calls"].sum.data_points[0].as_double == 0
    (latency,) = metrics["gauntlet_farm.latency"].histogram.data_points
    assert latency.count == sum(latency.bucket_counts) == 30
    assert 1000 * latency.sum / 30 == pytest.approx(report["total"]["mean_ms"])


@pytest.mark.parametrize(
    "listens", [False, pytest.param(True, marks=pytest.mark.thorough)], ids=["down", "silent"]
)
def test_a_collector_that_fails_costs_only_a_warning(listens):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        url = f"http://127.0.0.1:{port.getsockname()[1]}/?api_key=s3cr3t-key"
        outcome = run("storm", "--requests", 20, "--otlp", url, "--max-error-rate", 0, "--json", "-", *SERVER)
    assert outcome.code == 0 and "failed" in warnings(outcome.report)["metrics-not-sent"]
    assert "s3cr3t" not in outcome.stdout + outcome.stderr


def test_a_terminal_shows_a_table_that_fits_and_is_erased(known):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 70, 0, 0))
    command = [
        COMMAND,
        "storm",
        "--http",
        known("steady,refuses"),
        "--rate",
        "40",
        "--duration-secs",
        "100",
        "--no-learn",
    ]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as storm:
        os.close(theirs)
        shown = b""
        while not re.search(rb"refuses .*tool-error", shown):
            shown += os.read(ours, 65536)
        storm.send_signal(signal.SIGINT)
        with contextlib.suppress(OSError):  # How a terminal tells that its last writer has gone.
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    *_, table, left = shown.decode().split("\r\x1b[3A\x1b[J")
    lines = table.rpartition("\x1b[K")[2].split("\r\n")
    assert [line.split()[0] for line in lines] == ["Storming:", "tool", "steady", "refuses"]
    assert max(map(len, lines)) < 70 and "100%" in lines[3] and "refuses" not in left
