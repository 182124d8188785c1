"""A scenario's checks on a reply."""

from collections.abc import Callable

from farm.client import Failure, Kind, Reply
from farm.jsontext import Json
from workers.storm.plan import Expectation
from workers.storm.templates import MISSING, as_text, fill, pick

_MATCH_SECS = 0.1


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
    if expect.matches is not None and not _matches(expect.matches, reply.text):
        return f"the text does not match {expect.matches!r}: {reply.text}"
    for path, template in expect.equals.items():
        wanted, found = fill(template, look_up), pick(reply, path)
        if found is MISSING:
            return f"the reply has no {path}"
        # A feed's cells are text, whatever they stand for.
        as_written = isinstance(wanted, str) and wanted != template and wanted == as_text(found)
        if not as_written and (found != wanted or isinstance(found, bool) != isinstance(wanted, bool)):
            return f"{path} should be {wanted!r}, and is {found!r}"
    return None


def _matches(pattern: str, text: str) -> bool:
    import regex

    try:
        return regex.search(pattern, text, timeout=_MATCH_SECS) is not None
    except TimeoutError:
        return False
