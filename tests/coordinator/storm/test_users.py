"""Users against a stateful server on the TypeScript SDK. Our counts must equal its own books."""

import pytest

from coordinator.api import (
    CapacityOptions,
    FarmError,
    Http,
    Stage,
    Stdio,
    StormOptions,
    UserStage,
    capacity,
    storm,
)
from coordinator.reports import html
from coordinator.reports.storm import junit, markdown
from coordinator.storm.capacity.search import Search
from tests.coordinator.storm.tenants import Books
from tests.support import MOCK, run, serving

PATIENT = {"timeout_ms": 60_000, "actors": 1}
WHOAMI = {"tools": ["whoami"], "learn": False, **PATIENT}


@pytest.fixture
def books(tmp_path):
    return Books(tmp_path)


def codes(report):
    return {warning.code for warning in report.warnings}


def test_each_user_has_its_own_identity_cookies_and_set_up(books):
    books.identities(6)
    scenario = books.scenario("""
identities: users.csv
users: {count: 6, ramp_secs: 0, think_ms: [10, 30], parallel: 2}
setup:
  - {tool: whoami, args: {expected: setup}, save: {me: text}}
calls:
  - tool: whoami
    args: {expected: "${user.name}"}
    expect: {equals: {text: "${me}"}}
""")
    with serving(*books.command("--needs-cookie", "--sessions-per-user", 1)) as url:
        report = storm(Http(url, cookies=True), StormOptions(scenario=scenario, requests=48, **PATIENT))
    calls = [call for call in books.all("call") if call["given"]["expected"] != "setup"]
    assert report.passed and (report.total.count, report.total.errors) == (len(calls), 0) == (48, 0)
    assert all(call["given"]["expected"] == call["user"] for call in calls)
    assert report.run.setup_calls == len(books.all("call")) - len(calls) == 6
    # The first user's identity also served to look at the server beforehand.
    each = {"u0": 2} | {f"u{n}": 1 for n in range(1, 6)}
    assert [books.count(event, "user") for event in ("session", "list", "closed")] == [each] * 3
    sessions = report.sessions
    assert (sessions.opened, sessions.refused, sessions.lost, sessions.peak, sessions.streams) == (
        6,
        0,
        0,
        6,
        6,
    )
    assert (report.users.arrived, report.users.admitted, report.run.users) == (6, 6, 6)
    assert "too-few-identities" not in codes(report)


@pytest.mark.thorough
def test_args_take_each_users_columns_in_the_type_that_the_tool_wants(books):
    (identities := books.folder / "users.csv").write_text(
        "token,Wait ms,name\nkey-of-a,1,007\nkey-of-b,2,008\n"
    )
    args = {"wait": {"ms": "${user.wait_ms}"}, "whoami": {"expected": "${n} ${user.name}"}}
    options = StormOptions(
        tools=list(args),
        args=args,
        identities=identities,
        sessions="call",
        concurrency=1,
        requests=6,
        **PATIENT,
    )
    with serving(*books.command()) as url:
        assert storm(Http(url), options).total.errors == 0
    sent = {(call["user"], *call["given"].values()) for call in books.all("call")}
    assert {user for user, _ in sent} == {"a", "b"}
    assert sent <= {("a", 1), ("b", 2), ("a", "${n} 007"), ("b", "${n} 008")}


def test_a_call_has_its_own_headers_meta_and_timeout(books):
    scenario = books.scenario(r"""
calls:
  - steps:
      - {tool: whoami, args: {}, save: {me: text}, headers: {X-Tenant: 007}}
      - {tool: whoami, name: own, args: {}, headers: {X-Tenant: "${me}/é"}, _meta: {app/user: "${me}", n: 1}}
  - {tool: wait, name: hasty, args: {ms: 1000}, timeout_ms: 50}
""")
    with serving(*books.command("--open")) as url:
        report = storm(Http(url), StormOptions(scenario=scenario, requests=3, concurrency=1, **PATIENT))
        books.scenario("calls: [{tool: wait, args: {ms: 200}, timeout_ms: 60000}]")
        patient = storm(Http(url), StormOptions(scenario=scenario, requests=2, timeout_ms=50))
        books.scenario("calls: [{tool: whoami, headers: {x-key: a}}]")
        with pytest.raises(FarmError, match=r"yaml:1:34: .* sets x-key already"):
            storm(Http(url, {"X-Key": "b"}), StormOptions(scenario=scenario))
    assert {row.tool: row.errors_by_kind for row in report.tools} == {
        "whoami": {},
        "own": {},
        "hasty": {"timeout": 1},
    }
    assert (patient.total.count, patient.total.errors) == (2, 0)
    first, second = (call for call in books.all("call") if call["tool"] == "whoami")
    assert (first["tenant"], second["tenant"]) == ("007", "anyone/%C3%A9")
    assert second["meta"].items() >= {"app/user": "anyone", "n": 1}.items()


def test_users_who_leave_are_replaced_and_may_abandon_their_sessions(books):
    habits = {"stay_secs": 0.1, "abandon_pct": 100, "think_ms": 20, "identities": books.identities(500)}
    with serving(*books.command()) as url:
        report = storm(Http(url), StormOptions(users=3, ramp_secs=0, requests=60, **habits, **WHOAMI))
    assert (report.total.count, len(books.all("call"))) == (60, 60)
    assert report.users.arrived == report.sessions.opened == len(books.all("session")) - 1 > 6
    assert report.sessions.peak <= 3 and len(books.count("session", "user")) == report.users.arrived
    assert len(books.all("closed")) <= 1 + 3


@pytest.mark.thorough
def test_users_who_are_refused_wait_and_no_gate_passes_without_them(books):
    options = StormOptions(
        users=5,
        identities=books.identities(2),
        duration_secs=4,
        think_ms=50,
        threshold_p95_ms=60_000,
        **WHOAMI,
    )
    with serving(*books.command("--sessions-per-user", 1)) as url:
        report = storm(Http(url), options)
    assert (report.users.arrived, report.users.admitted, report.total.errors) == (5, 2, 0)
    assert 3 <= report.sessions.refused == len(books.all("refused")) <= 9
    assert report.exit_code == 3 and "only 2 of 5 users got a session" in report.verdict
    assert {"too-few-identities", "users-shut-out", "sessions-refused"} <= codes(report)
    for page in (markdown.storm_markdown(report), html.storm_page(report), junit.storm_junit(report)):
        assert f"2 opened, {report.sessions.refused} refused".encode() in page and b"key-of-" not in page


@pytest.mark.thorough
def test_stages_bring_users_and_send_them_away(books):
    stages = [UserStage(1, 0, 8), UserStage(2, 8), UserStage(3, 2)]
    with serving(*books.command("--open")) as url:
        report = storm(Http(url), StormOptions(user_stages=stages, think_ms=100, **WHOAMI))
    assert (report.sessions.opened, len(books.all("closed"))) == (8, 9)
    assert (max(point.users for point in report.timeline), report.timeline[-1].users) == (8, 2)


@pytest.mark.thorough
def test_capacity_by_users_finds_a_limit_on_sessions(books):
    options = CapacityOptions(
        by="users", think_ms=50, step_secs=0.5, warmup_secs=0, max_error_rate=1, **WHOAMI
    )
    with serving(*books.command("--open", "--sessions", 13)) as url:
        report = capacity(Http(url), options)
    assert (report.capacity_users, report.capacity_rps, report.limited_by) == (13, None, "gate")
    assert "At 14 users, the server refused a session to 1 user" in report.verdict and report.passed
    assert len(books.all("session")) == len(books.all("closed"))
    for page in (markdown.capacity_markdown(report), html.capacity_page(report)):
        assert b"Capacity: 13 users" in page


@pytest.mark.parametrize("most", [0, 1, 2, 3, 10, 11, 37, 999, 123_456])
def test_the_search_for_users_ends_within_four_percent(most):
    search = Search(10, 1, 10**7, whole=True)
    for _ in range(40):
        if not (users := search.next_level()):
            break
        assert users == int(users)
        search.record(users, users <= most)
    assert search.next_level() is None and most / 1.04 <= (search.passed or 0) <= most


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"users": 2, "rate": 5}, "own pace"),
        ({"users": 2, "concurrency": 5}, "--parallel"),
        ({"think_ms": 5}, "--think-ms is for users"),
        ({"users": 2, "think_ms": (9, 1)}, "the least and then the most"),
        ({"users": 2, "ramp_secs": 9, "duration_secs": 5}, "part of the duration"),
        ({"users": 2, "abandon_pct": 5}, "needs --stay-secs"),
        ({"user_stages": [UserStage(1, 0)]}, "Nothing to test"),
        ({"users": 2}, "need HTTP"),
        (
            {"max_drift": 10, "stages": [Stage(8, 0, 5), Stage(2, 5)]},
            "6 s of steady load, and this run has 2",
        ),
    ],
)
def test_what_cannot_go_together_is_refused_before_any_load(options, said):
    with pytest.raises(FarmError, match=said):
        storm(Stdio(["false"]), StormOptions(**options))


@pytest.mark.thorough
def test_a_server_of_both_eras_is_pointed_out():
    with serving(*MOCK, "--http", 0) as url:
        outcome = run("storm", "--http", url, "--tool", "echo", "--users", 2, "--requests", 2, "--json", "-")
    (warning,) = (each for each in outcome.report["warnings"] if each["code"] == "also-speaks-sessions")
    assert "--protocol 2025-11-25" in warning["message"] and outcome.report["total"]["count"] == 2
