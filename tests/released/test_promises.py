"""What a release promised, every later one keeps. Never edit a sample: a new release adds its own."""

import hashlib
import json

import pytest

from coordinator.api import FuzzOptions
from coordinator.reports.common import Exit
from tests.released import facts
from tests.released.facts import SAMPLES
from tests.support import MOCK, run

# Each has its upgrade step in CHANGELOG.md.
CHANGED_ON_PURPOSE = ("sandbox defaults to False",)
RELEASES = ["1", "e090e07"]
STORED_FINDINGS = {"120e7238761fdf65", "32f975d57fde8178"}
SAMPLE_DIGESTS = {
    "capacity-1.json": "36ceea86b8c13326",
    "fuzz-1.json": "177314e9dcbe2570",
    "promises-0.1.0.txt": "3db5043673013ef6",
    "scenario-1.csv": "c55eaff33be9ab44",
    "scenario-1.yaml": "0264653215fca588",
    "storm-1.json": "bb5e83de20b30da7",
    "capacity-e090e07.json": "447846e62d2db38b",
    "fuzz-e090e07.json": "8ef368f5b5dee9a0",
    "promises-e090e07.txt": "4ce6dc8b4e4107fe",
    "scenario-e090e07.yaml": "dd73dbd417a49618",
    "storm-e090e07.json": "bb20227b22b157d4",
    "corpus-1/8af04fbd95084851.json": "eea253c3e121c859",
}


@pytest.mark.parametrize(
    ("topic", "current"), [("command", facts.flags), ("library", facts.library), ("json", facts.json_keys)]
)
def test_every_released_name_still_holds(topic, current):
    lines = [line for path in SAMPLES.glob("promises-*.txt") for line in path.read_text().splitlines()]
    promised = {line for line in lines if line.startswith(topic)}
    broken = [line for line in promised - set(current()) if not line.endswith(CHANGED_ON_PURPOSE)]
    assert promised and sorted(broken) == []


@pytest.mark.parametrize(("name", "digest"), SAMPLE_DIGESTS.items())
def test_a_released_sample_is_never_edited(name, digest):
    assert hashlib.sha256((SAMPLES / name).read_bytes()).hexdigest().startswith(digest)


def test_exit_codes_keep_their_numbers():
    released = {"PASSED": 0, "FAILED": 1, "COULD_NOT_RUN": 2, "INCOMPLETE": 3, "INTERRUPTED": 130}
    assert {name: Exit[name] for name in released} == released


def test_the_released_checks_are_still_accepted_and_run_by_default():
    released = ["arguments", "protocol", "concurrency"]
    assert set(FuzzOptions(checks=released).checks) <= set(FuzzOptions().checks)


@pytest.mark.parametrize(("gate", "code"), [("--max-error-rate=0", 0), ("--threshold-p95-ms=0.001", 1)])
def test_a_gate_sets_the_exit_code(gate, code):
    outcome = run("storm", "--requests", 20, "--tool", "slow", gate, "--json", "-", "--stdio", "--", *MOCK)
    assert (outcome.code, outcome.report["exit_code"], outcome.report["total"]["count"]) == (code, code, 20)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("kind", ["storm", "capacity"])
def test_a_stored_report_can_be_compared(kind, release):
    sample = SAMPLES / f"{kind}-{release}.json"
    report = run("compare", sample, sample, "--json", "-").report
    assert report["changes"] and not [each for each in report["changes"] if each["outcome"] == "worse"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_stored_fuzz_report_still_excuses_its_findings(release):
    words = (
        "--baseline",
        SAMPLES / f"fuzz-{release}.json",
        "--checks",
        "arguments",
        "--tool",
        "fragile",
        "--actors",
        1,
    )
    outcome = run("fuzz", *words, "--iterations", 25, "--json", "-", "--stdio", "--", *MOCK)
    known = {each["fingerprint"] for each in outcome.report["findings"] if each["known"]}
    assert (outcome.code, known) == (0, STORED_FINDINGS), json.dumps(outcome.report["warnings"])


def test_a_learned_scenario_still_runs():
    scenario = SAMPLES / "scenario-e090e07.yaml"
    outcome = run("storm", "--scenario", scenario, "--requests", 40, "--json", "-", "--stdio", "--", *MOCK)
    assert (outcome.code, outcome.report["total"]["count"]) == (0, 40)


@pytest.mark.parametrize("release", RELEASES)
def test_a_stored_fuzz_report_still_replays(release):
    outcome = run("replay", SAMPLES / f"fuzz-{release}.json", "--json", "-", "--stdio", "--", *MOCK)
    assert (outcome.code, {each["fingerprint"] for each in outcome.report["findings"]}) == (
        1,
        STORED_FINDINGS,
    )
