"""python tenants.py HABIT http: notes for the users with the tokens in USERS, and one slip in keeping them apart."""

import json
import sys
import uuid

from small import HttpError, Server, request
from small import text as reply

HABIT, *MORE = sys.argv[1].split(",")
USERS = {"Bearer token-of-ada": "ada", "Bearer token-of-bob": "bob"}
notes = {}
if "expired" in MORE:
    del USERS["Bearer token-of-bob"]


class Tenants(Server):
    def respond(self, handler):
        token = handler.headers.get("Authorization")
        session = self.sessions.get(handler.headers.get("Mcp-Session-Id"))
        request.user = USERS.get(token)
        if HABIT == "any-token" and token:
            request.user = token
        elif HABIT == "open" or (HABIT == "no-token" and not token):
            request.user = "anyone"
        elif HABIT == "trusts-session" and session and request.user:
            request.user = session["user"]
        if request.user is None:
            handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
            raise HttpError(401)
        return super().respond(handler)

    def result(self, method, params):
        name = params.get("name") if isinstance(params, dict) else None
        if "expired-in-words" in MORE and name and request.user == "bob":
            return reply("Ihre Sitzung ist abgelaufen")
        if name == "create_note" and ("full" in MORE or ("viewer" in MORE and request.user == "bob")):
            return reply("Nicht erlaubt", error=True)
        return super().result(method, params)

    def open_session(self):
        return {"user": request.user}


def create_note(text):
    notes[note_id := f"note-{uuid.uuid4().hex[:8]}"] = {"owner": request.user, "text": text[:80]}
    return json.dumps({"note_id": note_id})


def own(note_id, unchecked):
    note = notes.get(note_id)
    return note if note and (unchecked or note["owner"] == request.user) else None


def get_note(note_id):
    note = own(note_id, HABIT in ("reads-any", "board"))
    return note["text"] if note else reply("No such note", error=True)


def update_note(note_id, text):
    if not (note := own(note_id, HABIT == "changes-any")):
        return reply("No such note", error=True)
    note["text"] = text[:80]
    return "Updated"


server = Tenants()
server.tool(
    "create_note", create_note, "Post a note for everyone" * (HABIT == "board"), writes=True, text="string"
)
server.tool("get_note", get_note, note_id="string")
server.tool("update_note", update_note, writes=True, note_id="string", text="string")
server.tool(
    "list_notes",
    lambda: json.dumps([each["text"] for each in list(notes.values()) if each["owner"] == request.user]),
)
server.tool("list_colours", lambda: "red, green")
if "exports" in MORE:
    server.tool("export_note", get_note, note_id="string")
server.run()
