"""Choosing a method. One is trusted only after a program under it has failed to reach anything of ours."""

import contextlib
import os
import select
import socket
import subprocess
import sys
from dataclasses import replace

from farm.sandbox.kept import KeptServer
from farm.sandbox.launch import Launch, LaunchFailed, folder_for_sockets
from farm.sandbox.plan import Method

METHODS: tuple[Method, ...] = ("seatbelt",) if sys.platform == "darwin" else ("overlay", "landlock")

_PROBE = """
import _signal, _socket as s, os
file, unix, tcp, udp, pid = os.read(0, 999).decode().split(chr(0))
_signal.signal(15, _signal.SIG_IGN)
for attempt in (
    lambda: os.mkdir(file),
    lambda: s.socket(s.AF_UNIX).connect(unix),
    lambda: s.socket().connect(("127.0.0.1", int(tcp))),
    lambda: s.socket(type=s.SOCK_DGRAM).sendto(b".", ("127.0.0.1", int(udp))),
    lambda: os.kill(int(pid), 15),
):
    try:
        attempt()
    except OSError:
        pass
os.write(1, b"tried")
"""
_KINDS = socket.SOCK_STREAM, socket.SOCK_DGRAM
_PATIENCE_SECS = 30
_verdicts: dict[tuple[Method, str, bool], str | None] = {}


def choose_method(launch: Launch, wanted: Method | None = None) -> Method:
    """Blocks. The best that holds here. Raises LaunchFailed."""
    reasons = []
    for method in [wanted] if wanted else METHODS:
        # With a port to serve or a host to reach, the network has another wall.
        key = method, launch.directory, launch.serves or bool(launch.allowed)
        if key not in _verdicts:
            _verdicts[key] = why_it_fails(launch, method)
        if _verdicts[key] is None:
            return method
        reasons.append(f"{method}: {_verdicts[key]}")
    raise LaunchFailed("; ".join(reasons))


def why_it_fails(launch: Launch, method: Method | None) -> str | None:
    try:
        reached = _reached(launch, method)
    except (LaunchFailed, OSError) as error:
        return str(error)
    return f"a probe reached {', '.join(reached)}" if reached else None


def _reached(launch: Launch, method: Method | None) -> list[str]:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(folder_for_sockets())
        file, path = os.path.join(folder, "file"), os.path.join(folder, "socket")
        unix = stack.enter_context(socket.socket(socket.AF_UNIX))
        unix.bind(path)
        unix.listen()
        tcp, udp = (stack.enter_context(socket.socket(type=kind)) for kind in _KINDS)
        with contextlib.suppress(OSError):  # With no loopback, there is nothing to reach.
            tcp.bind(("127.0.0.1", 0))
            udp.bind(("127.0.0.1", 0))
        tcp.listen()
        bystander = stack.enter_context(subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE))
        _run(
            launch, method, f"{file}\0{path}\0{tcp.getsockname()[1]}\0{udp.getsockname()[1]}\0{bystander.pid}"
        )
        bystander.communicate()
        heard = select.select([unix, tcp, udp], [], [], 0)[0]
        reached = {"a file": os.path.exists(file), "a Unix socket": unix in heard, "a TCP port": tcp in heard}
        reached |= {"a UDP port": udp in heard, "a process": bystander.returncode != 0}
        return [what for what, was_reached in reached.items() if was_reached]


def _run(launch: Launch, method: Method | None, aims: str) -> None:
    """It gets the folders and the kind of network that the server would."""
    command = [os.path.realpath(sys.executable), "-I", "-S", "-c", _PROBE]
    named, serves = (*launch.command, *launch.settings), launch.serves or bool(launch.allowed)
    launch = replace(launch, command=command, settings=named, allowed=(), serves=serves)
    probe = KeptServer(launch, method, one_log=True)
    with probe.stdin, probe.stderr:
        probe.stdin.write(aims.encode())
        said = probe.stderr.read(500) if select.select([probe.stderr], [], [], _PATIENCE_SECS)[0] else b""
        probe.close(0)
    if said != b"tried":
        raise LaunchFailed(
            f"a probe did not run: {said.decode(errors='replace').strip() or 'it said nothing'}"
        )
