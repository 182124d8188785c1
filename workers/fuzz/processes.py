"""The processes of a server on this machine: whether they still run, and what they hold."""

import contextlib
from dataclasses import dataclass

import psutil

from farm.client.target import origin
from workers.fuzz.transcript import Footprint

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True, slots=True)
class LocalServer:
    """The processes behind a loopback URL. A supervisor can replace them before any request has failed."""

    listener: int
    children: tuple[int, ...]

    def has_ended(self, *, dropped_a_request: bool) -> bool:
        """A child may be retired at any time, but not while it holds a request."""
        if dropped_a_request:
            return not all(map(_is_running, (self.listener, *self.children)))
        # Asked after every case, so it is one system call. A zombie has not been replaced, and fails requests.
        return not psutil.pid_exists(self.listener)


def local_server(url: str) -> LocalServer | None:
    with contextlib.suppress(psutil.Error):
        if pid := listener_of(url):
            children = (child.pid for child in psutil.Process(pid).children(recursive=True))
            return LocalServer(pid, tuple(filter(_is_running, children)))
    return None


def listener_of(url: str) -> int | None:
    """The process that serves a loopback URL, if we may know."""
    _, host, port = origin(url)
    with contextlib.suppress(psutil.Error):
        for socket in psutil.net_connections("tcp") if host in _LOOPBACK else ():
            if socket.status == psutil.CONN_LISTEN and socket.laddr and socket.laddr.port == port:
                return socket.pid
    return None


def _is_running(pid: int) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def footprint_of(pid: int, sessions: int) -> Footprint | None:
    try:
        server = psutil.Process(pid)
        memory, children = server.memory_info().rss, server.children(recursive=True)
    except psutil.Error:
        return None
    for child in children:
        with contextlib.suppress(psutil.Error):
            memory += child.memory_info().rss
    return Footprint(memory, len(children), sessions)
