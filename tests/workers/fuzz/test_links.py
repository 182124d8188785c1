"""A value from one reply reaches a later call, from today's corpus and from what earlier releases stored."""

import json

import pytest

from coordinator.fuzz.stored_corpus import StoredCorpus
from workers.calls import Call
from workers.fuzz.cases.corpus import Corpus
from workers.fuzz.cases.entries import CorpusEntry, Round
from workers.fuzz.cases.migration import with_templates
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import Link, Step
from workers.fuzz.cases.subjects import Subject
from workers.fuzz.cases.variables import call_in
from workers.fuzz.execute.links import CaseScope
from workers.fuzz.execute.transcript import Exchange

UUID = "0b8f6a52-3c1d-4e0a-9f3b-7a1c2d3e4f50"
STAND_INS = {"string": "6f0e0000-0000-4000-8000-0000000000ea", "integer": 918273645}


def corpus_for(kind):
    schema = {"type": "object", "properties": {"taskId": {"type": kind}, "process_id": {"type": kind}}}
    subjects = [Subject("tools/call", "add", {}, read_only=False), Subject("tools/call", "finish", schema)]
    return Corpus({each.name: SubjectPlan(each, {}) for each in subjects}, 1)


def last_arguments(steps, said):
    scope = CaseScope()
    for step in steps[:-1]:
        exchange = Exchange(step, None, b"")
        exchange.take({"result": {"content": [{"type": "text", "text": said}]}}, b"")
        scope.save_from(exchange)
    return scope.params_of(steps[-1])["arguments"]


@pytest.mark.parametrize(("kind", "value"), [("string", "17"), ("integer", 17)])
def test_a_sequence_saves_the_id_that_is_called_most_alike_and_joins_the_corpus_with_it(kind, value):
    corpus, ids = corpus_for(kind), {"request id": "json.request", "task id": "json.task"}
    maker = CorpusEntry((Call("add", {"text": "$${1337*7331}"}),), works=True, ids=ids)
    corpus.extend(Round((maker, CorpusEntry((Call("finish", {}),))), (), ()))
    cases = (corpus.mutated(1, index, (2, 0)) for index in range(100))
    case = next(each for each in cases if each and "the id that add gave" in each.description)
    assert case.steps[0].params["arguments"] == {"text": "${1337*7331}"}
    assert last_arguments(case.steps, '{"request": 4, "task": 17}') == {"taskId": value}
    first = call_in(case.earlier[0], [])
    assert first == Call("add", {"text": "$${1337*7331}"}, save={"taskId": "json.task"})
    assert call_in(case, [first]) == Call("finish", {"taskId": "${taskId}"})


@pytest.mark.parametrize(
    ("kind", "said", "sent"),
    [
        ("string", f"**ID:** `{UUID}`", UUID),
        ("string", f"Made {UUID}.", UUID),
        ("string", '{"requestId": "req-1", "taskId": "task-2"}', "task-2"),
        ("integer", '{"note_id": 17}', 17),
        ("string", "It is valid: 12 rows, and the id is unknown", None),
    ],
)
def test_the_stand_in_of_format_1_becomes_a_save(tmp_path, kind, said, sent):
    calls = [("add", {"text": "${a}"}), ("finish", {"taskId": STAND_INS[kind]})]
    stored = {"format": 1, "calls": [{"subject": name, "arguments": each} for name, each in calls]}
    (tmp_path / f"{'0' * 16}.json").write_text(json.dumps(stored))
    [entry] = StoredCorpus(tmp_path).read(pytest.fail)
    steps = corpus_for(kind).case(entry.calls, "").steps
    assert steps[0].params["arguments"] == {"text": "${a}"}
    assert last_arguments(steps, said) == {"taskId": sent or steps[1].params["arguments"]["taskId"]}


@pytest.mark.parametrize(
    ("source", "key", "said", "sent"),
    [
        ("an earlier reply", "taskId", "id: 17", "17"),
        ("add", "id", '{"task": {"id": 17, "name": "My task"}}', "17"),
        ("add", "name", '{"task": {"id": 17, "name": "My task"}}', "My task"),
        ("add", "task_id", "Its task_id is t-9.", "t-9"),
        ("add", "#0", "Saved 'first' as notes/a.txt", "first"),
        ("add", "#1", "Saved 'first' as notes/a.txt", "notes/a.txt"),
        ("another", "id", "id: 17", "seen"),
    ],
)
def test_a_stored_link_without_a_template_still_finds_its_value(source, key, said, sent):
    params = {"name": "finish", "arguments": {"taskId": "seen"}}
    steps = [
        Step("request", "tools/call", {"name": "add"}),
        Step("request", "tools/call", params, links=(Link(("taskId",), source, key, "seen"),)),
    ]
    assert last_arguments(with_templates(steps), said) == {"taskId": sent}
