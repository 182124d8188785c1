"""Passwords that the user gave reach no output."""

import shlex
import sys

from tests.support import MOCK, SERVERS, run

FORMATS = ("--json", "-", "--markdown", "md", "--html", "html")


def everything(outcome, folder):
    return outcome.stdout + outcome.stderr + (folder / "md").read_text() + (folder / "html").read_text()


def test_a_feeds_password_is_hidden_whatever_argument_takes_it(tmp_path):
    (tmp_path / "logins.csv").write_text("user,password\nada,hunter-22\nbob,pw1\n")
    call = '{tool: echo, args: {text: "${logins.user}:${logins.password}"}}'
    (tmp_path / "s.yaml").write_text(f"feeds: {{logins: logins.csv}}\ncalls: [{call}]\n")
    outcome = run(
        "storm", "--scenario", "s.yaml", "--requests", 4, *FORMATS, "--stdio", "--", *MOCK, cwd=tmp_path
    )
    assert [call["arguments"] for call in outcome.report["slowest"]] == [{"text": "[redacted]"}] * 4
    assert "hunter-22" not in everything(outcome, tmp_path)


def test_the_replay_command_holds_no_value_of_env_and_says_so_when_pasted(tmp_path):
    server = [sys.executable, SERVERS / "cases" / "reaching.py", "crashing"]
    words = ("--checks", "arguments", "--iterations", 25, "--actors", 1, "--env", "DB=open-sesame")
    target = ("--stdio", "--", "env", "ALSO=open-sesame", *server)
    outcome = run("fuzz", *words, *FORMATS, *target, cwd=tmp_path, env={"COLUMNS": "2000"})
    assert "open-sesame" not in everything(outcome, tmp_path)
    [command] = [line for line in outcome.stderr.splitlines() if "replay:" in line]
    (tmp_path / "REPORT.json").write_text(outcome.stdout)
    pasted = run(*shlex.split(command)[2:], cwd=tmp_path)
    assert pasted.code == 2 and "set DB in the environment" in pasted.stderr
    assert run(*shlex.split(command)[2:], cwd=tmp_path, env={"DB": "open-sesame"}).code == 1
