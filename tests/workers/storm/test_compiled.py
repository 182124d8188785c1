"""A compiled step must send what a filled one would, and pass no reply that a whole reading would fail."""

import json
import random
from itertools import product
from types import SimpleNamespace

import pytest

from farm import jsontext
from farm.client import Reply
from farm.client.session import Session
from farm.meaning.replies import ErrorText
from farm.protocol.limits import MAX_NESTING
from farm.protocol.messages import decode, read_messages
from farm.protocol.requests import build_request
from farm.protocol.revisions import MODERN
from tests.farm.meaning.examples import ERRORS, SUCCESSES
from tests.farm.meaning.test_replies import as_text
from workers.calls import Scope
from workers.calls.templates import Slot, fill
from workers.storm.checks import settle
from workers.storm.compiled import CompiledStep, Variant
from workers.storm.delta import Tally
from workers.storm.plan import Expectation, FlowStep
from workers.storm.text_errors import TextScreen
from workers.storm.timed_call import TimedCall

PLAN = SimpleNamespace(traceparent=False, access=SimpleNamespace(error_text=ErrorText()))
VALUES = [7, -1.5, True, None, "", 'a "%b" 100%\n', "é\ud800", [1, {"x": "%d"}], jsontext.HugeNumber("1e999")]
LEAVES = ["${a}", "${ b }", "%s ${a}%${b}$${a}", "$${a}", "50%", 3, Slot("a", "text"), Slot("b", "json"), []]


def template(rng, depth=2):
    if not depth or rng.random() < 0.3:
        return rng.choice(LEAVES)
    members = [template(rng, depth - 1) for _ in range(rng.randint(1, 3))]
    return members if rng.random() < 0.5 else {f"%{place}": member for place, member in enumerate(members)}


@pytest.mark.parametrize("revision", [MODERN, "2025-11-25"])
def test_a_request_with_holes_is_the_one_that_would_be_built(revision):
    rng, session = random.Random(revision), Session(SimpleNamespace(), {}, 1)
    session.revision, session.task_tools = revision, frozenset({"task"})
    for _ in range(300):
        params = {"name": rng.choice(["t%", "task", "n${a}"]), "arguments": {"x": template(rng)}}
        step = FlowStep(0, "tools/call", (params,), rng.choice([(), (), ((("x",), "X"),)]), templated=True)
        variant = Variant(step, params, PLAN)
        for _ in range(3):
            values = Scope(a=rng.choice(VALUES), b=rng.choice(VALUES))
            filled = fill(params, values.__getitem__)
            ours, built = (
                variant.request(session, values),
                session.prepare(step.method, filled, step.headers_for(filled)),
            )
            assert (ours.wire, ours.template, ours.params) == (built.wire, built.template, built.params)


def test_a_turn_has_one_uuid():
    values = Scope()
    assert values["uuid"] == values["uuid"] != Scope()["uuid"]


def verdicts(result, **members):
    """Whether it passes, and what is saved: by the compiled step, and by a whole reading."""
    PLAN.access.error_text.usual.clear()
    params = {"name": "t", "arguments": {}}
    step = FlowStep(0, "tools/call", (params,), **members)
    compiled = CompiledStep(step, PLAN, Tally(), 0)
    ((message, raw),) = read_messages(jsontext.dumps({"id": 1, "result": result}))
    quick, whole, screen = Scope(a="7"), Scope(a="7"), next(compiled.variants).screen
    request = build_request(MODERN, step.method, params)
    passes, again = (compiled.passes(message.result, raw, request, screen, quick) for _ in range(2))
    assert passes == again
    failure = settle(step, params, Reply.read(message, raw), whole, ErrorText())
    return (passes, repr(quick)), (failure is None, repr(whole))


def said(*texts, **more):
    return {"content": [{"type": "text", "text": text} for text in texts], **more}


DATA = {"id": 7, "on": True, "none": None, "0": 1, "rows": [{"id": "a"}, {"id": "7é"}]}
REGULAR = [said(json.dumps(DATA)), said("Made 7", "and more", structuredContent=DATA)]
ODD = [
    said(),
    said("7", structuredContent=None),
    said("[1]", structuredContent=[DATA]),
    said('{"id": 7} and'),
    said('{"id": 1e999, "\ud800": 1}'),
    said(7, "7"),
    {"content": "7"},
    {"structuredContent": DATA},
]
FOUND = ["text", "json", "json.id", "json.on", "json.none", "json.rows[-1].id", 'json.rows[has="${a}"].id']
FOUND += ["result.content[0].text", r"regex:(${a})"]
OTHERS = ["json[0]", "json.rows.0", "json.rows[5]", "json.id.x", "json.absent", "error", "regex:absent"]


def test_saves_and_checks_agree_with_a_whole_reading():
    expectations = [Expectation(contains=part) for part in ("${a}", "absent")]
    expectations += [Expectation(matches=pattern) for pattern in (r"\d", "absent")]
    expectations += [Expectation(error=True)]
    expectations += [
        Expectation(equals={path: wanted})
        for path, wanted in product(FOUND + OTHERS, [7, 7.0, 1, True, None, "7", "${a}", DATA])
    ]
    steps = [{"save": {"v": path}} for path in FOUND + OTHERS] + [{"expect": each} for each in expectations]
    for result, members in product(REGULAR + ODD, steps):
        quick, whole = verdicts(result, **members)
        assert not quick[0] or quick == whole, (result, members)


@pytest.mark.parametrize("result", REGULAR, ids=["text", "structured"])
def test_a_regular_reply_is_not_read_whole(result):
    for path in FOUND:
        assert verdicts(result, save={"v": path})[0][0], path
    expect = Expectation("${a}", r"\d", {"json.id": "${a}", "json.on": True})
    assert verdicts(result, expect=expect)[0][0]


def test_errors_in_words_are_seen_as_a_whole_reading_sees_them():
    for reply in ERRORS + SUCCESSES:
        quick, whole = verdicts(said(as_text(reply)))
        assert quick == whole, reply
        quick, whole = verdicts(said("Done", structuredContent=reply))
        assert quick == whole or (not isinstance(reply, dict) and not quick[0]), reply


def test_only_a_reply_that_is_nearly_all_known_is_spared_the_check_of_its_nesting():
    def read(text, **more):
        raw = jsontext.dumps({"id": 1, "result": said(text, **more)})
        return decode(raw), raw

    call = TimedCall(SimpleNamespace(timeout_micros=1), None)
    call._screen, known = TextScreen(ErrorText(), "tools/call"), read("a" * 2000)
    assert not call.is_familiar(*known)
    assert call._screen.passes(known[0].result, build_request(MODERN, "tools/call", {"name": "t"}))
    deep = json.loads("[" * MAX_NESTING + "]" * MAX_NESTING)
    others = [read("b" * 2000), read("a" * 2000, structuredContent=deep), read("a" * 2000, _meta=deep)]
    assert [call.is_familiar(*each) for each in (known, *others)] == [True, False, False, False]
