"""Unhandled exceptions are told from refusals, and one fault keeps one signature."""

import pytest

from farm.client import Bearer, Stdio
from farm.meaning.runtimes import escaped_family, family_of, mistake_in
from tests.support import PYTHON_SDK
from workers.fuzz.cases.steps import Case, Step
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.oracles import RULES, Contracts, judge
from workers.fuzz.oracles.traces import fatal_trace, read_trace
from workers.fuzz.oracles.wording import headline, without_echoes
from workers.fuzz.runner import CaseRunner, RunnerConfig
from workers.worker import Access

THROWN = {
    "Error executing tool t: list index out of range": "index",
    "Error executing tool t: 'mile'": "key",
    "Error: Cannot read properties of undefined (reading 'id')": "null id",
    "RangeError: Invalid time value": "overflow",
    "Error executing tool t: Python int too large to convert to C int": "overflow",
    "panic recovered: runtime error: invalid memory address or nil pointer dereference": "null",
    "called `Option::unwrap()` on a `None` value": "null",
    "attempt to subtract with overflow": "overflow",
    "java.lang.IllegalStateException: Queue full": "IllegalStateException",
    "Index 3 out of bounds for length 3": "index",
    "System.NullReferenceException: Object reference not set to an instance of an object.": "null",
}
REFUSED = [
    "File not found: a.txt",
    "Cannot divide by zero",
    "Division by zero is not allowed",
    "Error: index out of range: there are 3 items",
    "ValueError: amount must be positive",
    "Invalid date: day is out of range for month",
    "Invalid JSON: Expecting value: line 1 column 1 (char 0)",
    "ENOENT: no such file or directory, open 'x'",
    "java.lang.IllegalArgumentException: size must be positive",
    "Variable x is not defined in this sheet",
]
TRACEBACK = """Traceback (most recent call last):
  File "/srv/app.py", line {line}, in price
    return total / {divisor}
           ~~~~~~^~~~~~~~~~
ZeroDivisionError: {words}
"""


@pytest.mark.parametrize(
    "record",
    [
        "[12/31/26 06:12:56] Error calling tool 'price'",
        "2026-12-31 06:12:56,120 - app - ERROR - price failed",
        "INFO:mcp.server:Processing request",
        "                    INFO     Processing request",
    ],
)
def test_an_exceptions_message_ends_where_the_logs_next_record_starts(record):
    stderr = TRACEBACK.format(line=3, divisor="count", words="no items\nin the basket") + record
    assert read_trace(stderr).headline == "ZeroDivisionError: no items in the basket"


@pytest.mark.parametrize("text", [*THROWN, *REFUSED])
def test_families(text):
    assert family_of(text) == THROWN.get(text)


@pytest.mark.parametrize(
    ("text", "family"),
    [
        ("Failed to add a row: list index out of range", "index"),
        ("Error reading the sheet: 'total'", "key"),
        ("Could not average: division by zero", "division"),
        ('{"error": "Lookup failed: \'NoneType\' object is not subscriptable"}', "null"),
        ("Error: unknown style: 'bold'", None),
        ("Cannot open that repository: 'utf-8' codec can't encode character", None),
        ("Error executing tool t: embedded null byte", None),
        ('Database error: unrecognized token: "\'"', None),
        ("Error: Unexpected end of JSON input", None),
        ("error processing request: ERROR: LIMIT must not be negative (SQLSTATE 2201W)", None),
        ("La base a refusé la valeur (SQLSTATE 23505)", None),
        ('查询失败：syntax error at or near "x"', None),
        ("échec de la requête: no such column: x", None),
        ("Invalid settings: maximum recursion depth exceeded", None),
    ],
)
def test_a_mistake_counts_however_it_is_wrapped_and_an_error_about_the_input_does_not(text, family):
    assert (escaped_family(text), mistake_in(text)) == (family, family)


def test_an_error_about_the_input_that_nobody_caught_is_still_an_exception():
    for text in (
        "Unexpected end of JSON input",
        "Exceeds the limit (4300 digits) for integer string conversion: x",
    ):
        assert (escaped_family(f"Error executing tool t: {text}"), mistake_in(text)) == ("parse", None)


def test_a_headline_holds_no_json():
    issues = '[\n {"code": "invalid_type", "path": ["params", "arguments"], "message": "Expected object"}\n]'
    assert headline(issues) == "params.arguments: Expected object"
    assert headline('Failed: {"error": {"message": "No luck"}}') == "Failed: No luck"


GROUP = """  + Exception Group Traceback (most recent call last):
  |   File "/v/lib/python3.12/site-packages/mcp_server_x/server.py", line 9, in serve
  |     await server.run(reader, writer{option})
  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File "/v/lib/python3.12/site-packages/mcp/server/lowlevel/server.py", line 7, in _handle
    |     await handler(request)
{frames}    | {raised}
    +------------------------------------
"""
OWN_FRAMES = """    |   File "/v/lib/python3.12/site-packages/mcp_server_x/server.py", line 31, in get
    |     return await client.get(url)
    |   File "/v/lib/python3.12/site-packages/httpx/_client.py", line 5, in get
    |     raise InvalidURL(error)
"""


def test_a_group_hides_no_cause_and_a_server_is_told_from_the_sdk_whatever_its_name():
    own = read_trace(GROUP.format(option="", frames=OWN_FRAMES, raised="httpx.InvalidURL: No host"))
    sdk, asked_for = (
        read_trace(GROUP.format(option=option, frames="", raised="KeyError: 'id'"))
        for option in ("", ", raise_exceptions=True")
    )
    assert (own.headline, own.location.line, own.in_framework) == ("httpx.InvalidURL: No host", 31, False)
    assert (sdk.headline, sdk.signature != own.signature) == ("KeyError: 'id'", True)
    assert [each.symptom(RULES["crash"]).in_sdk for each in (own, sdk, asked_for)] == [False, True, False]


def test_only_an_exception_that_left_the_main_module_is_fatal():
    logged = TRACEBACK.format(line=7, divisor="n", words="division by zero")
    assert fatal_trace(logged) is None
    assert (
        fatal_trace(logged.replace("in price", "in <module>")).headline
        == "ZeroDivisionError: division by zero"
    )


def test_a_raise_of_the_servers_own_is_on_purpose_unless_it_passes_on_a_mistake():
    def trace(words):
        return read_trace(
            f'  File "/srv/app.py", line 7, in f\n    raise ValueError(why)\nValueError: {words}\n'
        )

    assert trace("No such unit").raised_on_purpose
    assert not trace("Failed to convert: list index out of range").raised_on_purpose
    assert not read_trace(TRACEBACK.format(line=7, divisor="n", words="division by zero")).raised_on_purpose


def test_an_echo_of_our_own_input_is_no_evidence():
    sent = "x is not a function"
    assert family_of(f"No page {sent}") and not family_of(without_echoes(f"No page {sent}", {"title": sent}))


def test_a_signature_follows_the_code_and_not_the_line_number_or_the_message():
    def signature(line=7, divisor="count", words="division by zero"):
        return read_trace(TRACEBACK.format(line=line, divisor=divisor, words=words)).signature

    assert signature() == signature(line=90) == signature(words="float division by zero")
    assert signature() != signature(divisor="weight")


async def test_what_the_python_sdk_hides_is_read_from_its_log():
    calls = [
        ("days_from_now", {"days": 10**8}),
        ("days_from_now", {"days": 10**30}),
        ("median", {"values": []}),
        ("word_stats", {"text": ""}),
        ("lookup", {"key": "nowhere"}),
    ]
    runner = CaseRunner(
        RunnerConfig(Access(Stdio([*PYTHON_SDK, "--faulty"], protocol="2026-07-28"), 30, 60), (), 0, 0),
        Bearer(),
    )
    try:
        steps = [Step("request", "tools/call", {"name": name, "arguments": given}) for name, given in calls]
        [near], [far], [median], [output], refusal = [
            (await runner.run(Case((step,), "", ""))).symptoms for step in steps
        ]
    finally:
        await runner.aclose()
    assert near.signature == far.signature != median.signature
    assert (median.summary, output.rule.name, refusal) == (
        "IndexError: list index out of range",
        "output-schema",
        (),
    )


RAISED = '  File "/srv/app.py", line 7, in f\n    raise ValueError("division by zero")\nValueError: division by zero\n'


@pytest.mark.parametrize(
    ("words", "arguments", "stderr", "is_a_slip"),
    [
        ("division by zero", {"a": 1, "b": 0}, "", False),
        ("Error: division by zero", {"term": "4 / 0.0"}, "", False),
        ("Error executing tool t", {"b": 0}, RAISED, False),
        ("division by zero", {"values": []}, "", True),
        ("float division by zero", {"b": 0}, "", True),
        ("Error executing tool t: division by zero", {"b": 0}, "", False),
        ("division by zero", {"b": 0}, TRACEBACK.format(line=7, divisor="b", words="division by zero"), True),
        ("sqlite3.OperationalError: no such column: x", {}, "", True),
    ],
)
def test_a_refusal_in_an_exceptions_words_takes_more_evidence(words, arguments, stderr, is_a_slip):
    message = {"id": 1, "method": "tools/call", "params": {"name": "t", "arguments": arguments}}
    call = Exchange(Step("request", "tools/call"), message, b"")
    result = {"content": [{"type": "text", "text": words}], "isError": True}
    call.take({"jsonrpc": "2.0", "id": 1, "result": result}, b"")
    symptoms, _ = judge(Transcript("2025-11-25", [call], stderr=stderr), Contracts(()))
    assert [each.rule.name for each in symptoms] == ["internal-error"] * is_a_slip
