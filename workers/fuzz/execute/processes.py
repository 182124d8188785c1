"""The processes of a server on this machine: whether they still run, and what they hold."""

import contextlib
import os
import re
from dataclasses import dataclass
from typing import Any

import psutil

from farm.client.target import LOOPBACK, origin
from workers.fuzz.execute.growth import Footprint

_SEARCH_SPACING = 4
# Their size says nothing: they only relay to the server, or fill a large heap before they first collect.
_UNMEASURABLE = re.compile(
    r"docker.*|podman|rootless.*|slirp4netns|pasta.*|ssh|kubectl|socat|nginx|java|dotnet"
)


@dataclass(frozen=True, slots=True)
class LocalServer:
    """The processes behind a loopback URL. A supervisor can replace them before any request has failed."""

    listener: int
    children: tuple[int, ...]

    @property
    def has_ended(self) -> bool:
        """Asked after every case, so it is one system call. A zombie has not been replaced, and fails requests."""
        return not psutil.pid_exists(self.listener)

    @property
    def has_lost_a_process(self) -> bool:
        return not all(map(_is_running, (self.listener, *self.children)))


def local_server(url: str) -> LocalServer | None:
    with contextlib.suppress(psutil.Error):
        if pid := listener_of(url):
            children = (child.pid for child in psutil.Process(pid).children(recursive=True))
            return LocalServer(pid, tuple(filter(_is_running, children)))
    return None


def listener_of(url: str) -> int | None:
    """The one process that serves a loopback URL, if we may know. Its workers may come and go."""
    _, host, port = origin(url)
    with contextlib.suppress(psutil.Error):
        sockets = psutil.net_connections("tcp") if host in LOOPBACK else []
        holders = {socket.pid for socket in sockets if _listens(socket, port)}
        owners = {_first_holder(pid, port) if pid else None for pid in holders}
        return owners.pop() if len(owners) == 1 else None
    return None


def _first_holder(pid: int, port: int) -> int:
    """Children inherit a listening socket, and psutil names any one process that has it."""
    with contextlib.suppress(psutil.AccessDenied):
        for parent in psutil.Process(pid).parents():
            if not any(_listens(socket, port) for socket in parent.net_connections("tcp")):
                break
            pid = parent.pid
    return pid


def _listens(socket: Any, port: int) -> bool:
    return bool(socket.status == psutil.CONN_LISTEN and socket.laddr.port == port)


def _is_running(pid: int) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class ProcessTree:
    """A server and its children. Raises psutil.Error."""

    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        self._children = self._root.children(recursive=True)
        self._next_search = 1
        # Among launchers and helpers, the server proper holds the most memory.
        largest = max([self._root, *self._children], key=_memory_of)
        program = largest.name()
        with contextlib.suppress(psutil.AccessDenied):
            program = os.path.basename(largest.exe())
        self.is_measurable = not _UNMEASURABLE.fullmatch(program)
        self.collects_lazily = not program.lower().startswith("python")
        """Only of Python do we know that it frees memory at once."""

    def footprint(self, repeats: int) -> Footprint:
        # A search for children reads every process of the machine, so it is rare while they stay the same.
        if repeats >= self._next_search:
            before, self._children = self._children, self._root.children(recursive=True)
            self._next_search = repeats * (_SEARCH_SPACING if before == self._children else 1)
        memory = self._root.memory_info().rss + sum(map(_memory_of, self._children))
        return Footprint(repeats, memory, len(self._children))


def _memory_of(process: psutil.Process) -> int:
    with contextlib.suppress(psutil.Error):
        return process.memory_info().rss
    return 0
