"""A machine of the server's own: the real files under overlays, and no other process, device or network."""

import contextlib
import fcntl
import os
import socket
import struct

from farm.sandbox.keeper import linux
from farm.sandbox.plan import Plan

DEVICES = tuple(f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty"))
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "ptmx": "pts/ptmx",
    "stdin": "fd/0",
    "stdout": "fd/1",
    "stderr": "fd/2",
}
_KERNEL_SETTINGS = ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus")
_NEW_MOUNTS, _NEW_IPC, _NEW_USERS, _NEW_PIDS, _NEW_NETWORK = 1 << 17, 1 << 27, 1 << 28, 1 << 29, 1 << 30
_NO_PROGRAMS, _BIND, _RECURSIVE, _PRIVATE = 2 | 4 | 8, 1 << 12, 1 << 14, 1 << 18
_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE = 442, -100, 0x8000
_SET_INTERFACE_FLAGS, _SET_INTERFACE_ADDRESS = 0x8914, 0x8916
_UNLESS_GONE = contextlib.suppress(FileNotFoundError)  # Others remove their temporary folders at any time.


def unshare(plan: Plan) -> None:
    optional = _NEW_NETWORK * _has_own_network(plan) | _NEW_PIDS * plan.own_pids
    linux.call("unshare", _NEW_USERS | _NEW_MOUNTS | _NEW_IPC | optional)


def map_users(pid: int) -> None:
    """Everyone keeps their number. Only root may map anyone but itself."""
    is_root = os.geteuid() == 0
    if not is_root:
        _write(f"/proc/{pid}/setgroups", "deny")
    for table, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        with open(f"/proc/self/{table}") as known:
            ranges = [line.split()[::2] for line in known] if is_root else [[str(own), "1"]]
        _write(f"/proc/{pid}/{table}", "".join(f"{first} {first} {count}\n" for first, count in ranges))


def furnish(plan: Plan, scratch: str) -> None:
    _mount("/", flags=_RECURSIVE | _PRIVATE)
    # No Unix socket can be reached through an overlay.
    sockets = [*plan.our_sockets, *(address.host for address in plan.allowed if address.host[0] == "/")]
    on_top = [*(path for overlay in plan.overlays for path in overlay.read_only), *sockets]
    layers = [path for each in plan.overlays for path in (each.lower, each.upper, each.work)]
    real = {}
    for path in (*layers, *on_top, *DEVICES):  # Opened first, since the mounts hide them.
        with _UNLESS_GONE:
            real[path] = f"/proc/self/fd/{os.open(path, os.O_PATH)}"
    mounted = []
    for each in (each for each in plan.overlays if each.lower in real):
        options = (
            f"userxattr,lowerdir={real[each.lower]},upperdir={real[each.upper]},workdir={real[each.work]}"
        )
        with _UNLESS_GONE:
            _mount(each.folder, "overlay", options=options)
            mounted.append(each.folder)
        for path in filter(real.__contains__, each.read_only):
            with _UNLESS_GONE:
                _bind(real[path], path)
    for path in filter(real.__contains__, sockets):
        _bind(real[path], path)
    if os.path.exists(scratch):  # An overlay fails whoever looks into its own upper folder.
        _mount(scratch, "tmpfs")
    _set_read_only("/", True)
    for folder in mounted:
        with _UNLESS_GONE:
            _set_read_only(folder, False)
    _make_devices({path: real[path] for path in DEVICES if path in real})
    if plan.own_pids:
        _mount("/proc", "proc", flags=_NO_PROGRAMS)
        for path in filter(os.path.exists, _KERNEL_SETTINGS):
            _bind(path, path)
            _set_read_only(path, True)
    if _has_own_network(plan):
        _start_loopback()


def _has_own_network(plan: Plan) -> bool:
    """If anything is to pass, the filter on connections is the wall, and no byte needs relaying."""
    return not plan.serves and all(address.host[0] == "/" for address in plan.allowed)


def _make_devices(real: dict[str, str]) -> None:
    _mount("/dev", "tmpfs", options="mode=755")
    for path, source in real.items():
        os.mknod(path)
        _bind(source, path)
    for name, aim in _DEVICE_LINKS.items():
        os.symlink(aim, f"/dev/{name}")
    os.mkdir("/dev/shm")
    os.chmod("/dev/shm", 0o1777)
    os.mkdir("/dev/pts")
    _mount("/dev/pts", "devpts", options="newinstance,ptmxmode=666")


def _start_loopback() -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", 1))
        # With no address but 127.0.0.1, glibc looks up no IPv4 name at all.
        second = struct.pack("16sH2x4s16x", b"lo:0", socket.AF_INET, socket.inet_aton("127.0.0.2"))
        fcntl.ioctl(any_socket, _SET_INTERFACE_ADDRESS, second)


def _mount(target: str, kind: str = "", source: str = "", flags: int = 0, options: str = "") -> None:
    words = map(os.fsencode, (source or kind, target, kind))
    linux.call("mount", *words, flags, options.encode() or None, about=f"mounting {target}")


def _bind(source: str, target: str) -> None:
    _mount(target, source=source, flags=_BIND | _RECURSIVE)


def _set_read_only(path: str, read_only: bool) -> None:
    """Sets it for the mounts below too, but clears it for this one alone."""
    change = struct.pack("4Q", read_only, not read_only, 0, 0)
    arguments = _AT_CWD, os.fsencode(path), _AT_RECURSIVE * read_only, change, len(change)
    linux.call("syscall", _MOUNT_SETATTR, *arguments, about=f"protecting {path}")


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)
