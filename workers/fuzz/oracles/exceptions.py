"""Exceptions that the server did not handle, told apart from deliberate refusals."""

import re
from collections.abc import Callable, Iterator

from farm.jsontext import walk
from farm.meaning import refusals
from farm.meaning.runtimes import escaped_family, family_of, mistake_in, without_preamble
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.oracles.refusals import WRONG_REFUSAL
from workers.fuzz.oracles.rule import Rule
from workers.fuzz.oracles.schemas import OUTPUT_SCHEMA
from workers.fuzz.oracles.symptom import NO_REPLY, Contracts, Symptom
from workers.fuzz.oracles.traces import read_trace
from workers.fuzz.oracles.wording import gist, headline, strings_in, without_echoes
from workers.fuzz.spec.sections import TOOL_ERRORS

INTERNAL_ERROR = Rule(
    name="internal-error",
    severity="medium",
    title="met an exception that it did not handle",
    section=TOOL_ERRORS,
    advice="Handle this input, or refuse it with -32602 or with isError and a message that says why.",
    is_exception=True,
    may_need_state=True,
)

_LONGEST_READ = 3000
_LONGEST_ERROR_BYTES = 16_384
_FROM_VALIDATOR = "validation"
_DELIBERATE_CODES = (-32700, -32600, -32601, -32602)
ISSUE_IN_PARAMS = re.compile(r'"path": \[\s*"params"')
"""The TypeScript SDK's refusal of a request, before any tool has seen it."""
_BY_ZERO = re.compile(r"(?<!float )(?<!integer )(?<!floor )(?<!or )(?:division|modulo) by zero")
_ZERO = re.compile(r"(?<![\w.])0+(?:\.0*)?(?![\w.])")


def unhandled(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    for exchange in transcript.exchanges:
        if exchange.blocked or exchange.cancelled or exchange.step.expect == "survival":
            continue
        if not exchange.met_a_made_up_reply and (symptom := exception_in(exchange, transcript, contracts)):
            yield symptom


def exception_in(exchange: Exchange, transcript: Transcript, contracts: Contracts) -> Symptom | None:
    contract = contracts.of(exchange)
    evaluates = bool(contract and contract.evaluates_input)
    if exchange.succeeded:
        symptom = None if evaluates else _caught(exchange, contracts)
    else:
        symptom = _cut_short(exchange) or _thrown(exchange, transcript, evaluates)
    return symptom


def _caught(exchange: Exchange, contracts: Contracts) -> Symptom | None:
    """A programming error that a catch-all handler passed off as a result."""
    if len(exchange.heard) > _LONGEST_ERROR_BYTES or not contracts.is_error_in_text(exchange):
        return None
    family = None if may_refuse_our_zero(exchange) else _family(exchange, mistake_in)
    return (
        Symptom(INTERNAL_ERROR, family, f"In a successful reply: {headline(exchange.text)}", exchange.text)
        if family
        else None
    )


def _cut_short(exchange: Exchange) -> Symptom | None:
    """A web framework's way to end a handler that threw after the response had begun."""
    if exchange.reply or exchange.failure or not (exchange.reply_is_due and exchange.status):
        return None
    return Symptom(INTERNAL_ERROR, "", NO_REPLY, f"HTTP {exchange.status} with no reply in it")


def _thrown(exchange: Exchange, transcript: Transcript, evaluates_input: bool) -> Symptom | None:
    text = exchange.text
    if refusals.refuses_the_output(text):
        return Symptom(OUTPUT_SCHEMA, "output", "The SDK refused the tool's own output", text)
    # The common case, and so the first: a validator's refusal.
    if is_a_validators_refusal(exchange):
        return None
    family = None if evaluates_input else _family(exchange, escaped_family)
    opaque = refusals.is_the_sdks_alone(text)
    if not (family or opaque or exchange.failed_inside):
        return None
    trace = read_trace(transcript.stderr) or (read_trace(text) if "\n" in text else None)
    if trace and trace.in_framework and "inconvert_result" in "".join(trace.excerpt.split()):
        return Symptom(OUTPUT_SCHEMA, "output", "The SDK refused the tool's own output", trace.excerpt)
    if trace.raised_on_purpose if trace else not family and _is_about_the_input(exchange):
        return _with_the_wrong_code(exchange)
    if not trace and may_refuse_our_zero(exchange):
        return None  # Only an agent can tell.
    if trace:
        return trace.symptom(INTERNAL_ERROR)
    sent = exchange.params.get("arguments")
    signature = family or ("" if opaque else _signature(without_echoes(text, sent), sent))
    said = f"HTTP {exchange.status}" if exchange.reply is None else str(exchange.error.get("code", ""))
    summary = f"{said} {headline(text)}".strip()
    if ISSUE_IN_PARAMS.search(text, 0, _LONGEST_READ):
        return Symptom(INTERNAL_ERROR, "params", summary, text, server_wide=True, from_validator=True)
    return Symptom(INTERNAL_ERROR, signature, summary, text, from_validator=signature == _FROM_VALIDATOR)


def _family(exchange: Exchange, read: Callable[[str], str | None]) -> str | None:
    sent = exchange.params.get("arguments")
    words = without_echoes(exchange.text, sent)
    family = read(words if len(words) <= _LONGEST_READ else f"{words[:_LONGEST_READ]}\n{words[-500:]}")
    # After a handler's own words, a quoted name is a missing key only if we did not send it.
    quotes_us = (
        family == "key" and not family_of(words) and any(f"'{each}'" in words for each in strings_in(sent))
    )
    return None if quotes_us else family


def is_a_validators_refusal(exchange: Exchange) -> bool:
    return not exchange.failed_inside and (
        exchange.error.get("code") in _DELIBERATE_CODES or refusals.is_a_validators(exchange.text[:300])
    )


def may_refuse_our_zero(exchange: Exchange) -> bool:
    """Authors write Python's words too. They are a slip if we sent no zero, as for the mean of an empty list."""
    text = exchange.text[:_LONGEST_READ]
    if "by zero" not in text or not _BY_ZERO.search(text) or "ZeroDivisionError" in text:
        return False
    leaves = (leaf for _, leaf in walk(exchange.params.get("arguments")))
    return any(leaf == 0 or (isinstance(leaf, str) and _ZERO.search(leaf)) for leaf in leaves)


def _is_about_the_input(exchange: Exchange) -> bool:
    """For -32603 from a handler, in its own words. Malformed `params` never get as far as one."""
    params, words = exchange.params, without_preamble(exchange.text[:_LONGEST_READ])
    named = isinstance(params.get("name", params.get("uri")), str) and isinstance(
        params.get("arguments", {}), dict
    )
    if not (named and exchange.error) or refusals.says_nothing(words) or '"params"' in words:
        return False
    return refusals.is_about_the_input(words) or bool(family_of(words))


def _with_the_wrong_code(exchange: Exchange) -> Symptom | None:
    if not exchange.failed_inside:
        return None
    summary = (
        f"Bad input is refused with -32603, which means a fault of the server's: {headline(exchange.text)}"
    )
    return Symptom(WRONG_REFUSAL, "internal code", summary, exchange.text, server_wide=True)


def _signature(text: str, sent: object) -> str:
    """For -32603 or HTTP 5xx in the server's own words."""
    words = without_preamble(text)
    if refusals.is_a_validators(words):
        return _FROM_VALIDATOR
    return "" if refusals.opens_without_a_reason(text) else gist(words.partition(": ")[0], 4, sent)
