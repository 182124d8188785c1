"""The server's processes: keeping their signals among them, and ending them all."""

import contextlib
import errno
import os
import signal
import sys
import time
from collections.abc import Callable

from farm.sandbox.keeper.seccomp import Handler, SystemCall
from farm.sandbox.plan import Event


def descendants() -> dict[int, int]:
    """Each with its process group. Orphans are among them, since they become the keeper's children."""
    children: dict[int, list[tuple[int, int]]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as status:
            _, parent, group, *_ = status.read().rpartition(b")")[2].split()
            children.setdefault(int(parent), []).append((int(pid), int(group)))
    found = children.pop(os.getpid(), [])
    for each, _group in found:
        found += children.pop(each, [])
    return dict(found)


def end_all(server: int, grace_secs: float) -> None:
    """Elsewhere than on Linux, only the server's process group can be found."""

    def send(number: int) -> None:
        found = descendants() if sys.platform == "linux" else {-server: server}
        # Those of our own group end by themselves, once they have reported how the server did.
        for pid in (pid for pid, group in found.items() if pid and group != os.getpgrp()):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    for number, secs in ((signal.SIGTERM, grace_secs), *[(signal.SIGKILL, 0.1)] * 50):
        send(number)
        deadline = time.monotonic() + secs
        while _has_children() and time.monotonic() < deadline:
            time.sleep(0.002)
        if not _has_children():
            return send(signal.SIGKILL) if sys.platform != "linux" else None


def _has_children() -> bool:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
        return True
    return False


class SignalWall:
    """For a server that sees other processes. Landlock does this itself only from Linux 6.12."""

    def __init__(self, tell: Callable[[Event, object], None]) -> None:
        self._tell = tell
        self.handlers: dict[str, Handler] = dict.fromkeys(("kill", "tkill", "rt_sigqueueinfo"), self._by_pid)
        self.handlers["pidfd_send_signal"] = self._by_descriptor

    def _by_pid(self, call: SystemCall) -> int | None:
        return self._judge(call.integer(0)) if call.integer(1) else None

    def _by_descriptor(self, call: SystemCall) -> int | None:
        pid = _field(f"/proc/{call.pid}/fdinfo/{call.integer(0)}", "Pid")
        return self._judge(pid) if pid > 0 else errno.ESRCH

    def _judge(self, pid: int) -> int | None:
        ours = descendants()
        if pid == 0 or (pid < -1 and -pid in ours.values()):
            return None
        if pid != -1:
            os.kill(pid, 0)  # It may fail anyway.
        if pid > 0 and _field(f"/proc/{pid}/status", "Tgid") in ours:
            return None
        self._tell("signal", pid)
        return errno.EPERM


def _field(path: str, name: str) -> int:
    with open(path, errors="replace") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))
