"""The memory and child processes of a server on this machine."""

import contextlib

import psutil

from farm.client.target import origin
from workers.fuzz.transcript import Footprint

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def listener_of(url: str) -> int | None:
    """The process that serves a loopback URL, if we may know."""
    _, host, port = origin(url)
    with contextlib.suppress(psutil.Error):
        for socket in psutil.net_connections("tcp") if host in _LOOPBACK else ():
            if socket.status == psutil.CONN_LISTEN and socket.laddr and socket.laddr.port == port:
                return socket.pid
    return None


def is_running(pid: int) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def footprint_of(pid: int) -> Footprint | None:
    try:
        server = psutil.Process(pid)
        memory, children = server.memory_info().rss, server.children(recursive=True)
    except psutil.Error:
        return None
    for child in children:
        with contextlib.suppress(psutil.Error):
            memory += child.memory_info().rss
    return Footprint(memory, len(children))
