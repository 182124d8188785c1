"""A scenario's checks on a reply."""

from collections.abc import Callable
from dataclasses import replace

from farm.client import Failure, Kind, Reply
from farm.jsontext import Json, JsonObject
from farm.meaning.replies import ErrorText
from farm.schema.values import identity, replaced
from workers.calls import Scope
from workers.calls.paths import MISSING, pick
from workers.calls.templates import as_json, as_text, fill, references
from workers.storm.plan import Expectation, FlowStep

_MATCH_SECS = 0.1


def settle(
    step: FlowStep, params: JsonObject, reply: Reply, values: Scope, error_text: ErrorText
) -> Failure | None:
    """Judges a step's reply, and saves its variables in `values`."""
    expect = step.expect
    # A step that says what its reply must hold knows better than our reading of the words.
    is_read = step.method == "tools/call" and (expect is None or expect.error)
    if is_read and (words := error_text.in_reply(reply, params)) is not None:
        if expect is None:
            return Failure(Kind.ERROR_IN_TEXT, words)
        expect = replace(expect, error=False)
    failure = judge(reply, expect, values.__getitem__)
    for name in values.save(step.save.items(), reply) if failure is None else ():
        return Failure(
            Kind.CHECK_FAILED, f"the reply has no {step.save[name]} to save as {name}: {reply.text}"
        )
    return failure


def next_page(step: FlowStep, params: JsonObject, reply: Reply, cursors: list[Json]) -> JsonObject | None:
    """Its params. None once the cursor is missing or comes again. Only a list method's may be empty."""
    if step.paging is None or len(cursors) + 1 >= step.paging.most_pages:
        return None
    cursor = pick(reply, step.paging.cursor)
    if cursor is MISSING or cursor is None or cursor is False or cursor in cursors:
        return None
    if cursor == "" and step.method == "tools/call":
        return None
    cursors.append(cursor)
    paged: JsonObject = replaced(params, step.paging.into, cursor)
    return paged


def judge(reply: Reply, expect: Expectation | None, look_up: Callable[[str], Json]) -> Failure | None:
    refusal_due = expect is not None and expect.error
    if reply.failure_kind and not (refusal_due and reply.failure_kind in (Kind.TOOL_ERROR, Kind.RPC_ERROR)):
        return Failure(reply.failure_kind, reply.describe())
    problem = expect and _first_problem(reply, expect, look_up)
    return Failure(Kind.CHECK_FAILED, problem) if problem else None


def _first_problem(reply: Reply, expect: Expectation, look_up: Callable[[str], Json]) -> str | None:
    if expect.error and reply.ok:
        return "a refusal was expected, and the call succeeded"
    if expect.contains is not None and (part := as_text(fill(expect.contains, look_up))) not in reply.text:
        return f"the text does not contain {part!r}: {reply.text}"
    if expect.matches is not None and (problem := mismatch(expect.matches, reply.text)):
        return problem
    for path, template in expect.equals.items():
        wanted, found = fill(template, look_up), pick(reply, path, look_up)
        if found is MISSING:
            return f"the reply has no {path}: {reply.text}"
        if not is_same(template, wanted, found):
            return f"{path} should be {wanted!r}, and is {found!r}"
    return None


def is_same(template: Json, wanted: Json, found: Json) -> bool:
    """`wanted` is the template, filled."""
    if type(wanted) is type(found) and type(wanted) in (str, int, bool):
        return bool(wanted == found)
    return _same(wanted, found) or (any(references(template)) and _same_as_text(wanted, found))


def _same(one: Json, other: Json) -> bool:
    return bool(one == other) and identity(one) == identity(other)  # To Python alone, true is 1.


def _same_as_text(one: Json, other: Json) -> bool:
    """A feed's cell or a reply's text is text, whatever it stands for."""
    return isinstance(one, str) != isinstance(other, str) and _same(as_json(one), as_json(other))


def mismatch(pattern: str, text: str) -> str | None:
    import regex

    try:
        found = regex.search(pattern, text, timeout=_MATCH_SECS)
    except TimeoutError:
        return f"the pattern {pattern!r} took over {_MATCH_SECS} s on the text: {text}"
    return None if found else f"the text does not match {pattern!r}: {text}"
