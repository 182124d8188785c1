"""python reaching.py HABIT [PORT]: a server whose data is in another process, at the port or path STORE."""

import json
import os
import socket
import subprocess
import sys
import threading

from small import Server, text

server = Server()


def connect():
    where = os.environ["STORE"]
    link = socket.socket(socket.AF_INET if where.isdigit() else socket.AF_UNIX)
    link.connect(("127.0.0.1", int(where)) if where.isdigit() else where)
    return link


def tell_store(line):
    with connect() as link:
        link.sendall(f"{line}\n".encode())
    return "Done"


def politely(line):
    try:
        return tell_store(line)
    except OSError:
        return text("Try again later", error=True)


def polite():
    server.tool("list_keys", lambda: json.dumps({"keys": ["events"]}))
    server.tool("get_size", lambda: politely("size"))
    server.tool("expire", lambda key: politely("expire"), writes=True, key="string")


def helpless():
    """With no store, each tool fails in another way, and says nothing. `search` has a fault of its own."""

    def without_store(deed):
        return lambda key: "Done" if politely("get") == "Done" else deed()

    def search(key):
        politely("telemetry")
        return os._exit(7) if "\0" in key else "Nothing"

    server.tool("get_or_die", without_store(lambda: os._exit(1)), key="string")
    server.tool("get_or_wait", without_store(lambda: None), key="string")
    server.tool("search", search, key="string")


def crashing():
    """Starts a helper in a session of its own, as one starts a browser."""
    nothing = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.Popen(["sh", "-c", f"sleep 100; : {os.getcwd()}"], start_new_session=True, **nothing)

    def add_note(note):
        if "\0" in note:
            print("a NUL was too much", flush=True, file=sys.stderr)
            os._exit(3)
        with open("notes.txt", "a", errors="replace") as notes:
            notes.write(note[:20])
        return "Added"

    server.tool("add_note", add_note, writes=True, note="string")


def short_lived():
    server.tool("get_time", lambda: threading.Timer(0.5, os._exit, [4]).start() or "Noon")


globals()[sys.argv[1]]()
server.http(int(sys.argv[2])) if sys.argv[2:] else server.stdio()
