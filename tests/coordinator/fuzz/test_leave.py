"""Outside a sandbox nothing writes without leave, and with it, what a set-up made is removed."""

import json
import re
import sys

import msgspec
import pytest

from coordinator.fuzz.job import FuzzOptions, run_fuzz
from coordinator.fuzz.replay import run_replay
from coordinator.fuzz.stored_corpus import StoredCorpus
from coordinator.run.context import Run
from coordinator.run.events import CasesPlayed
from farm.client import FarmError, Stdio
from tests.coordinator.fuzz.planted_runs import fuzz
from tests.support import SERVERS, case
from workers.calls import Call
from workers.fuzz.cases.entries import CorpusEntry
from workers.fuzz.cases.steps import Step

WRITES = re.compile(r"add_job|end_job|filename|DELETE FROM")
WRITING_CALLS = [
    Call("add_job", {"title": "a"}),
    Call("take_snapshot", {"page": "a", "filename": "mine.txt"}),
    Call("query", {"statement": "DELETE FROM jobs"}),
]


class Workshop:
    def __init__(self, folder):
        self._log = folder / "log"
        self.target = Stdio([sys.executable, str(SERVERS / "cases" / "workshop.py"), str(self._log)])

    def heard(self):
        """Since it was last asked."""
        lines = list(map(json.loads, self._log.read_text().splitlines()))
        self._log.unlink()
        return lines

    def writes(self):
        return {found for line in self.heard() for found in WRITES.findall(line)}


@pytest.fixture
def workshop(tmp_path):
    return Workshop(tmp_path)


async def test_no_check_writes_and_the_verdict_counts_what_is_left_out(workshop):
    report = await fuzz(workshop.target, allow_writes=False, min_reach=75)
    assert workshop.writes() == set()
    assert report.falls_short
    assert "reached 2 of 4 tools (2 left out" in report.verdict
    with pytest.raises(FarmError, match="Nothing to test"):
        await fuzz(workshop.target, allow_writes=False, tools=["add_job"])
    given = {"end_job": {"job": "a"}}
    await fuzz(workshop.target, allow_writes=False, args=given, checks=["arguments"], iterations=5)
    assert workshop.writes() == {"end_job"}


@pytest.mark.parametrize("leave", [False, True])
async def test_a_corpus_writes_only_with_leave(workshop, tmp_path, leave):
    for call in WRITING_CALLS:
        StoredCorpus(tmp_path / "corpus").add(CorpusEntry((call, Call("query", {"statement": "SELECT 77"}))))
    options = {"checks": ["arguments"], "iterations": 30, "corpus": tmp_path / "corpus", "timeout_ms": 20_000}
    report = await fuzz(workshop.target, allow_writes=leave, instrument=True, **options)
    heard = "".join(workshop.heard())
    assert report.coverage and bool(WRITES.search(heard)) == ("mine.txt" in heard) == leave


async def test_stored_findings_write_only_with_leave_in_a_replay_or_as_a_baseline(workshop, tmp_path):
    report = await fuzz(workshop.target, checks=["arguments"], tools=["add_job"], iterations=40)
    [crash] = report.findings
    calls = [{"name": call.tool, "arguments": call.arguments} for call in WRITING_CALLS]
    steps = [Step("request", "tools/call", params) for params in calls]
    steps += [Step("raw", text=json.dumps({"params": params})[:-1]) for params in calls[::2]]
    stored = [
        msgspec.structs.replace(crash, fingerprint=str(n), faults=(), tool=None, steps=(step,))
        for n, step in enumerate(steps)
    ]
    report = msgspec.structs.replace(report, findings=stored)
    workshop.heard()
    replayed = await run_replay(Run(workshop.target, FuzzOptions()), report)
    assert (replayed.exit_code, workshop.writes()) == (2, set())
    assert ["--allow-writes" in each.message for each in replayed.warnings] == [True] * len(steps)

    (tmp_path / "old").write_bytes(report.to_json())
    options = {"checks": ["arguments"], "tools": ["query", "take_snapshot"], "baseline": tmp_path / "old"}
    again = await fuzz(workshop.target, allow_writes=False, **options)
    assert [each.code for each in again.warnings].count("baseline") == len(steps)
    assert workshop.writes() == set()


SCENARIO = """
format: 1
setup:
  - {tool: add_job, args: {title: "job ${tag}"}, save: {job: json.job}}
calls:
  - {tool: take_snapshot, args: {page: "${job}"}}
teardown:
  - {tool: end_job, args: {job: "${job}"}}
  - {tool: end_job, args: {job: the-shift}}
"""


@pytest.mark.parametrize("interrupted", [False, True])
async def test_teardown_follows_each_set_up_also_after_an_interrupt(workshop, tmp_path, interrupted):
    def listener(event):
        if interrupted and isinstance(event, CasesPlayed) and event.cases:
            run.interrupted.set()

    (tmp_path / "s.yaml").write_text(SCENARIO)
    options = FuzzOptions(
        scenario=tmp_path / "s.yaml", tools=["take_snapshot"], checks=["arguments"], iterations=100, actors=1
    )
    report = await run_fuzz(run := Run(workshop.target, options, listener))
    heard = workshop.heard()
    used, ended = (
        {job for line in heard if tool in line for job in re.findall(r"job-\w{12}", line)}
        for tool in ("take_snapshot", "end_job")
    )
    assert report.run.interrupted == interrupted and "the-shift" in heard[-1]
    assert used and used <= ended and len(ended) >= sum("add_job" in line for line in heard) - interrupted
    assert "teardown-failed" not in [warning.code for warning in report.warnings]


async def test_a_teardown_that_is_refused_is_a_warning(workshop, tmp_path):
    (tmp_path / "s.yaml").write_text(SCENARIO + '  - {tool: add_job, args: {title: ""}}\n')
    report = await fuzz(
        workshop.target,
        scenario=tmp_path / "s.yaml",
        tools=["take_snapshot"],
        checks=["arguments"],
        iterations=5,
    )
    messages = [warning.message for warning in report.warnings if warning.code == "teardown-failed"]
    assert messages == ["The teardown failed, so test data may be left: add_job: No title"]


REMOVAL = """
format: 1
setup:
  - {tool: add_note, args: {title: "note ${tag}"}, save: {note: json.note_id}}
calls:
  - {tool: delete_note, args: {note_id: "${note}", reason: done}}
teardown:
  - {tool: delete_note, args: {note_id: "${note}", reason: done}}
"""


async def test_what_a_case_has_itself_removed_is_no_failed_teardown(tmp_path):
    (tmp_path / "s.yaml").write_text(REMOVAL)
    target = Stdio(case("keeps-notes", tmp_path / "log"))
    report = await fuzz(target, scenario=tmp_path / "s.yaml", tools=["delete_note"], checks=["contract"])
    assert report.run.cases and "teardown-failed" not in [warning.code for warning in report.warnings]
