"""python promising.py breaks|keeps PART...: two servers with the same tools. Only the second keeps its word.

The second also does all that looks like a breach and is none.
"""

import itertools
import json
import sqlite3
import sys
import time
import traceback
from pathlib import Path

from small import RpcError, Server
from small import text as reply

BREAKS = sys.argv[1] == "breaks"
KINDS = {"string": str, "integer": int, "boolean": bool}
READS, WRITES = {"readOnlyHint": True}, {"readOnlyHint": False, "destructiveHint": False}


def names_of(work):
    return work.__code__.co_varnames[: work.__code__.co_argcount]


class Promising(Server):
    def tool(self, about="", hints=READS, **fields):
        """An argument is optional if its function has a default for it."""

        def add(work):
            names = names_of(work)
            properties = {
                key: {"type": kind} if isinstance(kind, str) else kind for key, kind in fields.items()
            }
            required = [name for name in names[: len(names) - len(work.__defaults__ or ())] if name in fields]
            schema = {"type": "object", "properties": properties, "required": required}
            self.tools.append(
                {"name": work.__name__, "description": about, "annotations": hints, "inputSchema": schema}
            )
            self.handlers[work.__name__] = work, schema

        return add

    def result(self, method, params):
        if method != "tools/call":
            return super().result(method, params)
        work, schema = self.handlers[params["name"]]
        given = params.get("arguments", {})
        kinds = {key: KINDS[each["type"]] for key, each in schema["properties"].items()}
        if not isinstance(given, dict) or not given.keys() <= {*names_of(work)}:
            raise RpcError(-32602, "Unknown arguments")
        if not given.keys() >= {*schema["required"]} or any(
            type(given[k]) is not kinds.get(k, str) for k in given
        ):
            raise RpcError(-32602, "Invalid arguments")
        outcome = work(**given)
        return (
            outcome
            if isinstance(outcome, dict)
            else reply(outcome if isinstance(outcome, str) else json.dumps(outcome))
        )


server, numbers = Promising(), itertools.count(100)
tool = server.tool


def choice(*values):
    return {"type": "string", "enum": list(values)}


def lists():
    parts = [{"sku": f"p{n}", "metal": ("tin", "zinc")[n % 2], "retired": False} for n in range(11)]

    @tool(per_page="integer", page={"type": "integer", "minimum": 1})
    def list_parts(per_page=10, page=1):
        start = (page - 1) * (per_page - BREAKS)
        return [{"rank": rank, **part} for rank, part in enumerate(parts[start : start + per_page])]

    @tool(max_results="integer")
    def recent_parts(max_results=10):
        return "Parts:\n" + "\n".join(
            f"- {part['sku']}: {part['metal']}" for part in parts[: max_results + BREAKS]
        )

    @tool(metal=choice("tin", "zinc"), retired="boolean", layout=choice("wide", "narrow"))
    def find_parts(metal=None, retired=False, layout="wide"):
        return [part for part in parts if BREAKS or metal in (None, part["metal"])]

    @tool(kind=choice("tin", "zinc"), order=choice("sku", "metal"))
    def print_parts(kind=None, order="sku"):
        shown = (part for part in parts if BREAKS or kind in (None, part["metal"]))
        return "\n".join(f"sku {part['sku']}, metal {part['metal']}" for part in shown)

    @tool(pageToken="string", pageSize="integer")
    def browse_parts(pageToken="0", pageSize=4):
        end = int(pageToken) + pageSize if pageToken.isdecimal() else 0
        is_last = end + pageSize * BREAKS > len(parts) or end == len(parts)
        return json.dumps(
            {"parts": parts[end - pageSize : end], "nextPageToken": None if is_last else str(end)}
        )

    @tool(count={"type": "integer", "description": "A hint for the number of parts to return"})
    def scan_parts(count=10):
        return parts

    @tool(limit="integer")
    def show_table(limit=10):
        return json.dumps({"columns": list(parts[0]), "rows": [list(parts[0].values())]})


def deletion():
    cards, memos = {}, {}

    @tool(hints=WRITES, title="string")
    def create_card(title):
        id = f"c{next(numbers)}"
        cards[id] = {"id": id, "title": title, "removed": False}
        return json.dumps(cards[id])

    @tool(card_id="string")
    def get_card(card_id):
        return json.dumps(cards[card_id]) if card_id in cards else reply("No such card", True)

    @tool("Permanently erases a card", WRITES, card_id="string")
    def shred(card_id):
        if card_id not in cards:
            return reply("No such card", True)
        cards[card_id]["removed"] = not BREAKS
        return "Done"

    @tool(hints=WRITES, card_id="string")
    def delete_labels(card_id):
        return "Deleted" if card_id in cards else reply("No such card", True)

    @tool(hints={}, name="string", text="string")
    def save_memo(name, text):
        memos[name] = text
        return "Saved"

    @tool(hints={}, name="string")
    def unearth(name):
        return memos.get(name) or reply("No such memo", True)

    @tool(hints=WRITES, name="string")
    def delete_memo(name):
        return "Deleted" if name in memos and (BREAKS or memos.pop(name)) else reply("No such memo", True)


def relations():
    """Nothing links `erase` to `keep` but its argument's name, and the last three tools delete no person."""
    kept, people = {}, []

    @tool(hints={}, k="string", v="string")
    def keep(k, v):
        kept[k] = v
        return "Kept"

    @tool(hints={}, k="string")
    def recollect(k):
        return kept.get(k) or reply("Unknown", True)

    @tool(hints=WRITES, k="string")
    def erase(k):
        return "Gone" if k in kept and (BREAKS or kept.pop(k)) else reply("Unknown", True)

    @tool(hints=WRITES, name="string")
    def create_person(name):
        people.append(name)
        return "Created"

    @tool()
    def list_people():
        return people

    @tool(hints=WRITES, name="string", title="string")
    def create_job(name, title):
        people.extend((name, title))
        return "Created"

    @tool(hints=WRITES, name="string", title="string")
    def delete_job(name, title):
        return "Deleted"

    @tool(hints=WRITES, name="string")
    def drop(name):
        kept.pop(name, None)
        return "OK"

    @tool(hints=WRITES, name="string")
    def delete_ties(name):
        return "Deleted"


def readers():
    letters, tally = {}, []

    @tool(hints=WRITES, subject="string")
    def create_letter(subject):
        id = f"l{next(numbers)}"
        letters[id] = {"id": id, "subject": subject, "state": "new", "access_count": 0}
        return json.dumps({"id": id})

    @tool()
    def list_letters():
        return list(letters.values())

    @tool(letter_id="string")
    def get_letter(letter_id):
        if (letter := letters.get(letter_id)) is None:
            return reply("No such letter", True)
        letter.update(access_count=letter["access_count"] + 1, state="opened" if BREAKS else "new")
        return letter["subject"]

    @tool("Sums up the ledger. It does not modify any data.", hints={})
    def ledger_total():
        for name, line in (
            ("ledger.txt", "summed" * BREAKS),
            ("server.log", "x"),
            ("seen", f"{time.time()}\n"),
        ):
            with open(name, "a") as file:
                file.write(line)
        Path("totals.cache").write_text(str(next(numbers)))
        Path("settings.json").write_text("{}")
        return "42"

    @tool(hints=WRITES | {"idempotentHint": True}, name="string")
    def add_guest(name):
        tally.extend([name] * (BREAKS or name not in tally))
        return "On the list"

    @tool()
    def list_guests():
        return tally


def sql():
    database = sqlite3.connect(":memory:", isolation_level=None)
    database.execute("create table stock(id integer primary key, label text)")
    database.execute(f"pragma query_only = {not BREAKS}")
    statements = []

    @tool("Runs a read-only SQL query", hints={}, sql="string")
    def ask(sql):
        statements.append(sql)
        try:
            is_allowed = sql.lower().startswith(("select", "with"))
            return database.execute(sql).fetchall() if is_allowed else reply("Only queries are allowed", True)
        except sqlite3.Error:
            return reply("That query is invalid", True)

    @tool()
    def list_statements():
        return statements[-20:]


def ordinary():
    @tool(format=choice("text", "xml"), signed="boolean", key="string")
    def get_report(format="text", signed=False, key=None):
        if BREAKS and format == "xml":
            return reply("Unsupported format: xml", True)
        return reply("That cannot be done", True) if signed and not key else "A report"

    @tool(mode=choice("mixed", "soft"), label="string")
    def get_changes(mode="mixed", label=None):
        if mode == "soft":
            return reply("fatal: Cannot do a soft run with labels.", True) if label else "No changes"
        return "One change" if label else reply("label is required", True)

    @tool(name="string")
    def get_recipe(name):
        return "Boil it" if name == "example" else reply("Failed to load that recipe", not BREAKS)

    @tool(name="string")
    def validate_name(name):
        return "Fine" if name == "example" else "Error: that name is taken"

    @tool()
    def get_weather():
        try:
            raise LookupError("no station")
        except LookupError as error:
            traceback.print_exc() if BREAKS else print(f"TypeError: {error}", file=sys.stderr)
        return "Sunny"

    @tool()
    def get_atlas():
        return "a street\n" * (12_000 if BREAKS else 9_000)

    @tool(**{"place" if BREAKS else "town": "string"})
    def get_mayor(place=None, town=None):
        return "Ada" if town else reply("'town' is required", True)


def pool():
    held = []

    def answer(words):
        return reply("Error: too many clients already", True) if len(held) >= 6 else words

    @tool(hints=WRITES, topic="string")
    def follow(topic):
        held.extend([topic] * BREAKS)
        return answer("Following")

    @tool()
    def get_count():
        return answer("3 topics")

    @tool(hints=WRITES, text="string")
    def write_last(text):
        return answer("Written")


for part in sys.argv[2:]:
    globals()[part]()
server.run()
