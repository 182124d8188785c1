"""A server that keeps notes in `notes.txt` and a journal in HOME. A note with a NUL ends it, once it is saved."""

import os
import signal
import uuid
from pathlib import Path

from small import Server

NOTES, JOURNAL = Path("notes.txt"), Path.home() / "journal"
LAUNCH = uuid.uuid4().hex if os.environ.get("NAME_LAUNCHES") else "each"
assert NOTES.read_text() == "mine\n", "an earlier launch's writes are still here"


def add_note(title):
    with NOTES.open("a", errors="replace") as notes:
        notes.write(title[:80] + "\n")
    JOURNAL.touch()
    Path(f"{LAUNCH}.launch").touch()
    if "\0" in title:
        os.kill(os.getpid(), signal.SIGKILL)
    return "Saved"


server = Server()
server.tool("add_note", add_note, writes=True, title="string")
server.run()
