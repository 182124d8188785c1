"""Has the kernel hold up the server's system calls that could reach outside, until the keeper has judged each."""

import contextlib
import errno
import fcntl
import os
import select
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

from farm.sandbox.keeper import linux
from farm.sandbox.plan import Plan

METHODS = ("overlay", "landlock")
_MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}


def _table(text: str) -> dict[str, int]:
    """From entries of a name and its number on each of the machines."""
    column = 2 if os.uname().machine == "aarch64" else 1
    rows = [entry.split(":") for entry in text.split()]
    return {row[0]: int(row[column]) for row in rows if row[column]}


_SECCOMP = _table("seccomp:317:277")["seccomp"]
_NETWORK = _table("connect:42:203 bind:49:200 sendto:44:206 sendmsg:46:211 sendmmsg:307:269")
_SIGNALS = _table("kill:62:129 tkill:200:130 rt_sigqueueinfo:129:138 pidfd_send_signal:424:424")
_FILES = _table("""
    open:2: creat:85: openat:257:56 truncate:76:45 mkdir:83: mkdirat:258:34 rmdir:84: unlink:87: unlinkat:263:35
    rename:82: renameat:264:38 renameat2:316:276 link:86: linkat:265:37 symlink:88: symlinkat:266:36
    chmod:90: fchmod:91:52 fchmodat:268:53 fchmodat2:452:452 chown:92: lchown:94: fchown:93:55 fchownat:260:54
    utime:132: utimes:235: futimesat:261: utimensat:280:88 setxattr:188:5 lsetxattr:189:6 fsetxattr:190:7
    removexattr:197:14 lremovexattr:198:15 fremovexattr:199:16
""")
_SHARED_BY_KEY = _table("shmget:29:194 semget:64:190 msgget:68:186 mq_open:240:180 mq_unlink:241:181")
# These would do the same unseen. Programs fall back on the older calls.
_UNSEEN = _table("io_uring_setup:425:425")
_UNSEEN_WRITES = _table("openat2:437:437 setxattrat:463:463 removexattrat:466:466 file_setattr:469:469")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_ONLY_WITH_BITS = {"sendto": (5, 0xFFFFFFFF), "open": (1, _WRITING), "openat": (2, _WRITING)}
_ONLY_WITH_BITS |= dict.fromkeys(_SHARED_BY_KEY, (0, 0xFFFFFFFF))

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_NO_SLOWDOWN, _NEW_LISTENER, _UNINTERRUPTED = 4, 8, 32
_RECEIVE, _SEND, _ADD_FD = 0xC0502100, 0xC0182101, 0x40182103
_NOTIFICATION = struct.Struct("QI4xi4x8x6Q")


class SystemCall:
    def __init__(self, listener: int, notification: bytes | bytearray) -> None:
        self._listener = listener
        self.id, self.pid, self.number, *arguments = _NOTIFICATION.unpack(notification)
        self.arguments: list[int] = arguments

    def integer(self, position: int) -> int:
        return (self.arguments[position] + (1 << 31)) % (1 << 32) - (1 << 31)

    def read(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def descriptor(self, position: int) -> str:
        return f"/proc/{self.pid}/fd/{self.integer(position)}"

    def replace_descriptor(self, position: int, ours: int) -> None:
        change = struct.pack("Q4I", self.id, 1, ours, self.integer(position), os.O_CLOEXEC)
        fcntl.ioctl(self._listener, _ADD_FD, change)


Handler: TypeAlias = Callable[[SystemCall], int | None]
"""None lets the call go on. A number ends it with that errno, or with 0 as a success."""


def install(plan: Plan) -> int:
    """Binds this thread and what it becomes. Returns the descriptor for `answer_calls`."""
    if (machine := os.uname().machine) not in _MACHINES:
        raise OSError(f"there is no system call filter for {machine}")
    rules = [(_NETWORK, _ASK), (_UNSEEN, _FAIL | errno.ENOSYS)]
    if not plan.own_pids:
        rules += [(_SIGNALS, _ASK)]
    if plan.method == "landlock":
        rules += [(_FILES, _ASK), (_UNSEEN_WRITES, _FAIL | errno.ENOSYS)]
        rules += [(_SHARED_BY_KEY, _FAIL | errno.EACCES)]
    code = b"".join(struct.pack("HBBI", *each) for each in _instructions(_MACHINES[machine], rules))
    program = struct.pack("HP", len(code) // 8, linux.address_of(code))
    flags = _NEW_LISTENER | _NO_SLOWDOWN
    with contextlib.suppress(OSError):  # It needs Linux 5.19.
        return linux.call("syscall", _SECCOMP, 1, flags | _UNINTERRUPTED, program)
    return linux.call("syscall", _SECCOMP, 1, flags, program, about="seccomp")


def _instructions(machine: int, rules: list[tuple[dict[str, int], int]]) -> Iterator[tuple[int, ...]]:
    allow, unknown = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)
    yield from [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, machine), unknown]  # 32-bit calls have other numbers.
    yield from [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, 1 << 30), unknown]
    for table, action in rules:
        for name, number in table.items():
            body = [(_RETURN, 0, 0, action)]
            if name in _ONLY_WITH_BITS:
                argument, bits = _ONLY_WITH_BITS[name]
                body = [(_LOAD, 0, 0, 16 + 8 * argument), (_IF_ANY_BIT, 0, 1, bits), *body, allow]
            yield from [(_IF_EQUAL, 0, len(body), number), *body]
    yield allow


def answer_calls(listener: int, handlers: Mapping[str, Handler]) -> None:
    """Blocks until the last process has ended. What cannot be judged is refused."""
    by_number = {number: handlers.get(name) for name, number in (_NETWORK | _SIGNALS | _FILES).items()}
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    while waiting.poll()[0][1] & select.POLLIN:
        with contextlib.suppress(OSError):  # The caller was interrupted, or has died.
            fcntl.ioctl(listener, _RECEIVE, notification := bytearray(_NOTIFICATION.size))
            call = SystemCall(listener, notification)
            try:
                handler = by_number[call.number]
                error = handler(call) if handler else errno.ENOSYS
            except Exception as trouble:
                error = getattr(trouble, "errno", None) or errno.EINVAL
            fcntl.ioctl(listener, _SEND, struct.pack("QqiI", call.id, 0, -(error or 0), error is None))
