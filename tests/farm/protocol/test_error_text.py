import json
import random

import pytest

from farm.errors import FarmError
from farm.protocol.error_text import ErrorText

ERRORS = [
    "Document example.docx does not exist",
    "Error: no such table: people",
    "Error executing tool add: boom",
    "Database error: near 'x': syntax error",
    "KeyError: 'name'",
    "ENOENT: no such file or directory, open 'a'",
    "Failed to add the picture: bad header",
    "Invalid table index. The document has 0 tables (0--1).",
    "Task 'a b' not found.",
    "Image file not found: a.png",
    "No note with id 7",
    "No presentation is currently loaded",
    "Could not reach the store",
    "Errors:\n  a.md: File not found",
    "Completed with 1 errors\n\nProcessed 1 files",
    "a.txt: Error - ENOENT: no such file",
    "❌ That went badly",
    "**Error:** the key is wrong",
    "Parameter 'rows' must be positive",
    "A table with that name already exists",
    "Login failed: wrong password",
    "Please provide either text or an index",
    "Traceback (most recent call last):\n  File 'a.py'\nKeyError: 1",
    "错误：文件不存在",
    "Vérifiez les tâches : " + json.dumps([{"code": "invalid_type", "path": [0], "message": "No"}], indent=2),
    "找不到ID為 `7` 的任務。",
    "# Update Result\n\n## System Error\n\nThe task is gone.",
    '"Error: nothing there"',
    {"success": False, "error": "No account is linked"},
    {"ok": False, "rows": [1]},
    {"error": "No slide 9", "available_slides": [0]},
    {"error": {"code": 404}},
    {"status": "error", "message": "Request not found"},
    {"status": "task_not_found", "message": "No such task"},
    {"result": "Document a.docx does not exist"},
    {"/tmp/a.txt": {"result": "error", "reason": "Stale hash"}},
    [{"error": "no such column"}],
]
SUCCESSES = [
    "",
    "09:14 started\n09:15 Error: disk not found, retried\n09:16 done",
    "ERROR: disk full\nINFO: retried\nINFO: done",
    "app.py:3: error: name is not defined\napp.py:9: error: bad type",
    "Found 2 results:\n- Error: file not found\n- Page does not exist",
    "Note 3: the key was not found",
    "No results found",
    "❌ User declined to answer.",
    "No tasks found for this project.",
    "No errors: all is well",
    "Errors: 0",
    "Error handling in Python\n\nA guide.",
    "12 passed, 1 failed",
    "Created the note. It cannot be edited for an hour.",
    "Dear bank",
    "[]",
    {"success": True, "error": None},
    {"id": "job-1", "status": "failed", "error": "Out of memory"},
    {"valid": False, "errors": ["line 3"], "checked": 12},
    {"results": [{"title": "Error: not found", "success": False}]},
    {"error": None, "rows": []},
    {"errors": [], "warnings": []},
    [{"level": "error", "message": "Failed to start"}],
]


def as_text(reply):
    return reply if isinstance(reply, str) else json.dumps(reply)


@pytest.mark.parametrize("reply", ERRORS, ids=as_text)
def test_an_error_in_words_is_recognised(reply):
    assert ErrorText().in_text(as_text(reply)) == as_text(reply)
    assert ErrorText(built_in=False).in_text(as_text(reply)) is None


@pytest.mark.parametrize("reply", SUCCESSES, ids=as_text)
def test_data_that_holds_such_words_is_no_error(reply):
    assert ErrorText().in_text(as_text(reply)) is None


@pytest.mark.parametrize("reply", ERRORS, ids=as_text)
def test_an_echo_is_no_error(reply):
    if reply not in ('"Error: nothing there"', [{"error": "no such column"}]):
        assert ErrorText().in_text(as_text(reply), sent={"text": as_text(reply)}) is None


def test_an_error_that_quotes_us_is_still_one():
    assert ErrorText().in_text("Document not found does not exist", sent={"name": "not found"})
    assert ErrorText().in_text("Document a.docx does not exist", sent={"name": "a.docx"})


def test_a_tool_for_logs_may_show_an_exception_but_not_refuse():
    assert not ErrorText().in_text("KeyError: 'user'", tool="read_log")
    assert ErrorText().in_text("KeyError: 'user'", tool="login")
    assert ErrorText().in_text("Error: no such service", tool="read_log")


def test_structured_content_counts():
    assert ErrorText().in_text("Done", {"success": False})


def test_a_pattern_adds_to_the_rules_or_stands_alone():
    assert ErrorText(pattern="^Nope").in_text("Nope") and ErrorText(pattern="^Nope").in_text("Error: x")
    alone = ErrorText(built_in=False, pattern="^Nope")
    assert alone.in_text("Nope") and not alone.in_text("Error: x")
    with pytest.raises(FarmError, match="--error-text is not a regular expression"):
        ErrorText(pattern="(")


def test_what_was_learned_holds_for_its_tool_alone():
    rule = ErrorText(learned={"get": "^Nobody here"}, trusted=frozenset({"read"}))
    assert rule.in_text("Nobody here", tool="get") and not rule.in_text("Nobody here", tool="read")
    assert rule.in_text("Error: x", tool="get") and not rule.in_text("Error: x", tool="read")


def test_any_text_is_judged_without_raising():
    rng = random.Random(1)
    pieces = ["error", " ", "a ", ":", "{", '"', "[", "not ", "\n", "\ud800", "'", ".", "no ", "1"]
    for _ in range(500):
        text = "".join(rng.choices(pieces, k=rng.choice((3, 30, 3000))))
        assert ErrorText().in_text(text, sent={"a": text[:9]}) in (None, text)
