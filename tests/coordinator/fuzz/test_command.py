"""The fuzz and replay commands as a user runs them: reports, exit codes, signals and secrets."""

import http.server
import json
import os
import signal
import sys
import threading
from xml.etree import ElementTree

import psutil
import pytest

from farm.client import Http, Stdio
from tests.coordinator.fuzz.planted_runs import SUPERVISED, found, fuzz
from tests.servers.planted.truth import COMMAND
from tests.support import MOCK, TYPESCRIPT_V2, outcome_of, run, serving, start

ARGUMENTS = ("--checks", "arguments", "--actors", 1, "--allow-writes")
FAULTY = ("--allow-writes", "--stdio", "--", *COMMAND, "--tools", "echo,parity,save_note,set_volume")


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    (folder / "server.py").write_text('# parity is below\n\n@tool(name="parity")\ndef other(): ...\n')
    formats = [
        word for name in ("json", "junit", "sarif", "markdown", "html") for word in (f"--{name}", name)
    ]
    return folder, run("fuzz", *ARGUMENTS, "--iterations", 60, *formats, *FAULTY, cwd=folder)


def test_every_format_holds_huge_and_unprintable_inputs(reported):
    folder, outcome = reported
    findings = json.loads((folder / "json").read_text())["findings"]
    assert outcome.code == 1
    assert [(f["severity"], f["tool"]) for f in findings] == [
        ("high", "save_note"),
        ("medium", "parity"),
        ("low", "set_volume"),
    ]
    assert findings[0]["arguments"] == {"body": "\ud800"}
    assert f"replay json --finding {findings[0]['fingerprint']}" in outcome.stdout
    assert "UnicodeEncodeError" in outcome.stdout and len(outcome.stdout) < 5000
    assert ElementTree.parse(folder / "junit").getroot().attrib["failures"] == "1"
    assert all("save" in (folder / name).read_text() for name in ("markdown", "html"))


def test_sarif_points_at_the_line_that_defines_the_tool(reported):
    [log] = json.loads((reported[0] / "sarif").read_text())["runs"]
    places = [result["locations"][0]["physicalLocation"] for result in log["results"]]
    assert [(place["artifactLocation"]["uri"], place["region"]["startLine"]) for place in places] == [
        ("README.md", 1),
        ("server.py", 3),
        ("README.md", 1),
    ]
    assert len({result["partialFingerprints"]["gauntletFarmFinding/v1"] for result in log["results"]}) == 3
    assert all(log["tool"]["driver"]["rules"][r["ruleIndex"]]["id"] == r["ruleId"] for r in log["results"])


def test_a_baseline_keeps_findings_listed_and_lets_them_pass(reported):
    outcome = run(
        "fuzz",
        *ARGUMENTS,
        "--iterations",
        60,
        "--seed",
        5,
        "--baseline",
        reported[0] / "json",
        "--json",
        "-",
        *FAULTY,
    )
    assert (outcome.code, [finding["known"] for finding in outcome.report["findings"]]) == (0, [True] * 3)


def test_replay_fails_while_a_finding_shows(reported):
    outcome = run("replay", reported[0] / "json", "--json", "-", *FAULTY)
    assert (outcome.code, len(outcome.report["findings"])) == (1, 3)


def test_replay_passes_once_it_is_mended_and_spares_destructive_tools(reported, tmp_path):
    report = json.loads((reported[0] / "json").read_text())
    codes = {}
    for tool in ("echo", "purge_tickets"):
        params = {"name": tool, "arguments": {"text": "a"}}
        steps = [{"action": "request", "method": "tools/call", "params": params}]
        (tmp_path / tool).write_text(
            json.dumps(report | {"findings": [report["findings"][0] | {"tool": None, "steps": steps}]})
        )
        outcome = run(
            "replay",
            tmp_path / tool,
            "--no-sandbox",
            "--allow-writes",
            "--stdio",
            "--",
            *COMMAND,
            "--tools",
            "correct",
        )
        codes[tool] = outcome.code, "it calls purge_tickets" in " ".join(outcome.stdout.split())
    assert codes == {"echo": (0, False), "purge_tickets": (2, True)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        ('{"format": 1, "ki', "cut short"),
        ('{"format": 1, "kind": "storm"}', "storm report"),
    ],
)
def test_a_bad_baseline_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "old").write_text(content)
    outcome = run("fuzz", "--baseline", tmp_path / "old", "--stdio", "--", *MOCK)
    assert outcome.code == 2 and message in outcome.stderr


def test_a_run_in_which_no_call_was_accepted_does_not_pass():
    outcome = run("fuzz", *ARGUMENTS, "--iterations", 9, "--stdio", "--", *COMMAND, "--tools", "close_ticket")
    assert outcome.code == 2 and "Never accepted a call, and so barely tested: close_ticket" in outcome.stdout


def test_a_server_that_stays_down_is_recorded_once():
    with serving(*MOCK, "--http", 0) as url:
        outcome = run("fuzz", *ARGUMENTS, "--http", url, "--restart-wait-secs", 0.3, "--json", "-")
    [finding] = outcome.report["findings"]
    assert (outcome.code, finding["tool"], finding["confirmed"]) == (1, "fragile", False)
    assert not outcome.report["run"]["complete"]


def test_a_secret_that_the_server_prints_reaches_no_report():
    dying = "import os, farm.mock.server as m; end = m.exit_process; "
    dying += "m.exit_process = lambda why: end(f'{why} ' + os.environ['API_TOKEN']); m.run_stdio()"
    words = ("--tool", "fragile", "--iterations", 8, "--env", "API_TOKEN=hunter2hunter2", "--json", "-")
    outcome = run("fuzz", *ARGUMENTS, *words, "--stdio", "--", sys.executable, "-c", dying)
    assert "[redacted]" in outcome.report["findings"][0]["detail"]
    assert "hunter2" not in outcome.stdout + outcome.stderr


def test_sigterm_writes_what_was_found():
    process = start(
        "fuzz",
        *ARGUMENTS,
        "--duration-secs",
        100,
        "--json",
        "-",
        "--stdio",
        "--",
        *COMMAND,
        "--tools",
        "average",
    )
    next(line for line in process.stderr if "1 found" in line)
    process.send_signal(signal.SIGTERM)
    outcome = outcome_of(process)
    assert (outcome.code, len(outcome.report["findings"]), outcome.report["run"]["complete"]) == (
        130,
        1,
        False,
    )


@pytest.mark.parametrize("status", [401, 502])
async def test_calls_that_are_turned_away_are_no_finding_and_no_pass(status):
    class Gate(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            tools = [{"name": "echo", "inputSchema": {"type": "object"}}]
            result = {"resultType": "complete", "supportedVersions": ["2026-07-28"], "tools": tools}
            refused = request["method"] == "tools/call"
            self.send_response(status if refused else 200)
            self.end_headers()
            self.wfile.write(
                b""
                if refused
                else json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode()
            )

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Gate) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        report = await fuzz(
            Http(f"http://127.0.0.1:{server.server_port}"), checks=["arguments"], iterations=5
        )
        server.shutdown()
    assert (report.findings, report.exit_code) == ([], 2)
    assert f"HTTP {status}" in report.warnings[0].message


async def test_a_typescript_sdk_server_with_bugs_behind_validation():
    tools = {"highest": "internal-error", "make_link": "internal-error", "success_rate": "output-schema"}
    report = await fuzz(
        Stdio([*TYPESCRIPT_V2, "--faulty"]), checks=["arguments"], tools=[*tools, "lookup"], iterations=40
    )
    assert found(report) == sorted(tools.items())


@pytest.mark.ray
@pytest.mark.thorough
def test_two_actors_find_the_same_on_a_shared_server_although_one_is_lost():
    def findings(outcome):
        return [(f["fingerprint"], f["arguments"], f["occurrences"]) for f in outcome.report["findings"]]

    with serving(*SUPERVISED, "--tools", "fetch_page,print_label,paginate,search") as url:
        words = (
            "fuzz",
            "--checks",
            "arguments",
            "--iterations",
            130,
            "--timeout-ms",
            1500,
            "--json",
            "-",
            "--http",
            url,
        )
        alone = run(*words, "--actors", 1)
        process = start(*words, "--actors", 3)
        next(line for line in process.stderr if line.startswith("Fuzzing"))
        actors = [
            p
            for p in psutil.Process(process.pid).children(recursive=True)
            if p.name().startswith("ray::Gaun")
        ]
        os.kill(actors[0].pid, signal.SIGKILL)
        together = outcome_of(process)
    assert len(findings(alone)) == 5 and findings(together) == findings(alone)
    assert together.report["tools"] == alone.report["tools"]
    assert "actor-lost" in [warning["code"] for warning in together.report["warnings"]]
