import json
import random

import pytest

from farm.errors import FarmError
from farm.meaning.contents import holds_data
from farm.meaning.rate_limits import asked_wait_secs, is_rate_limit
from farm.meaning.replies import ErrorText
from farm.protocol.messages import Reply
from tests.farm.meaning.examples import DATA, ERRORS, LIMITS, SUCCESSES
from workers.fuzz.cases.steps import Step
from workers.fuzz.execute.transcript import Exchange
from workers.fuzz.oracles.symptom import Contracts


def as_text(reply):
    return reply if isinstance(reply, str) else json.dumps(reply)


@pytest.mark.parametrize("reply", ERRORS, ids=as_text)
def test_an_error_in_words_is_recognised(reply):
    assert ErrorText().in_text(as_text(reply)) == as_text(reply)
    assert ErrorText(built_in=False).in_text(as_text(reply)) is None


@pytest.mark.parametrize("reply", SUCCESSES, ids=as_text)
def test_data_that_holds_such_words_is_no_error(reply):
    assert ErrorText().in_text(as_text(reply)) is None


@pytest.mark.parametrize("reply", ERRORS, ids=as_text)
def test_an_echo_is_no_error(reply):
    if reply not in ('"Error: nothing there"', [{"error": "no such column"}]):
        assert ErrorText().in_text(as_text(reply), sent={"text": as_text(reply)}) is None


@pytest.mark.parametrize(("text", "is_marked", "wait_secs"), LIMITS)
def test_a_rate_limit_and_its_wait(text, is_marked, wait_secs):
    assert (asked_wait_secs(text) if is_rate_limit(text, succeeded=not is_marked) else None) == wait_secs
    assert not is_rate_limit(text, succeeded=not is_marked, sent={"text": text})


@pytest.mark.parametrize("name", ["a.txt", "{} <b>;.txt"])
def test_the_storm_and_the_fuzzer_read_a_reply_alike(name):
    params = {"name": "get", "arguments": {"file": name}}
    for text in [
        *map(as_text, ERRORS + SUCCESSES),
        *(row[0] for row in LIMITS),
        f"File {name} does not exist",
    ]:
        message = {"result": {"content": [{"type": "text", "text": text}]}}
        exchange = Exchange(Step("request"), {"method": "tools/call", "params": params}, b"")
        exchange.take(message, b"")
        words = ErrorText().in_reply(Reply.of(message, 0), params)
        assert Contracts([]).served(exchange) == (words is None), text
        assert exchange.rate_limited == is_rate_limit(words or ""), text
    assert words


@pytest.mark.parametrize(("reply", "expected"), DATA)
def test_data_is_told_from_an_empty_result(reply, expected):
    assert holds_data(as_text(reply)) == expected


def test_an_error_that_quotes_us_is_still_one():
    assert ErrorText().in_text("Document not found does not exist", sent={"name": "not found"})
    assert ErrorText().in_text("Document a.docx does not exist", sent={"name": "a.docx"})


def test_a_tool_for_logs_may_show_an_exception_but_not_refuse():
    assert not ErrorText().in_text("KeyError: 'user'", tool="read_log")
    assert ErrorText().in_text("KeyError: 'user'", tool="login")
    assert ErrorText().in_text("Error: no such service", tool="read_log")


def test_structured_content_counts():
    assert ErrorText().in_text("Done", {"success": False})


def test_a_pattern_adds_to_the_rules_or_stands_alone():
    assert ErrorText(pattern="^Nope").in_text("Nope") and ErrorText(pattern="^Nope").in_text("Error: x")
    alone = ErrorText(built_in=False, pattern="^Nope")
    assert alone.in_text("Nope") and not alone.in_text("Error: x")
    with pytest.raises(FarmError, match="--error-text is not a regular expression"):
        ErrorText(pattern="(")


def test_what_was_learned_holds_for_its_tool_alone():
    rule = ErrorText(learned={"get": "^Nobody here"}, trusted=frozenset({"read"}))
    assert rule.in_text("Nobody here", tool="get") and not rule.in_text("Nobody here", tool="read")
    assert rule.in_text("Error: x", tool="get") and not rule.in_text("Error: x", tool="read")


def test_any_text_is_judged_without_raising():
    rng = random.Random(1)
    pieces = ["error", " ", "a ", ":", "{", '"', "[", "not ", "\n", "\ud800", "'", ".", "no ", "1"]
    for _ in range(500):
        text = "".join(rng.choices(pieces, k=rng.choice((3, 30, 3000))))
        assert ErrorText().in_text(text, sent={"a": text[:9]}) in (None, text)
