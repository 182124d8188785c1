import asyncio
import itertools
import re
import sqlite3
import uuid
from datetime import datetime

import pytest

from farm.client import Tool
from tests.workers.learn.functions import FunctionServer, Refusal, chain, reached
from workers.learn.layout import lay_out

WORDINGS = {
    "json": lambda kind, number: {"ok": True, kind: {"id": number}},
    "label": lambda kind, number: f"Done.\nID: {number}",
    "prose": lambda kind, number: f"Created {kind} {number} for you.",
    "hash": lambda kind, number: f"Opened #{number}",
    "table": lambda kind, number: f"| Title | ID |\n|---|---|\n| x | {number} |",
}
IDS = {
    "number": lambda n: str(n + 100),
    "prefixed": lambda n: f"it-{n}",
    "uneven": lambda n: f"c{n}{'7' * (7 + n % 3)}",
    "uuid": lambda n: str(uuid.UUID(int=n * 7**40, version=4)),
}


def tracker(wording=WORDINGS["json"], new_id=IDS["prefixed"]):
    server, numbers = FunctionServer(), itertools.count(1)
    server.parents = parents = {}

    def make(kind, parent_kind=None, parent=None):
        if parent_kind and (parent_kind, parent) not in parents:
            raise Refusal(f"No {parent_kind} {parent}")
        parents[kind, (number := new_id(next(numbers)))] = parent
        return wording(kind, number)

    @server.tool
    def get_comment(comment_id, issue_id):
        if parents.get(("comment", comment_id)) != issue_id:
            raise Refusal("That comment is not in that issue")
        return "Nice"

    @server.tool
    def add_comment(issue_id, body):
        return make("comment", "issue", issue_id)

    @server.tool
    def link_issues(issue_id, other_issue_id):
        if (
            issue_id == other_issue_id
            or not {("issue", issue_id), ("issue", other_issue_id)} <= parents.keys()
        ):
            raise Refusal("Two issues are needed")
        return "Linked"

    @server.tool
    def create_issue(project_id, title):
        return make("issue", "project", project_id)

    @server.tool
    def delete_issue(issue_id):
        return "Gone" if parents.pop(("issue", issue_id), None) else "Issue not found"

    @server.tool
    def create_project(name):
        return make("project")

    return server


@pytest.mark.parametrize("new_id", IDS)
@pytest.mark.parametrize("wording", WORDINGS)
async def test_chains_are_as_deep_as_the_server_needs_however_it_words_an_id(wording, new_id):
    server = tracker(WORDINGS[wording], IDS[new_id])
    learned = await server.learn()
    assert reached(learned) == set(server.handlers)
    assert chain(learned, "get_comment") == ["create_project", "create_issue", "add_comment"]
    assert chain(learned, "link_issues") == ["create_project", "create_issue", "create_issue"]


async def test_a_seed_gives_the_same_result_though_names_and_ids_differ():
    server = tracker()
    assert await server.learn() == await server.learn()


async def test_what_a_call_uses_up_is_made_on_each_turn_and_the_rest_once():
    server = tracker()
    learned = await server.learn()
    layout = lay_out(learned.tools)
    assert [call.tool for call in layout.flows["delete_issue"]] == ["create_issue", "delete_issue"]
    assert [call.tool for call in layout.flows["add_comment"]] == ["add_comment"]
    assert "create_issue" not in layout.flows and {call.tool for call in layout.teardown} == {"delete_issue"}
    assert sum(kind == "issue" for kind, _ in server.parents) <= 2


@pytest.mark.parametrize(
    "listing",
    [
        "Found 1 city:\n- Oslo-Nord (12 stops)",
        "Cities: Oslo-Nord, Bergen, Bodo",
        "| City | Stops |\n|---|---|\n| Oslo-Nord | 12 |",
        {"cities": {"Oslo-Nord": {"stops": 12}}},
        [{"name": "Oslo-Nord"}],
        "[{'name': 'Oslo-Nord'}]",
    ],
    ids=str,
)
async def test_values_come_from_listings_of_any_form(listing):
    server = FunctionServer()

    @server.tool
    def get_timetable(city_name):
        return "Every hour" if city_name == "Oslo-Nord" else f"City {city_name} does not exist"

    @server.tool
    def list_cities():
        return listing

    assert reached(await server.learn()) == {"get_timetable", "list_cities"}


async def test_values_come_from_resources_and_completions():
    server = FunctionServer(
        resources_list=lambda _: {"resources": [{"uri": "memo://m-77"}]},
        resources_templates_list=lambda _: {
            "resourceTemplates": [{"uriTemplate": "memo://{memo_id}"}, {"uriTemplate": "team://{team}"}]
        },
        completion_complete=lambda params: {
            "completion": {"values": ["Otters"] * (params["argument"]["name"] == "team")}
        },
    )

    @server.tool
    def get_memo(memo_id):
        return "Hi" if memo_id == "m-77" else "Memo not found"

    @server.tool
    def show_roster(team):
        return "Ada" if team == "Otters" else "Team not found"

    assert reached(await server.learn()) == {"get_memo", "show_roster"}


@pytest.mark.parametrize(
    ("about", "refusal", "pattern"),
    [
        ("In 24-hour format (HH:MM)", "No", r"\d\d:\d\d"),
        ("", "Expected DD/MM/YYYY", r"\d\d/\d\d/\d{4}"),
        ("Local ('near') or remote ('far')", "No", "near|far"),
        ("", "Must be one of: gold, silver", "gold|silver"),
        ("", "Not valid JSON", r"\{.*\}"),
        ('Such as [{"kind": "a"}]', "No", r'\[\{"kind": "a"\}\]'),
        ("The cell range", "No", "A1:B2"),
        ("", "It must be at least 40 characters", ".{40,}"),
    ],
)
async def test_descriptions_and_refusals_give_formats_and_choices(about, refusal, pattern):
    server = FunctionServer()

    @server.tool
    def check_value(wanted: about):
        if not re.fullmatch(pattern, wanted):
            raise Refusal(refusal)
        return "Fine"

    assert reached(await server.learn()) == {"check_value"}


async def test_refusals_give_extensions_and_missing_fields():
    server = FunctionServer()

    @server.tool
    def save_drawing(path):
        return "Saved" if path.endswith(".dxf") else "Error: the file must end in .dxf"

    @server.tool
    def find_person(email=None, phone=None):
        return "Ada" if phone else "Error: phone is required"

    @server.tool
    def get_forecast(**undeclared):
        return str(datetime.fromisoformat(undeclared["date"])) if undeclared else "Error: 'date' is required"

    assert reached(await server.learn()) == set(server.handlers)


async def test_sql_suits_the_tool_and_the_tables():
    server, database = FunctionServer(), sqlite3.connect(":memory:")

    def sql_tool(name, verbs):
        def handler(query: f"A {verbs} statement in SQL"):
            try:
                return (
                    str(database.execute(query).fetchall())
                    if query.split()[0] in verbs
                    else "Error: not here"
                )
            except sqlite3.Error as error:
                return f"Database error: {error}"

        handler.__name__ = name
        server.tool(handler)

    for name, verbs in {
        "read_query": "SELECT",
        "write_query": "INSERT or UPDATE",
        "create_table": "CREATE",
    }.items():
        sql_tool(name, verbs)
    learned = await server.learn()
    assert reached(learned) == set(server.handlers)
    assert chain(learned, "read_query") == chain(learned, "write_query") == ["create_table"]


async def test_state_that_no_argument_names_is_set_up():
    server, state = FunctionServer(), set()

    @server.tool
    def login():
        state.add("in")
        return "Welcome"

    @server.tool
    def add_line(text):
        return "Added" if state else "Error: call login first"

    assert chain(await server.learn(), "add_line") == ["login"]


async def test_an_id_that_only_a_listing_shows_is_found_beside_our_name():
    server, notes = FunctionServer(), {7: "The user's"}

    @server.tool
    def add_note(text):
        notes[max(notes) + 1] = text
        return "Saved"

    @server.tool
    def list_notes():
        return [{"id": number, "text": text, "folder_id": 3} for number, text in notes.items()]

    @server.tool
    def pin_note(note_id: int):
        return "Pinned" if note_id in notes else "Note not found"

    @server.tool
    def pin_folder(folder_id: int):
        return "Pinned" if folder_id == 3 else "Folder not found"

    learned = await server.learn()
    assert chain(learned, "pin_note") == ["add_note", "list_notes"] and learned.tools["pin_note"].reached
    assert {"note_id": 7} not in server.arguments_of("pin_note")


async def test_a_miss_in_any_words_is_told_from_a_hit_by_asking_for_what_does_not_exist():
    server = FunctionServer()

    @server.tool
    def list_users():
        return [{"id": "u-1"}]

    @server.tool
    def get_user(user_id):
        return "Ada" if user_id == "u-1" else f"Leider kenne ich {user_id} nicht"

    @server.tool
    def get_order(order_id):
        return "Sorry, nothing here"

    @server.tool
    def read_message(user_id):
        if user_id != "u-1":
            raise Refusal("No such user")
        return "Error: my printer is broken"

    learned = await server.learn()
    assert reached(learned) == {"list_users", "get_user", "read_message"}
    assert learned.tools["get_order"].why_not == "Sorry, nothing here"
    assert learned.error_text.in_text("Leider kenne ich u-9 nicht", tool="get_user")


async def test_a_default_path_and_a_name_with_no_latin_word_are_taken():
    server = FunctionServer()
    schema = {"properties": {"path": {"default": "cases"}, "名前": {}}, "required": ["path", "名前"]}
    server.tools = [Tool("list_names", {}), Tool("list_cases", schema)]
    server.handlers = {
        "list_names": lambda: ["a"],
        "list_cases": lambda path, **_: f"Error: {path}" * (path != "cases") or "1",
    }
    assert reached(await server.learn()) == {"list_names", "list_cases"}


async def test_a_slow_server_gets_a_bounded_time():
    server = tracker()
    server.call = lambda *_: asyncio.sleep(100)
    learned = await server.learn(secs=0.05)
    assert "limit of 0.05 s" in learned.cut_short and not reached(learned)


async def test_a_tool_that_refuses_everything_gets_a_bounded_number_of_calls():
    server, count = FunctionServer(), itertools.count()

    @server.tool
    def find_it(a, b, c, d: int):
        raise Refusal(f"Try '{'xyz'[next(count) % 3] * (next(count) + 2)}'")

    assert (await server.learn()).calls <= 90


async def test_a_refusal_is_not_sent_back_to_pass_for_an_echo():
    server = FunctionServer()

    @server.tool
    def manage_links(operation, text):
        return {"error": "Shape does not contain text"}

    assert reached(await server.learn()) == set()
