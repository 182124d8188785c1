"""What a sandboxed program can reach. Every listener is the test's own, and every name is a reserved one."""

import contextlib
import random
import select
import socket
import struct
import subprocess
import tempfile

import pytest

from farm.client import FarmError, Stdio
from farm.client.process import launch_of
from farm.sandbox import probe
from farm.sandbox.keeper.dns import Resolver
from farm.sandbox.launch import LaunchFailed, read_address
from farm.sandbox.plan import Address
from tests.farm.sandbox.launching import in_python, ran

ATTEMPT = """
def attempt(deed):
    try:
        deed()
        print("done")
    except OSError as error:
        print(errno.errorcode.get(error.errno, "lookup"))
"""


@pytest.fixture
def ours():
    """A listener of each kind."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        unix, abstract = (stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(2))
        for listener, name in ((unix, f"{folder}/a socket"), (abstract, f"\0{folder}")):
            listener.bind(name)
            listener.listen()
        yield tcp, udp, unix, abstract


def reaching(tcp, udp, unix, abstract):
    return f"""{ATTEMPT}
attempt(lambda: socket.create_connection(("localhost", {tcp.getsockname()[1]})))
attempt(lambda: socket.socket(type=socket.SOCK_DGRAM).sendmsg([b"."], [], 0, {udp.getsockname()}))
attempt(lambda: socket.socket(socket.AF_UNIX).connect({unix.getsockname()!r}))
attempt(lambda: socket.socket(socket.AF_UNIX).connect({abstract.getsockname()!r}))
"""


def names(tcp, udp, unix, abstract):
    ports = [f"127.0.0.1:{each.getsockname()[1]}" for each in (tcp, udp)]
    return [*ports, unix.getsockname(), f"@{abstract.getsockname()[1:].decode()}"]


async def test_each_connection_is_blocked_and_named(sandbox_method, ours, tmp_path):
    output, log = await in_python(reaching(*ours), sandbox=sandbox_method, cwd=str(tmp_path))
    assert output.split() == ["ECONNREFUSED"] * 4 and select.select(ours, [], [], 0)[0] == []
    assert set(log.connections) == {(name, "blocked") for name in names(*ours)}


@pytest.mark.parametrize("which", range(4))
async def test_the_name_in_the_report_lets_that_one_through(sandbox_method, ours, which, tmp_path):
    name = names(*ours)[which]
    _, log = await in_python(reaching(*ours), sandbox=sandbox_method, cwd=str(tmp_path), allow_hosts=[name])
    assert select.select(ours, [], [], 0)[0] == [ours[which]]
    assert [host for host, outcome in log.connections if outcome == "real"] == [name]


async def test_a_host_is_named_by_its_lookup_or_its_address(sandbox_method, tmp_path):
    code = f"""{ATTEMPT}
for host in ("api.tracker.example", "canary.invalid", "192.0.2.1"):
    attempt(lambda: socket.create_connection((host, 443)))
"""
    output, log = await in_python(code, sandbox=sandbox_method, cwd=str(tmp_path))
    assert output.split() == ["lookup", "lookup", "ECONNREFUSED"]
    assert set(log.connections) == {("api.tracker.example", "blocked"), ("192.0.2.1:443", "blocked")}


async def test_it_reaches_its_own_listeners_and_children(sandbox_method, tmp_path):
    code = """
import multiprocessing, pty, subprocess, tempfile
tcp = socket.create_server(("127.0.0.1", 0))
socket.create_connection(("localhost", tcp.getsockname()[1]))
os.chdir(tempfile.mkdtemp())
(unix := socket.socket(socket.AF_UNIX)).bind("own")
unix.listen()
socket.socket(socket.AF_UNIX).connect("own")
multiprocessing.Lock(), pty.openpty()
child = subprocess.Popen(["sleep", "60"], start_new_session=True)
os.killpg(child.pid, 15)
print(child.wait())
"""
    output, log = await in_python(code, sandbox=sandbox_method, cwd=str(tmp_path))
    assert (output, log.connections, log.paths["refused"]) == ("-15\n", {}, set())


async def test_a_port_that_it_failed_to_take_is_not_its_own(sandbox_method, ours, tmp_path):
    where = ours[0].getsockname()
    code = f"{ATTEMPT}\ns = socket.socket(); attempt(lambda: s.bind({where})); attempt(lambda: s.connect({where}))"
    output, _ = await in_python(code, sandbox=sandbox_method, cwd=str(tmp_path), allow_hosts=["127.0.0.1:1"])
    assert output.split() == ["EADDRINUSE", "ECONNREFUSED"]


async def test_it_signals_no_other_process_or_group(sandbox_method, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as other:
        script = f"kill -9 {other.pid}; kill -9 -{other.pid}; true"
        await ran("sh", "-c", script, sandbox=sandbox_method, cwd=str(tmp_path))
    assert other.returncode == 0


def test_the_probe_sees_through_a_method_that_does_nothing(tmp_path):
    why = probe.why_it_fails(launch_of(Stdio(["true"], cwd=str(tmp_path))), None)
    assert why == "a probe reached a file, a Unix socket, a TCP port, a UDP port, a process"


def test_a_method_that_does_not_hold_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(probe, "METHODS", (None,))
    with pytest.raises(LaunchFailed, match="a probe reached a file"):
        probe.choose_method(launch_of(Stdio(["true"], cwd=str(tmp_path))))


def test_only_an_allowed_name_is_looked_up():
    found, blocked, allowed = [], [], Address("localhost", 5432)
    resolver = Resolver([allowed], lambda *each: found.append(each), blocked.append)
    with resolver.connection() as link:
        link.setblocking(True)
        replies = []
        for name in (b"\x09LocalHost", b"\x02db\x07example"):
            link.send(struct.pack("!3H6x", 7, 0x100, 1) + name + b"\0\0\1\0\1")
            replies.append(link.recv(512))
    assert replies[0].endswith(socket.inet_aton("127.0.0.1")) and ("127.0.0.1", allowed) in found
    assert (replies[1][3] & 15, blocked) == (3, ["db.example"])


def test_an_address_reads_back_as_it_is_shown():
    rng = random.Random(22)
    for _ in range(200):
        host = rng.choice(["db", "api.tracker.example", "192.0.2.1", "::1", "2001:db8::5", "a_b-c"])
        address = Address(host, rng.choice([None, rng.randrange(1, 65536)]))
        assert read_address(f" {address} ".upper()) == address


@pytest.mark.parametrize("text", ["", "postgres://me:hunter2@db/x", "*.example", "db:0", "db:65536", "a b"])
def test_a_bad_address_is_refused_and_not_quoted(text):
    with pytest.raises(FarmError, match="takes HOST, HOST:PORT") as refusal:
        read_address(text)
    assert "hunter2" not in str(refusal.value)
