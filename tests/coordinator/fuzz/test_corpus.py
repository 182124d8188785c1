"""Rounds, and the corpus on disk."""

import shutil
from collections import Counter
from dataclasses import replace

import pytest

from coordinator.fuzz.queues import CaseQueue
from coordinator.fuzz.stored_corpus import StoredCorpus
from farm.errors import FarmError
from farm.jsontext import HugeNumber, dumps
from tests.support import ROOT
from workers.calls import Call
from workers.fuzz.cases.corpus import Corpus
from workers.fuzz.cases.entries import CorpusEntry, Round
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.subjects import Subject
from workers.fuzz.instrument.messages import CodePoint, Outline
from workers.fuzz.instrument.observer import CoverageDelta, Discovery
from workers.fuzz.instrument.rounds import Allowance, RoundPlanner

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
PLANS = {name: SubjectPlan(Subject("tools/call", name, SCHEMA), {"text": "a"}, works=True) for name in "xy"}
PARTS = ["open", "-the", "-pod", "-bay"]
OUTLINE = Outline(
    "app.py", "/app.py", frozenset(range(1, 6)), constants={n + 1: (p,) for n, p in enumerate(PARTS)}
)


def reached(case):
    """Each line of `x` asks for one more part."""
    text = case.arguments.get("text") if isinstance(case.arguments, dict) else None
    depths = [n for n in range(5) if isinstance(text, str) and text.startswith("".join(PARTS[:n]))]
    return frozenset(CodePoint("app.py", n + 1, 0) for n in depths if case.subject == "x")


def search(workers, most=float("inf"), is_public=lambda text: True):
    """Returns the planner, and the cases in order. Each worker has its own corpus, and every n-th case."""
    planner, corpora, sent = RoundPlanner(is_public), [Corpus(PLANS, 1) for _ in range(workers)], []
    planner.begin({n: Allowance(CorpusEntry((Call(n, {"text": "a"}),)), 8, 16, most) for n in PLANS}, [])
    while not planner.has_run_dry and (round_ := planner.next_round(1)).draws:
        starts, found = {name: len(corpora[0].queues[name]) for name in PLANS}, [[] for _ in corpora]
        for corpus in corpora:
            corpus.extend(round_)
        for name, start in starts.items():
            for index in range(start, len(corpora[0].queues[name])):
                if case := corpora[index % workers].queues[name][index]:
                    sent.append(case)
                    found[index % workers].append(Discovery(case, True, reached(case)))
        points = frozenset().union(*(each.points for own in found for each in own))
        planner.merge([CoverageDelta(points, (OUTLINE,), tuple(own)) for own in found])
    return planner, sent


def test_nested_conditions_fall_and_the_cases_do_not_depend_on_who_makes_them():
    planner, sent = search(1)
    assert planner.code.covered("app.py") == OUTLINE.lines
    assert any(case.earlier for case in sent)
    assert search(3)[1] == sent


def test_iterations_bound_each_tool():
    assert Counter(case.subject for case in search(1, most=50)[1]) == {"x": 50, "y": 50}


def test_any_call_that_joins_the_corpus_can_be_mutated():
    odd = [
        {"text": None},
        {},
        {"text": HugeNumber("1e999")},
        {"text": '{"a": [1e999, "\\ud800"]}', "more": [[]]},
    ]
    corpus = Corpus(PLANS, 1)
    corpus.extend(Round(tuple(CorpusEntry((Call("x", each),), ("^a[", 3), True) for each in odd), (), ()))
    cases = [corpus.mutated(number, index, (4, 0)) for number in range(4) for index in range(200)]
    assert sum(bool(case and dumps(case.steps[-1].params)) for case in cases) > 600


def test_a_secret_is_no_word():
    assert not any(
        "-pod" in str(case.arguments) for case in search(1, is_public=lambda t: "-pod" not in t)[1]
    )


ENTRY = CorpusEntry(
    (
        Call("x", {"text": "\ud800", "n": HugeNumber("1e999")}, save={"id": "json.id"}),
        Call("y", {"id": "${id}"}),
    ),
    ("é", 7, 0.5),
)


def test_entries_come_back_whole_and_damage_costs_only_its_own_file(tmp_path):
    store, warnings = StoredCorpus(tmp_path / "new" / "corpus"), []
    for entry in (ENTRY, replace(ENTRY, works=True)):
        store.add(entry)
    leftovers = {
        ".gauntlet-farm-1.tmp": '{"for',
        "README.md": "",
        "0" * 16 + ".json": '{"format": 1, "calls": []}',
        "1" * 16
        + ".json": '{"format": 2, "calls": [{"subject": "x", "arguments": {}, "save": {"a": "regex:("}}]}',
    }
    for name, text in leftovers.items():
        (tmp_path / "new" / "corpus" / name).write_text(text)
    assert store.read(warnings.append) == [ENTRY]
    assert len(warnings) == 2 and "0000.json is damaged" in warnings[0]


def test_format_1_still_opens_and_a_later_one_is_refused(tmp_path):
    shutil.copytree(ROOT / "tests/samples/corpus-1", tmp_path, dirs_exist_ok=True)
    calls = (Call("door", {"action": "unlock"}), Call("door", {"action": "swing"}))
    assert StoredCorpus(tmp_path).read(pytest.fail) == [CorpusEntry(calls, ("hinge", 3))]
    (tmp_path / f"{'f' * 16}.json").write_text('{"format": 3}')
    with pytest.raises(FarmError, match="format 3, and this release reads formats 1 and 2"):
        StoredCorpus(tmp_path).read(pytest.fail)


def test_a_file_is_no_corpus(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FarmError, match="a directory is needed"):
        StoredCorpus(tmp_path / "file")


def test_the_plain_cases_come_first_with_the_stored_inputs_after_the_most_telling():
    planner, queue = RoundPlanner(lambda text: True), CaseQueue("x", 0, 8, owed=100)
    base, stored = (CorpusEntry((Call("x", {"text": text}),)) for text in "ab")
    planner.begin({"x": Allowance(base, 8, 100)}, [stored])
    first = planner.next_round(1).draws
    assert [draw.verbatim or draw.indices for draw in first] == [
        (base,),
        range(20),
        (stored,),
        range(20, 100),
    ]
    for draw in first:
        queue.extend(draw)
    assert queue.planned == queue.length == 102
    planner.merge([])
    assert planner.next_round(1).draws[0].entry == 0
