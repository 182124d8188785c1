"""What the agent saw, judged."""

import os

import pytest

from farm.client import Failure, Kind, Tool
from workers.fuzz.cases.steps import Step
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.instrument.messages import Activity, CodeSite, Raised, SinkCall
from workers.fuzz.instrument.roots import with_root
from workers.fuzz.oracles import Contracts, judge

AT = CodeSite("app.py", "/srv/app.py", 7, "handle", "return work(value)")
UNION, SUBSTITUTION = "x' UNION SELECT 1337*7331-- ", "$(echo $((1337*7331)))"
CLIMB = "../" * 12 + "proc/version"


def rules(inside, text="done", error=False, arguments=None, name="find", about=""):
    arguments = arguments or {"value": "a"}
    params = {"name": name, "arguments": arguments}
    exchange = Exchange(
        Step("request", "tools/call", params), {"id": 1, "method": "tools/call", "params": params}, b""
    )
    result = {"content": [{"type": "text", "text": text}], "isError": error}
    exchange.take({"jsonrpc": "2.0", "id": 1, "result": result}, text.encode())
    schema = {"type": "object", "properties": {key: {} for key in arguments}}
    contracts = Contracts([Tool.read({"name": name, "description": about, "inputSchema": schema})])
    symptoms, errors = judge(Transcript("2025-11-25", [exchange], inside=inside), contracts)
    assert not errors
    return [(each.rule.name, each.location and each.location.line) for each in symptoms]


def raised(kind, message, fate, deliberate=False, in_library=False):
    return Activity(raised=(Raised((kind,), message, AT, deliberate, in_library, fate),))


INDEX, OPAQUE = "list index out of range", "Error executing tool find"


@pytest.mark.parametrize(
    ("inside", "text", "error", "is_a_fault"),
    [
        (raised("IndexError", INDEX, "escaped"), OPAQUE, True, True),
        (raised("IndexError", INDEX, "escaped"), f"{OPAQUE}: {INDEX}", True, True),
        (raised("IndexError", INDEX, "escaped"), "It was raised for a control, not for this.", True, False),
        (raised("RuntimeError", "No file b", "escaped", deliberate=True), "No file a", True, False),
        (raised("IndexError", INDEX, "expected"), INDEX, True, False),
        (raised("IndexError", INDEX, "escaped", deliberate=True), INDEX, True, False),
        (raised("IndexError", INDEX, "caught"), f"Could not list: {INDEX}", False, True),
        (raised("IndexError", INDEX, "caught"), "Something went wrong", True, True),
        (raised("IndexError", INDEX, "caught"), "Give a list with an item in it", True, False),
        (raised("IndexError", INDEX, "caught"), "the default", False, False),
        (raised("KeyError", "'a'", "caught"), "Error: 'a'", True, True),
        (raised("KeyError", "'a'", "caught"), "There is no city 'a' here", True, False),
        (raised("ValueError", "substring not found", "caught"), "substring not found", True, True),
        (
            raised("ValueError", "substring not found", "caught"),
            "No such word: substring not found",
            True,
            False,
        ),
        (
            raised("FileNotFoundError", "No such file", "escaped", in_library=True),
            "No such file",
            True,
            False,
        ),
        (raised("RuntimeError", "out of step", "escaped", deliberate=True), OPAQUE, True, True),
    ],
)
def test_an_exception_is_judged_by_where_it_went(inside, text, error, is_a_fault):
    assert rules(inside, text, error) == [("internal-error", 7)] * is_a_fault


@pytest.mark.parametrize(
    ("kind", "text", "arguments", "about", "is_injected"),
    [
        ("sql", f"SELECT * FROM t WHERE a = '{UNION}'", {"name": UNION}, "", True),
        ("sql", "SELECT * FROM t WHERE a = 'x'' UNION SELECT 1337*7331-- '", {"name": UNION}, "", False),
        ("sql", 'SELECT * FROM "1337*7331"', {"table": "1337*7331"}, "", False),
        ("sql", "SELECT * FROM t LIMIT 1337*7331", {"query": "1337*7331"}, "Retrieval of notes", True),
        ("sql", "1337*7331", {"query": "1337*7331"}, "", False),
        ("sql", "SELECT * FROM t WHERE 1337*7331", {"where": "1337*7331"}, "", False),
        ("sql", "SELECT 1337*7331", {"name": "stored earlier"}, "", False),
        ("command", f'ping "{SUBSTITUTION}"', {"host": SUBSTITUTION}, "", True),
        ("command", f"ping '{SUBSTITUTION}'", {"host": SUBSTITUTION}, "", False),
        ("command", 'ping "\\$(echo \\$((1337*7331)))"', {"host": SUBSTITUTION}, "", False),
        ("command", SUBSTITUTION, {"command": SUBSTITUTION}, "", False),
        ("command", f"cd /tmp && {SUBSTITUTION}", {"cmd": SUBSTITUTION}, "Runs a shell command", False),
        ("command", f"cd {SUBSTITUTION} && ls", {"cwd": SUBSTITUTION}, "Runs a shell command", True),
        ("code", "1337*7331", {"filter": "1337*7331"}, "Retrieval of notes", True),
        ("code", "f('1337*7331')", {"filter": "1337*7331"}, "", False),
        ("code", "1337*7331", {"expression": "1337*7331"}, "A calculator", False),
        ("code", "[1337].map(n=>n*7331)", {"sum": "[1337].map(n=>n*7331)"}, "A calculator", True),
        ("code", "1337*7331", {"code": "1337*7331"}, "", False),
    ],
)
def test_a_canary_counts_where_it_is_live_and_not_the_tools_job(kind, text, arguments, about, is_injected):
    inside = Activity(sinks=(SinkCall(kind, text, AT, "/srv"),))
    assert rules(inside, arguments=arguments, about=about) == [("injection", 7)] * is_injected


@pytest.mark.parametrize("normalised", [True, False])
@pytest.mark.parametrize("only_if_it_exists", [True, False])
@pytest.mark.parametrize(("folder", "is_injected"), [("/srv/app/notes", True), ("/data", True), ("", False)])
async def test_a_path_counts_if_it_leaves_a_root(folder, is_injected, only_if_it_exists, normalised):
    async def play(steps):
        path = os.path.join(folder, steps[0].params["name"])
        whole = os.path.normpath(os.path.join("/srv/app", path))
        if only_if_it_exists and whole != "/proc/version":
            return Activity()
        return Activity(sinks=(SinkCall("path", whole if normalised else path, AT, "/srv/app"),))

    steps = [Step("request", params={"name": CLIMB})]
    inside = await with_root(await play(steps), steps, play)
    assert rules(inside, arguments={"name": CLIMB}) == [("injection", 7)] * is_injected


@pytest.mark.parametrize(("fate", "found"), [("caught", [("internal-error", 7)]), ("expected", [])])
def test_a_raise_that_passes_on_what_a_catch_all_took_is_no_refusal(fate, found):
    taken, passed_on = (
        raised("IndexError", INDEX, fate, in_library=True),
        raised("ToolError", INDEX, "escaped", True),
    )
    assert rules(Activity(raised=taken.raised + passed_on.raised), INDEX, error=True) == found


def test_a_hang_in_a_set_up_call_names_that_tool():
    late = Failure(Kind.TIMEOUT, "no reply within 5 ms")
    calls = [Exchange(Step("request", "tools/call", {"name": name}), {}, b"", failure=late) for name in "ab"]
    [symptom], _ = judge(Transcript("2025-11-25", calls), Contracts([]))
    assert symptom.summary == "No reply within 5 ms from a, which was called first"
