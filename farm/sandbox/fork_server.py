"""Keepers are forked from one waiting Python, since starting one would be most of a launch's cost."""

import contextlib
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

_PROGRAM = "import sys; sys.path.append(sys.argv[1]); from farm.sandbox.keeper.main import main; main()"


class _ForkServer:
    """It ends when our end of its socket closes."""

    def __init__(self) -> None:
        self._lock, self._link = threading.Lock(), socket.socket(socket.AF_UNIX)

    def start_keeper(self, descriptors: Sequence[int]) -> None:
        """Blocks. They are the server's three standard streams, and the keeper's socket to us."""
        with self._lock:
            with contextlib.suppress(OSError):  # It is yet to start, or was killed.
                socket.send_fds(self._link, [b"."], descriptors)
                return
            self._link.close()
            self._link, theirs = socket.socketpair()
            with theirs:
                subprocess.run(
                    [sys.executable, "-I", "-S", "-c", _PROGRAM, str(Path(__file__).parents[2])],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    start_new_session=True,
                )
            socket.send_fds(self._link, [b"."], descriptors)


start_keeper = _ForkServer().start_keeper
