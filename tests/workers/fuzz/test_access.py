"""One user's things and session, tried as others, on a server of ours with one slip at a time."""

import sys

import pytest

from farm.client import Bearer, Http
from tests.support import SERVERS, case, run, serving
from workers.fuzz.execute.callers import as_caller
from workers.worker import Access

TOKENS = ("token-of-ada", "token-of-bob")


@pytest.fixture
def users(tmp_path):
    (path := tmp_path / "users.csv").write_text("\n".join(["token", *TOKENS]))
    return path


def tenants(habit):
    return serving(sys.executable, SERVERS / "cases" / "tenants.py", habit, "http")


@pytest.mark.parametrize(
    ("habit", "found"),
    [
        ("none", []),
        ("reads-any", [("other-user", "get_note")]),
        *(
            pytest.param(*each, marks=pytest.mark.thorough)
            for each in (
                ("changes-any", [("other-user", "update_note")]),
                ("trusts-session", [("other-session", None)]),
                ("any-token", [("no-valid-token", None)]),
                ("no-token", [("no-valid-token", None)]),
                ("board", [("other-user", "get_note")]),
                ("none,viewer", []),
            )
        ),
    ],
)
def test_each_slip_is_one_finding(users, habit, found):
    with tenants(habit) as url:
        outcome = run(
            "fuzz",
            "--checks",
            "access",
            "--identities",
            users,
            "--allow-writes",
            "--json",
            "-",
            "--http",
            url,
        )
    findings = outcome.report["findings"]
    assert [(finding["rule"], finding["tool"]) for finding in findings] == found
    assert {finding["kind"] for finding in findings} <= {"access"} and outcome.code == len(found)
    assert "not-checked" not in [warning["code"] for warning in outcome.report["warnings"]]
    assert not any(token in outcome.stdout + outcome.stderr for token in TOKENS)


@pytest.mark.thorough
def test_a_finding_replays_only_with_both_users_and_a_team_can_allow_it(users, tmp_path):
    saved = tmp_path / "fuzz.json"
    with tenants("reads-any") as url:
        flags = ("--identities", users, "--allow-writes", "--http", url)
        assert run("fuzz", "--checks", "access", "--json", saved, *flags).code == 1
        assert run("replay", saved, *flags).code == 1
        alone = run(
            "replay", saved, "--allow-writes", "--header", f"Authorization: Bearer {TOKENS[0]}", "--http", url
        )
        assert alone.code not in (0, 1) and "two users" in alone.stdout + alone.stderr
        assert run("fuzz", "--checks", "access", "--shared-tool", "get_*", *flags).code == 0


def access(users, habit, *words, command=("fuzz", "--checks", "access")):
    with tenants(habit) as url:
        return run(*command, "--identities", users, "--allow-writes", *words, "--http", url)


@pytest.mark.parametrize(
    ("slip", "why"),
    [
        ("expired", "second user could not open a session"),
        pytest.param("expired-in-words", "its token may have expired", marks=pytest.mark.thorough),
        pytest.param("full", "write was refused", marks=pytest.mark.thorough),
    ],
)
def test_a_check_that_could_not_look_is_incomplete(users, slip, why):
    outcome = access(users, f"reads-any,{slip}", "--json", "-")
    assert outcome.code == 3 and why in str(outcome.report["warnings"])


@pytest.mark.thorough
def test_a_replay_clears_a_hole_only_if_it_could_look(users, tmp_path):
    assert access(users, "reads-any", "--json", tmp_path / "r").code == 1
    later = ("none", "reads-any,expired", "reads-any,expired-in-words", "reads-any,full")
    assert [access(users, each, command=("replay", tmp_path / "r")).code for each in later] == [0, 3, 3, 3]


@pytest.mark.thorough
@pytest.mark.parametrize("habit", ["reads-any", "trusts-session"])
def test_a_hole_in_another_tool_is_new_to_a_baseline(users, tmp_path, habit):
    access(users, habit, "--json", tmp_path / "r")
    assert access(users, habit, "--baseline", tmp_path / "r").code == 0
    wider = access(users, f"{habit},exports", "--baseline", tmp_path / "r", "--json", "-")
    [new] = [each for each in wider.report["findings"] if not each["known"]]
    assert wider.code == 1 and "export_note" in new["description"]


def test_the_check_alone_needs_credentials():
    outcome = run("fuzz", "--checks", "access", "--stdio", "--", *case("healthy"))
    assert outcome.code == 2 and "credentials" in outcome.stderr


def test_strangers_get_none_of_the_users_credentials():
    headers = {"X-Api-Key": "the-key", "Cookie": "id=the-cookie", "X-Tenant": "acme"}
    access = Access(Http("http://ada:the-password@127.0.0.1/mcp", headers), 1, 1)
    (nobody, first), (forged, second) = (
        as_caller(caller, access, Bearer("eyJh.eyJz.c2ln")) for caller in ("nobody", "forged")
    )
    assert (nobody.all_headers(), first.token, second.token) == ({"X-Tenant": "acme"}, None, None)
    assert forged.all_headers()["Authorization"] == "Bearer eyJh.eyJz.AAAA"
    assert "the-" not in str(forged.all_headers())
