"""A host's addresses, which new connections take in turn, and connecting to one."""

import asyncio
import contextlib
import errno
import functools
import ipaddress
import itertools
import math
import os
import socket
import struct
import sys
import time
from collections.abc import Collection

_FRESH_SECS = 10.0
_REFUSED_SECS, _SILENT_SECS = 10.0, 300.0
_IP_LOCAL_PORT_RANGE, _ANY_PORT = 51, struct.pack("I", 0xFFFF << 16)


class Addresses:
    """Shared by all the clients of a process, so that many sessions cost one look-up and spread evenly."""

    def __init__(self, host: str, port: int) -> None:
        self.turns = itertools.count(os.getpid())
        """Where each client starts. Actors must not all start with the same address."""
        self._host, self._port = host, port
        self._known: list[str] = []
        self._avoided_until: dict[str, float] = {}
        self._fresh_until = 0.0
        self._look_up: asyncio.Future[list[str]] | None = None
        with contextlib.suppress(ValueError):
            self._known, self._fresh_until = [str(ipaddress.ip_address(host))], math.inf

    async def in_order(self, turn: int, preferred: Collection[str] = ()) -> list[str]:
        """All of them, in the order to try. Those that failed lately come last. Raises OSError."""
        if (now := time.monotonic()) >= self._fresh_until:
            await self._refresh()
        working = [address for address in self._known if self._avoided_until.get(address, 0) <= now]
        best = list(preferred) or working
        first = turn % (len(best) or 1)
        return list(dict.fromkeys([*best[first:], *best[:first], *working, *self._known]))

    def avoid(self, address: str, *, silent: bool) -> None:
        """One that is silent costs a call seconds each time that it is tried, so it is left for longer."""
        self._avoided_until[address] = time.monotonic() + (_SILENT_SECS if silent else _REFUSED_SECS)

    async def _refresh(self) -> None:
        loop = asyncio.get_running_loop()
        if self._look_up is None or self._look_up.done() or self._look_up.get_loop() is not loop:
            self._look_up = loop.create_task(self._resolve())
            self._look_up.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._known = await asyncio.shield(self._look_up)
        self._fresh_until = time.monotonic() + _FRESH_SECS

    async def _resolve(self) -> list[str]:
        found = await asyncio.get_running_loop().getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM)
        return sorted({str(entry[4][0]) for entry in found})


addresses_of = functools.lru_cache(maxsize=64)(Addresses)


async def connect_socket(address: str, port: int) -> socket.socket:
    """Raises OSError."""
    opened = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        opened.setblocking(False)
        # Linux tries all its even ports before any odd one, so past 14,000 connections each takes milliseconds.
        # From 6.8 it tries both alike for a socket that names a range.
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                opened.setsockopt(socket.IPPROTO_IP, _IP_LOCAL_PORT_RANGE, _ANY_PORT)
        # Not `sock_connect`, in which uvloop has a thread look the address up again.
        if (code := opened.connect_ex((address, port))) == errno.EINPROGRESS:
            code = await _outcome_of(opened)
        if code:
            raise OSError(code, os.strerror(code))
    except BaseException:
        opened.close()
        raise
    return opened


async def _outcome_of(connecting: socket.socket) -> int:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    loop.add_writer(connecting.fileno(), ended.set)
    try:
        await ended.wait()
    finally:
        loop.remove_writer(connecting.fileno())
    return connecting.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
