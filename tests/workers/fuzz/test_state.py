"""Lost and broken writes, and reads that stop working. A cache, a limit or normalised text is no loss."""

import sys

import pytest

from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.replay import run_replay
from coordinator.run.context import Run
from farm.client import Stdio
from tests.coordinator.fuzz.planted_runs import LEGACY, fuzz
from tests.support import SERVERS, case
from workers.fuzz.cases.parts import Part
from workers.fuzz.cases.steps import Step
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.oracles import Contracts
from workers.fuzz.oracles.state import is_broken, lost_writes


def store(habit):
    return Stdio([sys.executable, str(SERVERS / "cases" / "stores.py"), habit])


async def rules_of(target, *checks, **options):
    report = await fuzz(target, checks=["state", *checks], timeout_ms=20_000, **options)
    assert report.run.cases and all(finding.kind == "data-loss" for finding in report.findings)
    return [(finding.rule, finding.tool) for finding in report.findings], report


async def test_overlapping_writes_that_are_lost_show_again_in_a_replay():
    found, report = await rules_of(Stdio(case("lost-writes")))
    assert found == [("lost-write", "add_note")]
    replayed = await run_replay(Run(Stdio(case("lost-writes")), FuzzOptions(allow_writes=True)), report)
    assert [finding.fingerprint for finding in replayed.findings] == [report.findings[0].fingerprint]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("habit", "found"),
    [
        ("races-by-id", [("lost-write", "create_note")]),
        ("skips-every-fifth", [("lost-write", "add_note")]),
        ("overlap-corrupts", [("stopped-working", "add_note")]),
        ("decodes-each-chunk", [("broken-text", "add_note")]),
        ("fine-by-id", []),
        ("fine-when-busy", []),
        ("fine-cuts-by-bytes", []),
        ("fine-normalises", []),
    ],
)
async def test_stores(habit, found):
    assert (await rules_of(store(habit)))[0] == found


async def test_the_case_that_breaks_a_read_is_named():
    found, report = await rules_of(store("poisoned-by-nul"), "arguments", iterations=20)
    assert found == [("stopped-working", "add_note")] and report.findings[0].confirmed
    assert "\0" in str([step.params for step in report.findings[0].steps]).encode().decode("unicode_escape")


async def test_a_setting_that_an_ordinary_call_undoes_is_no_loss():
    assert (await rules_of(store("fine-has-a-setting"), "arguments", iterations=20))[0] == []


def verdict(kept, view, said=lambda number: "Saved"):
    """For a store that keeps the writes with these numbers, and whose list shows a view of them."""
    exchanges, markers = [], iter(f"gf00000m{number:02}" for number in range(18))
    stored = [f"older {number}" for number in range(5)]
    for write, count, read in (
        (Part.FIRST_WRITE, 2, Part.FIRST_READ),
        (Part.OVERLAPPING_WRITE, 8, Part.MIDDLE_READ),
        (Part.LATER_WRITE, 8, Part.LAST_READ),
    ):
        for role in [write] * count + [read]:
            exchange = Exchange(
                Step("request", role=role), {}, b"", wrote="" if role is read else next(markers)
            )
            stored += [exchange.wrote] * bool(exchange.wrote and int(exchange.wrote[-2:]) in kept)
            words = said(int(exchange.wrote[-2:])) if exchange.wrote else ""
            exchange.take({"result": {"content": [{"text": words}]}}, str(view(stored, role)).encode())
            exchanges.append(exchange)
    return [symptom.signature for symptom in lost_writes(Transcript(LEGACY, exchanges), Contracts(()))]


@pytest.mark.parametrize("limit", range(1, 26))
def test_no_limit_on_a_list_is_a_loss(limit):
    assert verdict(range(18), lambda stored, _: stored[-limit:]) == []
    assert verdict(range(18), lambda stored, _: stored[:limit]) == []


@pytest.mark.parametrize("stale", [Part.FIRST_READ, Part.MIDDLE_READ, Part.LAST_READ])
def test_no_stale_read_is_a_loss(stale):
    assert verdict(range(18), lambda stored, role: stored[:7] if role is stale else stored) == []


@pytest.mark.parametrize("limit", [8, 10, 100])
def test_a_loss_shows_through_a_limit_that_holds_the_writes(limit):
    assert verdict({0, 1, *range(9, 18)}, lambda stored, _: stored[-limit:]) == ["overlap"]


@pytest.mark.parametrize(
    ("words", "broken"),
    [
        ("Unexpected end of JSON input", True),
        ("'NoneType' object has no attribute 'title'", True),
        ("No notes in this project", False),
        ("Too many notes: give a filter", False),
    ],
)
def test_a_read_may_refuse_for_too_much_or_nothing(words, broken):
    assert is_broken(reply(words, isError=True), reply("[]"), Contracts(()).served) is broken


def reply(words, **more):
    read = Exchange(Step("request"), {}, b"")
    read.take({"result": {"content": [{"type": "text", "text": words}], **more}}, b"")
    return read


@pytest.mark.parametrize(
    ("before", "now", "broken"),
    [
        ("499", "512", False),
        ("Mean squared error: 0.0312", "Mean squared error: 1.5e3", False),
        ("Fehler: 0 von 12", "Fehler: 3 von 15", False),
        ("12 notes", "Error: cannot load the notes", True),
    ],
)
def test_a_read_is_judged_against_what_it_gave_when_it_worked(before, now, broken):
    assert is_broken(reply(now), reply(before), lambda read: False) is broken


@pytest.mark.parametrize(
    ("kept", "other", "lost"),
    [
        ("Gespeichert", "Nicht Gespeichert", False),
        ("已保存", "系统繁忙", False),
        ('{"id": #}', '{"id": null}', False),
        ('{"rows": 1}', '{"rows": 0}', False),
        ("Nota # guardada", "Nota # guardada", True),
    ],
)
def test_a_write_is_acknowledged_only_by_a_reply_like_those_of_the_kept(kept, other, lost):
    numbers = {0, 1, *range(9, 18)}

    def said(number):
        return (kept if number in numbers else other).replace("#", str(number))

    assert verdict(numbers, lambda stored, _: stored, said) == ["overlap"] * lost
