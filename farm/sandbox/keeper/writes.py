"""Judges each write of a server under Landlock, which by itself names nothing, and lets modes and times change."""

import errno
import os
from collections.abc import Callable

from farm.sandbox.keeper.landlock import SHARED_MEMORY, WRITABLE_DEVICES
from farm.sandbox.keeper.seccomp import Handler, SystemCall
from farm.sandbox.keeper.shadow import copy_up
from farm.sandbox.plan import Event, Plan, is_within

_AT_CWD, _LONGEST_PATH = -100, 4096
_STREAMS = ("/dev/stdin", "/dev/stdout", "/dev/stderr")
# What the calls do, and for each path the positions of its folder's descriptor and of its text.
_CALLS: dict[str, tuple[str, list[tuple[int | None, int | None]]]] = {
    "open creat": ("open", [(None, 0)]),
    "openat": ("open", [(0, 1)]),
    "truncate chmod chown utime utimes setxattr removexattr": ("change", [(None, 0)]),
    "fchmodat fchmodat2 fchownat futimesat utimensat": ("change", [(0, 1)]),
    "fchmod fchown fsetxattr fremovexattr": ("change", [(0, None)]),
    "mkdir": ("make", [(None, 0)]),
    "link symlink": ("make", [(None, 1)]),
    "mkdirat": ("make", [(0, 1)]),
    "symlinkat": ("make", [(1, 2)]),
    "linkat": ("make", [(2, 3)]),
    "rmdir unlink lchown lsetxattr lremovexattr": ("remove", [(None, 0)]),
    "unlinkat": ("remove", [(0, 1)]),
    "rename": ("move", [(None, 0), (None, 1)]),
    "renameat renameat2": ("move", [(0, 1), (2, 3)]),
}


class WriteWall:
    def __init__(self, plan: Plan, scratch: str, tell: Callable[[Event, object], None]) -> None:
        self._shadows, self._tell = plan.shadows, tell
        self._writable = (scratch, "/proc", *WRITABLE_DEVICES)  # Landlock tells pipes from the rest of /proc.
        self.shared_memory: set[str] = set()
        """What the server has made there, as locks between processes need."""
        self.handlers = {name: self._handler(*how) for names, how in _CALLS.items() for name in names.split()}

    def _handler(self, deed: str, places: list[tuple[int | None, int | None]]) -> Handler:
        return lambda call: next(
            filter(None, (self._judge(deed, _path(call, *each)) for each in places)), None
        )

    def _judge(self, deed: str, path: str) -> int | None:
        if path in _STREAMS:
            return None
        folder, name = os.path.split(path.rstrip("/"))
        follows_link = deed in ("open", "change")
        if deed == "make" and os.path.lexists(path):
            return errno.EEXIST
        if "__pycache__" not in path:
            written = os.path.normpath(path if follows_link else folder)
            for real, shadow in self._shadows:
                if is_within(written, shadow):
                    copy_up(real, shadow, written)
        path = os.path.realpath(path) if follows_link else os.path.join(os.path.realpath(folder), name)
        if any(is_within(path, each) for each in (*self._writable, *self.shared_memory)):
            return None
        if not os.path.lexists(path):
            if deed in ("change", "remove") or not os.path.isdir(os.path.dirname(path)):
                return None  # It fails by itself, or is no file.
            if os.path.dirname(path) == SHARED_MEMORY:
                self.shared_memory.add(path)
                return None
        if not os.access(path if follows_link and os.path.exists(path) else os.path.dirname(path), os.W_OK):
            return errno.EACCES  # As it would be anywhere.
        if "__pycache__" not in path:
            self._tell("write", path)
        return errno.EROFS


def _path(call: SystemCall, folder_at: int | None, text_at: int | None) -> str:
    where = 0 if text_at is None else call.arguments[text_at]
    text = os.fsdecode(call.read(where, _LONGEST_PATH).partition(b"\0")[0]) if where else ""
    for own, ours in (("/proc/self/", f"/proc/{call.pid}/"), ("/dev/fd/", f"/proc/{call.pid}/fd/")):
        if text.startswith(own):
            return ours + text.removeprefix(own)
    if text.startswith("/"):
        return text
    in_cwd = folder_at is None or call.integer(folder_at) == _AT_CWD
    folder = f"/proc/{call.pid}/cwd" if in_cwd else call.descriptor(folder_at or 0)
    return os.path.join(os.readlink(folder), text) if text else folder
