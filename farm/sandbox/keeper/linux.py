"""The system calls that Python has no function for."""

import contextlib
import ctypes
import os

SET_CHILD_SUBREAPER = 36
_DROP_FROM_BOUNDING_SET, _SET_NO_NEW_PRIVILEGES = 24, 38
# What root keeps: chown, dac_override, fowner, fsetid, kill, setgid, setuid, setpcap, net_bind_service.
_KEPT_CAPABILITIES = (0, 1, 3, 4, 5, 6, 7, 8, 10)

_LIBC = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None, about: str = "") -> int:
    """Raises OSError, with `about` or else the function as its file name."""
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_LIBC, function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), about or function)
    return result


def address_of(data: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def drop_privileges() -> None:
    """Or root could mount the real files again, or send raw packets."""
    with contextlib.suppress(OSError):  # There are no more, or we are not root and have none.
        for capability in range(64):
            if capability not in _KEPT_CAPABILITIES:
                prctl(_DROP_FROM_BOUNDING_SET, capability)
    prctl(_SET_NO_NEW_PRIVILEGES, 1)
