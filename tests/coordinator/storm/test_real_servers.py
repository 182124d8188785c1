"""Storms on the mock, on the official SDKs and on the reference server."""

import shutil
import subprocess

import pytest

from tests.support import MOCK, PYTHON_SDK, TYPESCRIPT_V1, TYPESCRIPT_V2, is_running, official, run, serving

SERVERS = {"mock": MOCK, "python": PYTHON_SDK, "typescript-1": TYPESCRIPT_V1, "typescript-2": TYPESCRIPT_V2}
# Its other tools fetch URLs, wait for seconds or print the environment.
HARMLESS = [
    w for name in ("echo", "get-sum", "get-tiny-image", "get-structured-content") for w in ("--tool", name)
]


def assert_clean(outcome, transport, calls=120):
    report = outcome.report
    failing = [row["tool"] for row in report["tools"] if row["errors"]]
    assert (outcome.code, report["total"]["count"], report["server"]["transport"]) == (0, calls, transport)
    assert failing in ([], ["lookup"]), report["errors"]  # It knows only a few keys.
    assert all(0 < row["p50_ms"] <= row["max_ms"] for row in report["tools"] if row["tool"] not in failing)


@pytest.mark.parametrize("name", SERVERS)
def test_over_stdio(name):
    outcome = run("storm", "--requests", 120, "--json", "-", "--stdio", "--", *SERVERS[name])
    assert_clean(outcome, "stdio")
    assert outcome.report["sandbox"]["contained"] and not outcome.report["skipped_tools"]


@pytest.mark.parametrize(("name", "flag"), [*((name, "--http") for name in SERVERS), ("python", "--sse")])
def test_over_http(name, flag):
    with serving(*SERVERS[name], flag, 0) as url:
        assert_clean(run("storm", "--requests", 120, "--json", "-", "--http", url), flag.removeprefix("--"))


def test_one_actor_launches_its_server_once(tmp_path):
    command = ["sh", "-c", 'echo $$ >> "$0"; exec "$@"', tmp_path / "launches", *MOCK]
    report = run("storm", "--no-sandbox", "--requests", 8, "--json", "-", "--stdio", "--", *command).report
    [pid] = (tmp_path / "launches").read_text().split()
    assert (report["total"]["count"], report["handshake"]["count"], is_running(int(pid))) == (8, 1, False)


def test_a_launched_servers_growth_is_recorded():
    leaky = "import threading, time, farm.mock; heap = []\n"
    leaky += "def grow():\n while len(heap) < 200: heap.append(b'x' * 2**20); time.sleep(0.05)\n"
    leaky += "threading.Thread(target=grow, daemon=True).start(); farm.mock.run_stdio()"
    command = ["sh", "-c", '"$0" -c "$1"; true', MOCK[0], leaky]
    points = run("storm", "--duration-secs", 3, "--json", "-", "--stdio", "--", *command).report["timeline"]
    assert points[2]["server_rss_mb"] - points[0]["server_rss_mb"] > 10
    assert points[1]["server_processes"] == 2 and points[1]["server_cpu_pct"] > 0


# The reference server listens on every address, so it and the storm share a network of their own.
ISOLATED = """
ip link set lo up
PORT=3001 "$1" "$2" "$3" >/dev/null 2>&1 &
trap "kill $!" EXIT
until (: </dev/tcp/127.0.0.1/3001) 2>/dev/null; do sleep 0.1; done
"${@:4}"
"""


@pytest.fixture
def no_network():
    if not shutil.which("ip") or subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("network namespaces cannot be made here")
    return "unshare", "-rn"


def test_everything_over_stdio(tmp_path, no_network):
    flags = ("--requests", 120, "--json", "-", *HARMLESS, "--stdio", "--", *official("everything"))
    assert_clean(run("storm", *flags, prefix=no_network, cwd=tmp_path), "stdio")


@pytest.mark.parametrize(
    ("mode", "path", "transport"), [("streamableHttp", "mcp", "http"), ("sse", "sse", "sse")]
)
def test_everything_over_http(tmp_path, no_network, mode, path, transport):
    prefix = (*no_network, "bash", "-c", ISOLATED, "isolated", *official("everything"), mode)
    flags = ("--requests", 120, "--json", "-", *HARMLESS, "--http", f"http://127.0.0.1:3001/{path}")
    assert_clean(run("storm", *flags, prefix=prefix, cwd=tmp_path), transport)
