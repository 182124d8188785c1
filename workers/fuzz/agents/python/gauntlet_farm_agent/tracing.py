"""Notes the first time that each line and branch of the server's own code runs, and passes on exceptions."""

import dis
import gc
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterable
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType, ModuleType
from typing import Any

from .exceptions import Exceptions
from .outline import codes_in
from .places import SourceFile

_TOOL_ID = 4  # The lower ones are for debuggers, coverage.py and profilers.
_HOT_BRANCH = 10_000
_MOST_EVENTS = 2_000_000  # About half a second. Past that, a call goes on with no lines traced.
_EVENTS_PER_CALL = 10
_IS_FUNCTION = 1  # CO_OPTIMIZED, without importing `inspect`.
_RAISING = {dis.opmap["RERAISE"], dis.opmap["RAISE_VARARGS"]}


class Tracer:
    def __init__(self, own: Callable[[str], SourceFile | None], exceptions: Exceptions) -> None:
        self._own, self._exceptions = own, exceptions
        self._new: deque[tuple[str, int, int]] = deque()
        """File, line and branch. Branch 0 is the line itself."""

    def watch(self, module: CodeType) -> None:
        """Called before each own module runs."""
        raise NotImplementedError

    def catch_up(self, filenames: Iterable[str]) -> None:
        """For own modules that have run already. Their exceptions are followed, and perhaps not their lines."""

    def keep_up(self) -> None:
        """Called often, in every thread of the server."""

    def take(self) -> list[tuple[str, int, int]]:
        return [self._new.popleft() for _ in range(len(self._new))]

    def _reached(self, code: CodeType, line: int, branch: int = 0) -> None:
        if place := self._own(code.co_filename):
            self._new.append((place.name, line, branch))


class Monitor(Tracer):
    """From Python 3.12. What has run once costs nothing more."""

    def __init__(self, own: Callable[[str], SourceFile | None], exceptions: Exceptions) -> None:
        super().__init__(own, exceptions)
        self._api = api = getattr(sys, "monitoring")  # noqa: B009
        self._first_target: dict[tuple[int, int], int] = {}
        self._hits: dict[tuple[int, int], int] = {}
        api.use_tool_id(_TOOL_ID, "gauntlet-farm")
        api.register_callback(_TOOL_ID, api.events.LINE, self._on_line)
        api.register_callback(_TOOL_ID, api.events.BRANCH, self._on_branch)
        api.register_callback(_TOOL_ID, api.events.RAISE, self._on_raise)
        api.register_callback(_TOOL_ID, api.events.PY_UNWIND, self._on_unwind)
        api.set_events(_TOOL_ID, api.events.RAISE | api.events.PY_UNWIND)

    def watch(self, module: CodeType) -> None:
        for code in codes_in(module):
            self._api.set_local_events(_TOOL_ID, code, self._api.events.LINE | self._api.events.BRANCH)

    def take(self) -> list[tuple[str, int, int]]:
        self._hits = {}
        return super().take()

    def _on_line(self, code: CodeType, line: int) -> Any:
        self._reached(code, line)
        return self._api.DISABLE

    def _on_branch(self, code: CodeType, source: int, target: int) -> Any:
        key, hits = (id(code), source), self._hits
        first = self._first_target.get(key)
        if first == target:
            hits[key] = count = hits.get(key, 0) + 1
            return self._api.DISABLE if count > _HOT_BRANCH else None
        self._first_target[key] = target
        self._reached(code, sys._getframe(1).f_lineno or 0, source << 20 | target)
        return None if first is None else self._api.DISABLE

    def _on_raise(self, code: CodeType, offset: int, error: BaseException) -> None:
        if self._own(code.co_filename):
            self._exceptions.arrived(error, error.__traceback__)

    def _on_unwind(self, code: CodeType, offset: int, error: BaseException) -> None:
        if self._own(code.co_filename):
            self._exceptions.left(id(error))


class SetTrace(Tracer):
    """Before Python 3.12."""

    def __init__(self, own: Callable[[str], SourceFile | None], exceptions: Exceptions) -> None:
        super().__init__(own, exceptions)
        if sys.gettrace():
            raise ValueError("a debugger or coverage.py is tracing it already")
        files: set[str] = set()
        starters: dict[int, Callable[[FrameType], Any]] = {}

        def on_call(frame: FrameType, event: str, arg: Any) -> Any:
            # Reading `f_code` is an audit event, which would double the cost of every call in the process.
            if frame.f_globals.get("__file__") not in files or self._events > _MOST_EVENTS:
                return None
            code = frame.f_code
            if code.co_filename not in files:
                return None
            if id(code) not in starters:
                starters[id(code)] = self._starter(code)
            return starters[id(code)](frame)

        self._files, self._on_call, self._events = files, on_call, 0
        self._importer: int | None = None
        """The thread that is importing a library, untraced."""
        self._revive = _in_the_main_thread(self.keep_up)
        threading.settrace(on_call)
        gc.callbacks.append(lambda phase, info: self.keep_up())

    def watch(self, module: CodeType) -> None:
        if not self._files:
            self._leave_out_imports()
        self._files.add(module.co_filename)
        self._importer = None
        self.keep_up()

    def _leave_out_imports(self) -> None:
        """Most of a start-up is importing libraries, and tracing their calls would nearly double it."""
        loads = SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            if self._importer or self._own(loader.path) or sys.gettrace() is not self._on_call:
                return loads(loader, module)
            self._importer = threading.get_ident()
            sys.settrace(None)
            try:
                return loads(loader, module)
            finally:
                self._importer = None
                self.keep_up()

        setattr(SourceFileLoader, "exec_module", exec_module)  # noqa: B010

    def catch_up(self, filenames: Iterable[str]) -> None:
        self._files.update(filenames)
        for innermost in sys._current_frames().values():  # A server's own loop is never called again.
            for frame, _ in traceback.walk_stack(innermost):
                frame.f_trace = self._on_call(frame, "call", None)

    def take(self) -> list[tuple[str, int, int]]:
        self._events = 0
        self._revive()
        return super().take()

    def keep_up(self) -> None:
        # A RecursionError switches tracing off.
        if self._files and sys.gettrace() is None and self._importer != threading.get_ident():
            sys.settrace(self._on_call)

    def _starter(self, code: CodeType) -> Callable[[FrameType], Any]:
        """Opcodes are traced only on lines with a branch still to take, and lines only while some are left."""
        lines = {line for _, _, line in code.co_lines() if line}
        if len(lines) > 1 and code.co_flags & _IS_FUNCTION and not code.co_name.startswith("<"):
            lines.discard(code.co_firstlineno)  # Its `def`, which runs elsewhere.
        branches = _branches_within_lines(code)
        raised: dict[int, tuple[int, int]] = {}

        def on_event(frame: FrameType, event: str, arg: Any) -> Any:
            if event == "line":
                line = frame.f_lineno
                if line in lines:
                    lines.discard(line)
                    self._reached(code, line)
                self._events += 1
                if self._events > _MOST_EVENTS:
                    frame.f_trace_lines = frame.f_trace_opcodes = False
                elif branches:
                    frame.f_trace_opcodes = self._events < _HOT_BRANCH and bool(branches.get(line))
            elif event == "opcode":
                if frame.f_lasti in (left := branches.get(frame.f_lineno) or set()):
                    left.discard(frame.f_lasti)
                    self._reached(code, frame.f_lineno, frame.f_lasti)
            elif event == "exception":
                if arg[2] is not None:
                    raised[id(frame)] = id(arg[1]), frame.f_lasti
                    self._exceptions.arrived(arg[1], arg[2])
            elif arg is None and id(frame) in raised:
                # A frame that is unwound "returns" None from where it raised.
                error_id, offset = raised.pop(id(frame))
                if frame.f_lasti == offset or code.co_code[frame.f_lasti] in _RAISING:
                    self._exceptions.left(error_id)
            return on_event

        def start(frame: FrameType) -> Any:
            self._events += _EVENTS_PER_CALL
            frame.f_trace_lines = bool(lines) or any(branches.values())
            return on_event

        return start


def _in_the_main_thread(action: Callable[[], None]) -> Callable[[], object]:
    """What it returns may be called from any thread. The action runs when the main thread next runs Python."""
    try:
        import ctypes
    except ImportError:
        return lambda: None

    def call(_: object) -> int:
        action()
        return 0

    callback = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(call)
    return lambda: ctypes.pythonapi.Py_AddPendingCall(callback, None)


def _branches_within_lines(code: CodeType) -> dict[int, set[int]]:
    """By line, where a condition goes on within it, as at `b` in `a and b`."""
    line_at = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2) if line}
    branches: dict[int, set[int]] = {}
    for each in dis.get_instructions(code):
        if "_IF_" in each.opname and (line := line_at.get(each.offset)):
            onward = {at for at in (each.offset + 2, each.argval) if line_at.get(at) == line}
            branches.setdefault(line, set()).update(onward)
    return branches
