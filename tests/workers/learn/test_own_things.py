import asyncio
import time
from itertools import count

import pytest

from farm.sandbox.refusals import Refusal
from tests.workers.learn.functions import FunctionServer, reached

THE_USERS = {".", "/work", "diary.txt", "/work/diary.txt", "main", "inbox", "1", 1, 0, 2}


def users_server():
    """Each writer succeeds only on a thing of the user's."""
    server = FunctionServer()

    def attempt(value):
        return "Done" if value in THE_USERS else f"Error: {value} not found. Available: inbox, main"

    @server.tool
    def list_things():
        return {"files": ["diary.txt"], "branches": ["main"], "notes": [{"id": 1}], "token": "s3cret-value-1"}

    @server.tool
    def read_file(path):
        return attempt(path)

    @server.tool
    def commit(message, repo_path="."):
        return attempt(repo_path)

    @server.tool
    def append_to_file(path, text):
        return attempt(path)

    @server.tool
    def checkout(branch: "Such as 'main'"):  # noqa: F722
        return attempt(branch)

    @server.tool
    def update_note(note_id: int):
        return attempt(note_id)

    @server.tool
    def toggle_item(index: int):
        return attempt(index)

    @server.tool
    def mute(mailbox):
        return attempt(mailbox)

    return server


async def test_a_tool_gets_the_users_things_where_nothing_else_works():
    server = users_server()
    assert reached(await server.learn()) == set(server.handlers)
    assert "s3cret" not in repr(server.sent)


async def test_a_thing_that_the_run_made_is_preferred():
    server, folders = FunctionServer(), {".", "work"}
    server.tool(lambda: {"directories": sorted(folders)}, "list_directories")
    server.tool(lambda path: folders.add(path) or "Made", "create_directory")
    server.tool(lambda path: "Done" if path in folders else "Error: no such folder", "tidy_directory")
    server.tool(lambda repo_path=".": "Done" if repo_path in folders else "Error: no such folder", "commit")
    assert reached(await server.learn()) == set(server.handlers)
    sent = server.arguments_of("tidy_directory") + server.arguments_of("commit")
    assert all(each and str(*each.values()).startswith("gf") for each in sent)


async def test_the_users_own_arguments_are_sent_as_they_are():
    server = users_server()
    learned = await server.learn(given={"checkout": {"branch": "main"}})
    assert learned.tools["checkout"].reached and all(
        each == {"branch": "main"} for each in server.arguments_of("checkout")
    )


async def test_a_count_is_not_taken_for_the_id_of_a_new_thing():
    server, notes = FunctionServer(), {1: "a", 2: "b", 3: "c", 9: "d", 5: "e", 6: "f", 7: "g"}

    @server.tool
    def add_note(text):
        notes[100 + len(notes)] = text
        return f"Saved. Total {len(notes)}"

    @server.tool
    def edit_note(note_id: int):
        return "Edited" if note_id in notes else "Note not found"

    assert not any(call.save for call in (await server.learn()).tools["edit_note"].setup)


async def test_only_one_thing_of_the_users_is_deleted():
    server, notes = FunctionServer(), ["n-1", "n-2", "n-3"]

    @server.tool
    def list_notes():
        return [{"id": each} for each in notes]

    @server.tool
    def delete_note(note_id):
        return str(notes.remove(note_id)) if note_id in notes else "Note not found"

    assert (await server.learn()).tools["delete_note"].uses_up_anothers and len(notes) == 2


async def test_a_reader_gets_no_statement_that_writes_and_no_file_that_it_asks_for():
    server = FunctionServer()

    @server.tool
    def query(sql: "SQL, such as SELECT, INSERT or CREATE"):  # noqa: F722
        return "Error: try 'DELETE FROM users'"

    @server.tool
    def get_picture(**given):
        return "Error: 'filename' is required"

    await server.learn()
    assert {each["sql"].split()[0] for each in server.arguments_of("query")} <= {"SELECT", "SHOW"}
    assert not any(server.arguments_of("get_picture"))


def notes_server(by_name):
    server, notes, numbers = FunctionServer(), {"n-0": "The user's"}, count(1)

    @server.tool
    def create_note(name):
        notes[key := name if by_name else f"n-{next(numbers)}"] = ""
        return {"id": key}

    server.tool(lambda: [{"id": each} for each in notes], "list_notes")
    server.tool(lambda note_id: "A note" if note_id in notes else "Note not found", "get_note")
    server.tool(lambda note_id, text: "Done" if note_id in notes else "Note not found", "edit_note")
    server.tool(
        lambda note_id: "Note not found" if notes.pop(note_id, None) is None else "Done", "delete_note"
    )
    return server, notes


@pytest.mark.parametrize("by_name", [False, True])
async def test_wherever_learning_is_interrupted_what_it_made_is_deleted(by_name):
    whole, notes = notes_server(by_name)
    await whole.learn()
    assert list(notes) == ["n-0"]
    for calls in range(1, len(whole.sent)):
        server, notes = notes_server(by_name)
        server.on_call = lambda: len(server.sent) == calls and learning.cancel()  # noqa: B023
        learning = asyncio.ensure_future(server.learn())
        with pytest.raises(asyncio.CancelledError):
            await learning
        assert list(notes) == ["n-0"], f"after {calls} calls of {server.sent}"


async def test_where_most_tools_wait_for_a_blocked_host_the_rest_are_not_waited_for():
    server = FunctionServer()
    server.refused, server.on_call = [Refusal("blocked", "db:5432")], lambda: time.sleep(0.3)
    for number in range(20):
        server.tool(lambda: "Error: cannot connect", f"get_{number}")
    learned = await server.learn(secs=4)
    assert len(server.sent) <= 4 and [tool.blocked for tool in learned.tools.values()] == ["db:5432"] * 20
