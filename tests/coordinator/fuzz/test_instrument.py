"""`fuzz --instrument`, as a user runs it."""

import json
import re
import sys

import pytest

from tests.instrumented import NODE_MAZE, PYTHON_MAZE, fault_lines, maze
from tests.support import ROOT, SERVERS, case, needs_overlay, outcome_of, run, serving_case, start

GUARDED = SERVERS / "cases" / "guarded.py"
TARGET = ["--stdio", "--", sys.executable, GUARDED]
FUZZ = ["fuzz", "--checks", "arguments", "--timeout-ms", "20000", "--allow-writes"]


def places(report):
    own = (each for each in report["findings"] if each["location"])
    return sorted((each["tool"], each["kind"], each["location"]["line"]) for each in own)


def expected(source, **kinds):
    return sorted((tool, kind, line) for tool, kind in kinds.items() for line in fault_lines(source, tool))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the files of one run."""
    folder = tmp_path_factory.mktemp("instrumented")
    files = [
        word
        for kind in ("json", "sarif", "lcov", "html", "markdown", "corpus")
        for word in (f"--{kind}", folder / kind)
    ]
    outcome = run(*FUZZ, "--instrument", "--iterations", 800, *files, *TARGET, cwd=ROOT)
    (folder / "terminal").write_text(outcome.stdout)
    return folder


pytestmark = pytest.mark.xdist_group("instrument")


def test_it_finds_what_a_plain_run_cannot_and_which_that_run_says(folder):
    report = json.loads((folder / "json").read_text())
    assert places(report) == expected(GUARDED, unlock="crash", count="injection")
    assert {each["tool"]: each["needs_instrument"] for each in report["findings"]} == {
        "unlock": False,
        "count": True,
    }
    assert "Add --instrument" not in (folder / "terminal").read_text()
    plain = run(*FUZZ, "--iterations", 800, *TARGET)
    assert (plain.code, plain.stdout.count("Add --instrument")) == (0, 1)


def test_every_format_has_the_same_coverage_and_sarif_has_the_lines(folder):
    coverage = json.loads((folder / "json").read_text())["coverage"]
    files = {each["file"]: each for each in coverage["files"]}
    assert files.keys() == {"tests/servers/cases/guarded.py", "tests/servers/cases/small.py"}
    assert files["tests/servers/cases/guarded.py"]["pct"] == 100
    assert coverage["never_run"][0]["function"] == "http"
    counts = re.findall(r"^DA:\d+,(\d)", (folder / "lcov").read_text(), re.M)
    assert (len(counts), counts.count("1")) == (coverage["lines"], coverage["covered"])
    for name in ("terminal", "html", "markdown"):
        assert f"{coverage['covered']} of {coverage['lines']} lines" in (folder / name).read_text()
    results = json.loads((folder / "sarif").read_text())["runs"][0]["results"]
    spots = [each["locations"][0]["physicalLocation"] for each in results]
    assert {(each["artifactLocation"]["uri"], each["region"]["startLine"]) for each in spots} == {
        ("tests/servers/cases/guarded.py", *fault_lines(GUARDED, tool)) for tool in ("unlock", "count")
    }


@pytest.mark.thorough
def test_replay_loads_the_agent_only_for_what_needs_it(folder):
    python, *rest = TARGET[2:]
    assert (
        len(run("replay", folder / "json", "--allow-writes", "--json", "-", *TARGET).report["findings"]) == 2
    )
    without = run(
        "replay", folder / "json", "--allow-writes", "--json", "-", "--stdio", "--", python, "-E", *rest
    ).report
    assert [each["kind"] for each in without["findings"]] == ["crash"]
    assert {each["code"] for each in without["warnings"]} == {"not-instrumented", "not-judged"}


@pytest.mark.thorough
def test_a_stored_corpus_starts_the_next_run_where_this_one_ended(folder):
    def missed(*more):
        report = run(*FUZZ, "--instrument", "--iterations", 6, *more, "--json", "-", *TARGET).report
        return next(
            f["missed_lines"] for f in report["coverage"]["files"] if f["file"].endswith("guarded.py")
        )

    assert set(missed("--corpus", folder / "corpus")) < set(missed())


@pytest.mark.thorough
def test_learning_follows_the_code_where_refusals_say_nothing():
    def reached(*more):
        report = run(*FUZZ, *more, "--tool", "enter", "--iterations", 1, "--json", "-", *TARGET).report
        return report["tools"][0]["reached"]

    assert [reached(), reached("--instrument", "--no-guidance"), reached("--instrument")] == [
        False,
        False,
        True,
    ]


@pytest.mark.thorough
def test_a_refusals_words_and_a_replys_id_lead_to_a_fault_that_replays(tmp_path):
    source = SERVERS / "cases" / "validated.py"
    target, report = (
        ["--include-destructive", "--stdio", "--", sys.executable, source],
        tmp_path / "report.json",
    )
    run(*FUZZ, "--instrument", "--iterations", 800, "--json", report, *target)
    assert places(json.loads(report.read_text())) == expected(source, finish="crash")
    assert [
        each["kind"]
        for each in run("replay", report, "--allow-writes", "--json", "-", *target).report["findings"]
    ] == ["crash"]


@pytest.mark.thorough
def test_a_plain_runs_baseline_accepts_what_the_agent_places(tmp_path):
    flags = [*FUZZ, "--tool", "two_faults", "--iterations", 200, "--fail-on", "medium"]
    target, baseline = ["--stdio", "--", *maze(PYTHON_MAZE, tmp_path)], tmp_path / "plain.json"
    assert run(*flags, "--json", baseline, *target).code == 1
    guided = run(*flags, "--instrument", "--baseline", baseline, "--json", "-", *target)
    assert (guided.code, places(guided.report)) == (0, expected(PYTHON_MAZE, two_faults="internal-error"))


@pytest.mark.thorough
def test_a_call_that_only_the_agent_makes_slow_is_no_hang():
    heavy = ["--stdio", "--", sys.executable, SERVERS / "cases" / "heavy.py"]
    flags = [
        "--instrument",
        "--args",
        'slow_if_traced={"thorough": false}',
        "--tool",
        "slow_if_traced",
        "--timeout-ms",
        2000,
        "--iterations",
        6,
    ]
    report = run("fuzz", "--checks", "arguments", *flags, "--json", "-", *heavy).report
    assert (report["findings"], report["tools"][0]["reached"]) == ([], True)
    assert [each["code"] for each in report["warnings"]] == ["slow"]


def test_where_the_agent_cannot_load_the_run_goes_on_and_says_why():
    with serving_case("healthy") as url:
        outcome = run(*FUZZ, "--instrument", "--iterations", 20, "--json", "-", "--http", url)
    [warning] = outcome.report["warnings"]
    assert (outcome.code, outcome.report["coverage"], warning["code"]) == (0, None, "not-instrumented")
    assert "a server that we launch" in warning["message"]


@pytest.mark.parametrize("flag", ["--lcov", "--corpus"])
def test_flags_that_need_it_say_so(flag, tmp_path):
    outcome = run("fuzz", flag, tmp_path / "out", "--stdio", "--", *case("healthy"))
    assert (outcome.code, f"{flag} needs --instrument" in outcome.stderr) == (2, True)


@needs_overlay
@pytest.mark.ray
@pytest.mark.thorough
def test_it_works_in_a_sandbox_on_two_actors():
    report = run(
        *FUZZ, "--instrument", "--sandbox", "--actors", 2, "--iterations", 1500, "--json", "-", *TARGET
    ).report
    assert report["run"]["actors"] == 2
    assert places(report) == expected(GUARDED, unlock="crash", count="injection")


@pytest.mark.thorough
@pytest.mark.timeout(600)
def test_faults_behind_json_and_a_sequence_are_found_at_their_typescript_lines(tmp_path):
    faults = dict.fromkeys(("configure", "door"), "internal-error")
    tools = ["--tool", "configure", "--tool", "door", "--iterations", 1500]
    target = ["--stdio", "--", *maze(NODE_MAZE, tmp_path)]
    process = start(*FUZZ, "--instrument", *tools, "--actors", 1, "--json", "-", *target)
    report = outcome_of(process, timeout=550).report
    assert places(report) == expected(NODE_MAZE, **faults)
    assert all(
        each["confirmed"] and (each["location"] or each["owner"] == "sdk") for each in report["findings"]
    )


@pytest.mark.thorough
def test_a_timed_run_that_learns_without_the_agent_measures_the_start_up_too():
    flags = ["--checks", "arguments", "--instrument", "--duration-secs", 60, "--iterations", 300]
    report = run("fuzz", *flags, "--tool", "count", "--json", "-", *TARGET).report
    assert places(report) == expected(GUARDED, count="injection")
    [file] = (each for each in report["coverage"]["files"] if each["file"].endswith("guarded.py"))
    assert {8, 21, 37} <= set(file["covered_lines"]) and 15 in file["missed_lines"]
