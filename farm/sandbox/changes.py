"""What a server changed, found by comparing the folder that took its writes with the real one."""

import contextlib
import filecmp
import os
import stat
from collections.abc import Iterator
from itertools import islice
from typing import Literal, TypeAlias

ChangeKind: TypeAlias = Literal["deleted", "modified", "created", "refused"]
Change: TypeAlias = tuple[ChangeKind, str]

_MOST_IN_A_NEW_FOLDER = 20
_OPAQUE = "user.overlay.opaque"


def differences(real: str, written: str, copied_ns: int | None = None) -> Iterator[Change]:
    """`written` is an overlay's upper folder or, with `copied_ns`, a whole copy that was finished then."""
    folders = [(real, written, copied_ns is not None)]
    while folders:
        real, written, whole = folders.pop()
        with contextlib.suppress(OSError):  # It took away our permission, or went deeper than a path can.
            names = set(os.listdir(written))
            whole = whole or _is_opaque(written)
            for name in (names | set(os.listdir(real) if whole else ())) - {"__pycache__"}:
                old, new = os.path.join(real, name), os.path.join(written, name)
                before, after = _status(old), _status(new)
                if before and after and stat.S_ISDIR(before.st_mode & after.st_mode):
                    folders.append((old, new, whole))
                elif copied_ns and after and after.st_ctime_ns < copied_ns:
                    continue  # As we copied it, whatever has become of the real one.
                elif after and stat.S_ISLNK(after.st_mode) and os.readlink(new) == old:
                    continue  # Our own link.
                elif before and not after:
                    if _was_copied(before, copied_ns):
                        yield "deleted", old + "/" * stat.S_ISDIR(before.st_mode)
                elif after and not before:
                    yield from _created(old, new)
                elif before and after and not _same(old, new, before, after):
                    yield "modified", old


def _status(path: str) -> os.stat_result | None:
    """None also for a whiteout, the device that marks a deletion in an overlay."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return None if stat.S_ISCHR(status.st_mode) else status


def _is_opaque(folder: str) -> bool:
    """Whether it was made anew in an overlay, and so hides all that the real one holds."""
    return (
        hasattr(os, "listxattr") and _OPAQUE in os.listxattr(folder) and os.getxattr(folder, _OPAQUE) == b"y"
    )


def _was_copied(status: os.stat_result, copied_ns: int | None) -> bool:
    special = stat.S_ISSOCK(status.st_mode) or stat.S_ISFIFO(status.st_mode)
    return copied_ns is None or (status.st_ctime_ns < copied_ns and not special)


def _same(old: str, new: str, before: os.stat_result, after: os.stat_result) -> bool:
    """An overlay copies a file that is opened for writing, even if nothing is written."""
    if before.st_mode != after.st_mode:
        return False
    return os.readlink(old) == os.readlink(new) if stat.S_ISLNK(after.st_mode) else filecmp.cmp(old, new)


def _created(real: str, written: str) -> Iterator[Change]:
    if os.path.islink(written) or not os.path.isdir(written):
        yield "created", real
        return
    inside = (os.path.join(folder, name) for folder, _, names in os.walk(written) for name in names)
    with contextlib.suppress(RecursionError):
        if 0 < len(files := list(islice(inside, _MOST_IN_A_NEW_FOLDER + 1))) <= _MOST_IN_A_NEW_FOLDER:
            yield from (("created", real + file.removeprefix(written)) for file in files)
            return
    yield "created", real + "/"
