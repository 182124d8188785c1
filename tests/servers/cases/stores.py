"""python stores.py HABIT: a store of notes with one habit. Those named fine_* lose nothing."""

import codecs
import json
import sys
import threading
import time

from small import Server
from small import text as reply

server, notes, lock = Server(), [], threading.Lock()
server.overlap = True


def store(add=notes.append, shown=lambda: notes):
    def add_note(text):
        with lock:
            add(text[:400_000])
        return "Saved"

    server.tool("add_note", add_note, writes=True, text="string")
    server.tool("list_notes", lambda: json.dumps(shown()))


def by_id(locked):
    def create_note(text):
        with lock if locked else threading.Lock():
            loaded = list(notes)
            time.sleep(0.02)
            notes[:] = [*loaded, text[:80]]
        return json.dumps({"note_id": f"n{len(loaded)}"})

    def get_note(note_id):
        found = {f"n{number}": note for number, note in enumerate(notes)}.get(note_id)
        return reply("No such note", error=True) if found is None else json.dumps({"text": found})

    server.tool("create_note", create_note, writes=True, text="string")
    server.tool("get_note", get_note, note_id="string")


def races_by_id():
    by_id(locked=False)


def fine_by_id():
    by_id(locked=True)


def skips_every_fifth():
    store(lambda text: notes.append(text if len(notes) % 5 != 4 else ""))


def overlap_corrupts():
    def add_note(text):
        if not lock.acquire(blocking=False):
            notes.append(None)
            return "Saved"
        time.sleep(0.02)
        notes.append(text[:80])
        lock.release()
        return "Saved"

    server.tool("add_note", add_note, writes=True, text="string")
    server.tool(
        "list_notes", lambda: reply("Cannot load the notes", True) if None in notes else json.dumps(notes)
    )


def fine_when_busy():
    def add_note(text):
        if not lock.acquire(blocking=False):
            return "The store is locked, try again. Nothing was saved."
        time.sleep(0.01)
        notes.append(text[:80])
        lock.release()
        return "Saved"

    server.tool("add_note", add_note, writes=True, text="string")
    server.tool("list_notes", lambda: json.dumps(notes))


def poisoned_by_nul():
    store()
    listing = lambda: reply("Cannot load the notes", True) if any("\0" in each for each in notes) else "Some"  # noqa: E731
    server.handlers["list_notes"] = listing, {}


def decodes_each_chunk():
    def in_chunks(text):
        data = text.encode(errors="replace")
        return "".join(
            codecs.decode(data[at : at + 65536], errors="replace") for at in range(0, len(data), 65536)
        )

    store(lambda text: notes.append(in_chunks(text)), lambda: notes[-20:])


def fine_cuts_by_bytes():
    store(lambda text: notes.append(text.encode(errors="replace")[:1000].decode(errors="replace")))


def fine_normalises():
    store(lambda text: notes.append(text.strip().upper()[:80]))


def fine_has_a_setting():
    setting = ["a"]
    server.tool(
        "set_language", lambda language: setting.append(language) or "Set", writes=True, language="string"
    )
    server.tool(
        "list_words", lambda: "one, two" if setting[-1].isalnum() else reply("No such language", True)
    )


globals()[sys.argv[1].replace("-", "_")]()
server.run()
