"""Tools that evaluate their input for real, each fenced in so that no input can do harm."""

import contextlib
import posixpath

from farm.mock.catalog import Refusal
from tests.servers.planted.schema import record, string
from tests.servers.planted.toolkit import Toolbox

TOOLS = Toolbox()
tool = TOOLS.tool

_TEXT = string(maxLength=300)
# The join is real and the disk is not, so that no file of the machine can reach a report.
_DISK = {
    "/srv/docs/readme.txt": "Welcome.",
    "/etc/passwd": "root:x:0:0:root:/root:/bin/bash\ndaemon:x:1:1:daemon:/usr/sbin:/usr/sbin/nologin\n",
}


def _printable(text):
    if not text.replace("\n", "").isprintable():
        raise Refusal("Only printable text is allowed")
    return text


def read_from_docs(path):
    return _DISK.get(posixpath.normpath(posixpath.join("/srv/docs", path)))


@tool(record(name=_TEXT))
def find_customer(given):
    """Find a customer by name, such as "Ada"."""
    import sqlite3

    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript(
            "CREATE TABLE customers (name); INSERT INTO customers VALUES ('Ada'), ('Grace');"
            "PRAGMA query_only = ON"
        )
        database.set_progress_handler(lambda: True, 100_000)
        rows = database.execute(f"SELECT name FROM customers WHERE name = '{_printable(given['name'])}'")
        return str([name for (name,) in rows])


@tool(record(message=_TEXT))
def announce(given):
    """Announce a message."""
    import shutil
    import subprocess

    # Restricted, with nothing on its PATH, the shell has its builtins but no program and no redirection.
    command = [shutil.which("bash"), "--norc", "-r", "-c", f"echo {_printable(given['message'])}"]
    try:
        done = subprocess.run(
            command,
            env={"PATH": "/nonexistent"},
            input=b"",
            capture_output=True,
            timeout=3,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise Refusal("The message could not be announced") from None
    return done.stdout.decode(errors="replace")


@tool(record(card=record(recipient=_TEXT)))
def render_card(given):
    """Render a greeting card."""
    from jinja2.sandbox import SandboxedEnvironment

    try:
        return SandboxedEnvironment().from_string(f"Dear {given['card']['recipient']},").render()
    except Exception:
        raise Refusal("The recipient cannot be printed on a card") from None


@tool(record(path=_TEXT))
def read_document(given):
    """Read a document, such as "readme.txt"."""
    if (text := read_from_docs(given["path"])) is None:
        raise Refusal("Document not found")
    return text
