"""Starts the agent, and answers the worker on a socket of its own. `instrument/messages.py` has the format."""

import _thread
import atexit
import contextlib
import json
import os
import re
import socket
import sys
from functools import cache
from typing import Any

from . import places
from .exceptions import Exceptions
from .outline import outline
from .sinks import Sinks
from .tracing import Monitor, SetTrace, Tracer

_SETTINGS = "GAUNTLET_FARM_AGENT"


def start() -> None:
    with contextlib.suppress(Exception):  # The worker says so if it hears nothing. The server must run on.
        Agent(json.loads(os.environ[_SETTINGS]))


class Agent:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._own = cache(self._own_place)
        self._exceptions = Exceptions(self._own)
        self._sinks = Sinks(self._own, settings["markers"])
        self._tracer: Tracer | None = None
        self._ran: set[places.SourceFile] = set()
        self._socket: socket.socket | None = None
        self._sending = _thread.allocate_lock()
        self._thread = 0
        if settings["units"]:
            self._listen_to_the_runtime()
        else:
            self._start_tracer()  # Idle, but in every thread that the server starts.
            self._connect()

    def _own_place(self, filename: str) -> places.SourceFile | None:
        place = places.place_of(filename)
        return place if place and place.unit in self._settings["units"] else None

    def _listen_to_the_runtime(self) -> None:
        """A launcher never runs the server's own code, and so is left alone."""
        hooks = self._sinks.hooks

        def on_audit(event: str, args: tuple[Any, ...]) -> None:
            try:
                if event == "exec" and (place := self._own(args[0].co_filename)):
                    self._before_own_module(place, args[0])
                elif self._tracer and _thread.get_ident() != self._thread:
                    if event in hooks:
                        hooks[event](args)
                    if event != "sys.settrace":
                        self._tracer.keep_up()
            except Exception:  # It would be raised in the server's code.
                pass

        sys.addaudithook(on_audit)

    def _before_own_module(self, place: places.SourceFile, code: Any) -> None:
        first = not self._ran
        self._ran.add(place)
        if first:
            self._sinks.watch_sqlite()
            self._connect(self._start_tracer())
        if self._tracer:
            self._tracer.watch(code)

    def _start_tracer(self) -> str:
        """Returns why it cannot work."""
        try:
            self._tracer = (Monitor if hasattr(sys, "monitoring") else SetTrace)(self._own, self._exceptions)
        except ValueError as error:
            return str(error)
        return ""

    def _connect(self, problem: str = "") -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(self._settings["socket"])
        self._send({"runtime": "Python", "problem": problem})
        # Not one of `threading`'s, which the server could list.
        self._thread = _thread.start_new_thread(self._serve, ())
        atexit.register(self._last_words)
        os.register_at_fork(after_in_child=self._hang_up)

    def _serve(self) -> None:
        assert self._socket
        with contextlib.suppress(OSError), self._socket.makefile("rb") as requests:
            for request in map(json.loads, requests):
                try:
                    self._send(getattr(self, f"_{request.pop('ask')}")(**request))
                except Exception as error:
                    self._send({"problem": repr(error)})

    def _send(self, message: object) -> None:
        if self._socket:
            with self._sending:
                self._socket.sendall(json.dumps(message).encode() + b"\n")

    def _last_words(self) -> None:
        with contextlib.suppress(Exception):
            self._send(self._take())
            self._hang_up()

    def _hang_up(self) -> None:
        link, self._socket = self._socket, None
        if link:
            os.close(link.detach())

    def _find(self, words: list[str], skipped: str) -> object:
        # Most files hold no spelling of a name, which one search can tell.
        spellings: dict[bytes, list[tuple[int, bytes]]] = {}
        for number, word in enumerate(each.encode() for each in words):
            spellings.setdefault(word.removeprefix(b"def ").strip(b"\"'`("), []).append((number, word))
        units: dict[str, set[int]] = {}
        main = getattr(sys.modules["__main__"], "__file__", None)
        for place in {place for _, place in places.loaded() if not re.fullmatch(skipped, place.unit)}:
            with contextlib.suppress(OSError), open(place.path, "rb") as file:
                text = file.read()
                likely = (each for name, spelled in spellings.items() if name in text for each in spelled)
                units.setdefault(place.unit, set()).update(n for n, word in likely if word in text)
        entry = main and places.place_of(main)
        return {
            "units": {unit: sorted(found) for unit, found in units.items()},
            "entry": entry.unit if entry else "",
        }

    def _watch(self, units: list[str]) -> object:
        if not self._tracer:
            return {"problem": "another tracer is at work"}
        self._settings["units"] = units
        self._own.cache_clear()
        own = {filename: place for filename, place in places.loaded() if place.unit in units}
        self._ran.update(own.values())
        self._tracer.catch_up(own)
        self._listen_to_the_runtime()
        return {}

    def _settle(self) -> object:
        """The server is up, so neither it nor the programs that it starts need see our variables."""
        for name, value in self._settings["environment"].items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        return self._take()

    def _take(self, coverage: bool = True) -> object:
        reached = self._tracer.take() if self._tracer else []
        return {"reached": reached, "raised": self._exceptions.take(), "sinks": self._sinks.take()}

    def _outline(self, known: list[str]) -> object:
        wanted = places.with_their_packages(list(self._ran))
        return {"files": [outline(place) for place in sorted(wanted) if place.name not in known]}
