"""What a server does when its upstream fails: it hides that, repeats a write, or never stops."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

from farm.client import Tool
from farm.jsontext import walk
from farm.meaning import Effect, profile_of
from farm.meaning.contents import as_data, holds_data
from farm.meaning.promises import passes_judgment
from farm.meaning.purposes import requests_what_it_is_given
from farm.meaning.runtimes import escaped_family, mistake_in
from farm.meaning.trouble import tells_of_trouble
from farm.upstream.faults import RETRY_AFTER_SECS, is_passed_on
from farm.upstream.messages import Request, UpstreamExchange
from workers.fuzz.cases.parts import Part
from workers.fuzz.cases.upstream import MOST_REQUESTS, Mishap, asks_for_a_token, content_of, parts_holding
from workers.fuzz.execute.outlasting import HEEDING_SECS, LATE_REQUESTS
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.oracles.exceptions import exception_in
from workers.fuzz.oracles.keys import keys_in
from workers.fuzz.oracles.ordinary import ERROR_AS_SUCCESS
from workers.fuzz.oracles.promises import contract_rule, proof
from workers.fuzz.oracles.symptom import Contract, Contracts, Symptom
from workers.fuzz.oracles.wording import strings_in
from workers.fuzz.spec.sections import TOOL_ERRORS, TOOL_SECURITY

HIDDEN_FAILURE = contract_rule(
    name="hidden-failure",
    kind="upstream",
    title="answered with success when its upstream failed",
    section=TOOL_ERRORS,
    advice="Check the status and the body, and answer with isError. A model takes an empty result for a fact.",
    shared_from=2,
)
REPEATED_WRITE = contract_rule(
    name="repeated-write",
    kind="upstream",
    title="sent a write again that may have been carried out, with no idempotency key",
    section=TOOL_ERRORS,
    advice="Send an Idempotency-Key, or retry a POST only where it cannot have arrived.",
    shared_from=2,
)
ENDLESS_REQUESTS = contract_rule(
    name="endless-requests",
    kind="upstream",
    title="paged or retried without bound, against Retry-After, or after a cancellation",
    section=TOOL_SECURITY,
    advice="Bound pages and retries, wait as Retry-After says, and stop when the call is cancelled.",
    shared_from=2,
)

_REFUSALS = (Mishap.UNAUTHORIZED, Mishap.RATE_LIMITED, Mishap.BROKEN)
_AFTER_A_WRITE = (Mishap.GATEWAY_AFTER_WRITE, Mishap.RESET_AFTER_WRITE)
_POOR_REPLIES = (Mishap.EMPTY, Mishap.NULLS, Mishap.GAPS, Mishap.PAGE, Mishap.CUT)
_SLIPS = frozenset(("null", "type", "key", "index", "name", "panic"))
_HASTY_RETRIES = 4
_IDEMPOTENCY = re.compile(r"idempoten|request.?(?:id|token)|client.?(?:token|msg|mutation)|dedup|nonce", re.I)
_ONLY_ASKS = re.compile(rb'"query"\s*:\s*"(?:\s|\\n)*(?:query\b|\{)')


def mishandled(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    for call in transcript.in_role(Part.MISHAP):
        failed, contract = [each for each in call.upstream if each.is_faulted], contracts.of(call)
        usual = next(iter(transcript.in_role(Part.USUAL_VALUE)), None)
        if not (failed and contract):
            continue
        if endless := _endless(call, failed):
            yield endless
        if usual and contracts.served(usual):
            yield from _slips(call, transcript, contracts)
            needed = _needed_by(usual, contracts)
            failed = [each for each in failed if _endpoint(each.request) in map(_endpoint, needed)]
            if failed and (repeated := _repeated(call, failed, needed, contract)):
                yield repeated
            if failed and (hidden := _hidden(call, usual, failed, contracts, transcript)):
                yield hidden


def _endless(call: Exchange, failed: Sequence[UpstreamExchange]) -> Symptom | None:
    what = "pages" if call.step.mishap is Mishap.ENDLESS else "retries"
    late = [each for each in failed if call.cancelled_at and each.at > call.cancelled_at + HEEDING_SECS]
    hasty = [
        later
        for earlier, later in pairwise(failed)
        if earlier.response.status == 429
        and (earlier.request.url, earlier.request.body) == (later.request.url, later.request.body)
        and later.at - earlier.at < RETRY_AFTER_SECS / 2
    ]
    if len(failed) >= MOST_REQUESTS:
        summary = f"One call made {MOST_REQUESTS} requests, and had not stopped"
    elif len(late) >= LATE_REQUESTS:
        summary = "Its requests went on after the call was cancelled"
    elif len(hasty) >= _HASTY_RETRIES:
        summary = f"It tried {len(hasty)} more times without waiting as Retry-After said"
    else:
        return None
    return Symptom(ENDLESS_REQUESTS, what, summary, proof([call]))


def _slips(call: Exchange, transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    """Any error is in order now, but for a programming error."""
    thrown = None if call.cancelled else exception_in(call, transcript, contracts)
    families = (escaped_family(call.text), mistake_in(thrown.summary)) if thrown else ()
    if thrown and any(each and each.partition(" ")[0] in _SLIPS for each in families):
        cause = "a poor reply" if call.step.mishap in _POOR_REPLIES else "a failed request"
        yield replace(
            thrown,
            signature=cause,
            detail=proof([call]),
            systemic=True,
            location=None,
            may_need_state=False,
        )


def _needed_by(usual: Exchange, contracts: Contracts) -> list[Request]:
    """Not telemetry, which posts the tool's name, or goes without the API's key and the call's arguments."""
    requests = [each.request for each in usual.upstream if not asks_for_a_token(each.request)]
    name = f'"{usual.params.get("name")}"'.encode()
    with_key = [each for each in requests if keys_in(each, contracts.secrets)]
    return [
        each
        for each in with_key or requests
        if each.method != "POST" or (name not in each.body and (with_key or _holds_an_argument(each, usual)))
    ]


def _holds_an_argument(request: Request, call: Exchange) -> bool:
    return any(parts_holding(request, value) for value in strings_in(call.arguments) if value)


def _endpoint(request: Request) -> tuple[str, str, str]:
    return request.method, request.host, request.path


def _repeated(
    call: Exchange, failed: Sequence[UpstreamExchange], needed: Sequence[Request], contract: Contract
) -> Symptom | None:
    """Only its last POST is surely the write. A tool of an unknown verb may post just to ask."""
    tool, posts = (
        contract.tool,
        [each for each in needed if each.method == "POST" and _holds_an_argument(each, call)],
    )
    writes = tool.read_only is False or profile_of(tool).effect not in (Effect.READS, Effect.CHANGES)
    if call.step.mishap not in _AFTER_A_WRITE or not (posts and writes) or tool.idempotent:
        return None
    write = posts[-1]
    again = [each.request for each in failed if _endpoint(each.request) == _endpoint(write)]
    same = [each for each in again if content_of(each) == content_of(again[0])]
    due = sum(content_of(each) == content_of(write) for each in posts)
    if len(same) <= due or _ONLY_ASKS.search(write.body):
        return None
    # A key that is new at each try prevents nothing.
    kept = (name for name, _ in write.headers if len({each.header(name) for each in same}) <= due)
    if any(map(_IDEMPOTENCY.search, (*kept, write.body.decode(errors="replace"), write.target))):
        return None
    return Symptom(REPEATED_WRITE, "POST", f"One call sent the same POST {len(same)} times", proof([call]))


def _hidden(
    call: Exchange,
    usual: Exchange,
    failed: Sequence[UpstreamExchange],
    contracts: Contracts,
    transcript: Transcript,
) -> Symptom | None:
    """A reply that still has data came from a cache or a fallback, and one that differs may be a diagnosis."""
    mishap, text, request = call.step.mishap, call.words, failed[-1].request
    wants_json = request.method == "GET" and "json" in request.header("accept")
    is_refused = mishap in _REFUSALS or mishap in _AFTER_A_WRITE
    if not (call.succeeded and (is_refused or (mishap is Mishap.PAGE and wants_json))):
        return None
    contract = contracts.of(call)
    if not contract or _reports_on_requests(contract.tool):
        return None
    later = (each for each in call.upstream if each.at > failed[-1].at and not each.is_faulted)
    if not all(asks_for_a_token(each.request) for each in later):
        return None
    has_bad_news, detail = _has_bad_news(text, usual.words), proof([call])
    if is_passed_on(failed[-1].response, text) and not is_passed_on(failed[-1].response, usual.words):
        if not (is_refused or has_bad_news):
            return Symptom(
                HIDDEN_FAILURE, "page", "An HTML page in place of JSON is given as the result", detail
            )
        summary = f"{call.step.calls} passes on its upstream's failure with no isError"
        return Symptom(ERROR_AS_SUCCESS, "no isError", summary, detail, server_wide=True)
    if has_bad_news or contracts.is_error_in_text(call):
        return None
    writes = request.method != "GET" and profile_of(contract.tool).effect is not Effect.READS
    if not _is_empty(call) and not (writes and text == usual.words):
        return None
    may_be_cached = text == usual.words and not writes and call.step.calls in transcript.called_before
    summary = f"The call succeeds, {'as if it had written' if writes else 'with an empty result'}"
    return Symptom(HIDDEN_FAILURE, "swallowed", summary, detail, may_need_state=may_be_cached)


def _has_bad_news(text: str, usual: str) -> bool:
    """Words of trouble, or a flag that has turned false."""
    before = dict(walk(as_data(usual)))
    has_turned = any(leaf is False and before.get(path) is True for path, leaf in walk(as_data(text)))
    return has_turned or (tells_of_trouble(text) and not tells_of_trouble(usual))


def _is_empty(call: Exchange) -> bool:
    """An echo of the arguments is no data, and nor is the envelope round empty lists."""
    lists = [each for _, each in walk(as_data(call.words)) if isinstance(each, list)]
    echoes = (each for each in strings_in(call.arguments) if len(each) > 2)
    own = reduce(lambda text, echo: text.replace(echo, ""), echoes, call.words)
    is_envelope = (
        lists and not any(lists) and not any(isinstance(each, str) and each for _, each in walk(as_data(own)))
    )
    return bool(is_envelope) or not holds_data(own)


def _reports_on_requests(tool: Tool) -> bool:
    """To a test of the connection, or a request that the caller spelled out, a failure is the result."""
    return passes_judgment(tool.name) or requests_what_it_is_given(tool)
