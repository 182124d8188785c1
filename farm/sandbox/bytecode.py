"""Carries what Python has compiled in one launch's overlays over to the next, which would compile it all again."""

import contextlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from farm.sandbox.plan import SCRATCH_PREFIX


@dataclass(frozen=True)
class BytecodeCache:
    """Python checks each file against its source. Actors on this machine read it, and only its maker adds to it."""

    parent: str
    """Where scratch folders are, since a link cannot cross file systems."""
    name: str = field(default_factory=lambda: f"{SCRATCH_PREFIX}{secrets.token_hex(8)}")
    maker: int = field(default_factory=os.getpid)

    @property
    def folder(self) -> str:
        return os.path.join(self.parent, self.name)

    def keep(self, folders: Sequence[tuple[str, str]]) -> None:
        """From each real folder's writes."""
        found = [each for pair in folders for each in _compiled(*pair)] if os.getpid() == self.maker else []
        if found:
            os.makedirs(self.folder, 0o700, exist_ok=True)
            for real, written, names in found:
                link_files(written, self.folder + real, names)

    def kept(self) -> Iterator[tuple[str, str, list[str]]]:
        """Each real `__pycache__`, ours for it, and the files in that."""
        return _compiled("/", self.folder)

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def link_files(source: str, target: str, names: Sequence[str]) -> None:
    with contextlib.suppress(OSError):
        os.makedirs(target, exist_ok=True)
        for name in set(names).difference(os.listdir(target)):
            os.link(os.path.join(source, name), os.path.join(target, name), follow_symlinks=False)


def _compiled(real: str, written: str) -> Iterator[tuple[str, str, list[str]]]:
    with contextlib.suppress(RecursionError):
        for folder, _, names in os.walk(written):
            meant = real.rstrip("/") + folder.removeprefix(written)
            # A folder that the server made itself must be new in each launch.
            if os.path.basename(folder) == "__pycache__" and os.path.isdir(os.path.dirname(meant)):
                paths = ((name, os.path.join(folder, name)) for name in names if name.endswith(".pyc"))
                yield meant, folder, [name for name, path in paths if stat.S_ISREG(os.lstat(path).st_mode)]
