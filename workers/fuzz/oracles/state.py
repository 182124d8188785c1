"""Writes that were acknowledged and then lost or changed, and calls that stopped working."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from farm.meaning.contents import tells_of_no_connection
from farm.meaning.refusals import has_too_much_or_nothing
from farm.meaning.trouble import tells_of_an_outage
from workers.fuzz.cases.parts import SCRIPTS, Part
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.oracles.promises import proof
from workers.fuzz.oracles.rule import Rule
from workers.fuzz.oracles.symptom import Contracts, Symptom
from workers.fuzz.oracles.wording import headline, reason_in, resembles
from workers.fuzz.spec.sections import TOOL_ERRORS

_rule = partial(
    Rule, kind="data-loss", severity="high", section=TOOL_ERRORS, names_probed_tool=True, traceable=False
)
LOST_WRITE = _rule(
    name="lost-write",
    title="lost a write that it had acknowledged",
    advice="Hold a lock from loading the store until it is saved, or use a transaction. Report a failed write.",
    shared_from=2,
    needs_the_tool=True,
)
BROKEN_TEXT = _rule(
    name="broken-text",
    title="broke characters in a long text",
    advice="Join the chunks of a stream or file before decoding them, or use a streaming decoder.",
    shared_from=2,
)
STOPPED_WORKING = _rule(
    name="stopped-working",
    title="was left failing a call that used to work",
    advice="Refuse what cannot be stored and read back. Save to a new file, and rename that over the old one. "
    "Give back each connection or handle that a call takes.",
    may_need_state=True,
)

# Our text goes on after it, so it is no cut at a limit.
_BROKEN = re.compile(f"[{SCRIPTS}]\ufffd+[{SCRIPTS}]{{3}}")
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_FEWEST_LATER = 4


def markers_in(replies: Sequence[Exchange], markers: Sequence[str]) -> list[str]:
    """In their given order. A marker that a request held proves nothing by coming back."""
    heard = [(each.heard.lower(), each.body.lower()) for each in replies]
    return [marker for marker in markers if any(_shows(marker.encode(), *each) for each in heard)]


def _shows(marker: bytes, reply: bytes, sent: bytes) -> bool:
    """The name of a marked thing starts with its marker, and goes on. Its text is the marker alone."""
    alone = re.compile(re.escape(marker) + b"(?![0-9a-f])")
    return marker in reply and (marker not in sent or bool(alone.search(reply) and not alone.search(sent)))


def lost_writes(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    """Caches, limits on a list and late indexes hide writes too, but not from between others that show."""
    if not (last_reads := transcript.in_role(Part.LAST_READ)):
        return
    first, overlapping, later = _acknowledged(transcript, contracts)
    written = first + overlapping + later
    at_first, between, at_last = (
        markers_in(transcript.in_role(role), written)
        for role in (Part.FIRST_READ, Part.MIDDLE_READ, Part.LAST_READ)
    )
    if len(first) < 2 or at_first != first:
        return  # It keeps only the latest, or this is no way to read them.
    tool = transcript.in_role(Part.FIRST_WRITE)[0].step.calls
    worked = transcript.in_role(Part.FIRST_READ)[0]
    if all(
        is_broken(each, worked, contracts.served) and not markers_in([each], written)
        for each in (*transcript.in_role(Part.MIDDLE_READ), *last_reads)
    ):
        summary = f"After overlapping calls of {tool}, {last_reads[0].step.calls} fails: {last_reads[0].text}"
        yield Symptom(STOPPED_WORKING, "overlap", summary, last_reads[0].text)
    if len(later) < _FEWEST_LATER or later[-1] not in at_last:
        return
    pushed_out = [marker for marker in between if marker not in at_last]
    lost = [marker for marker in overlapping if marker not in between and marker not in at_last]
    detail = f"{last_reads[0].step.calls} shows {len(at_last)} of the {len(written)} writes that were acknowledged."
    if lost and set(later) <= set(at_last) and pushed_out == between[: len(pushed_out)]:
        summary = f"Of {len(overlapping)} overlapping calls of {tool} that succeeded, {len(lost)} left nothing behind"
        yield Symptom(
            LOST_WRITE, "overlap", summary, f"{detail} Those made in turn afterwards are all there."
        )
    elif not pushed_out and set(first) <= set(at_last) and (lost := [m for m in later if m not in at_last]):
        summary = f"Of {len(later)} calls of {tool} in turn that succeeded, {len(lost)} left nothing behind"
        yield Symptom(LOST_WRITE, "in turn", summary, f"{detail} Earlier and later ones are there.")


def _acknowledged(transcript: Transcript, contracts: Contracts) -> list[list[str]]:
    """The markers of each round of writes. A reply is a promise only if it is like those of writes that were kept."""
    roles = Part.FIRST_WRITE, Part.OVERLAPPING_WRITE, Part.LATER_WRITE
    rounds = [list(filter(contracts.served, transcript.in_role(role))) for role in roles]
    reads = [each for each in transcript.exchanges if not each.wrote]
    kept = [each.words for writes in rounds for each in writes if markers_in(reads, [each.wrote])]
    return [[each.wrote for each in writes if kept and resembles(each.words, kept)] for writes in rounds]


def broken_text(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    for exchange in transcript.in_role(Part.LONG_TEXT):
        if exchange.succeeded and (found := _BROKEN.search(_unescaped(exchange.text))):
            summary = f"A long text in several scripts came back from {exchange.step.calls} with U+FFFD in it"
            yield Symptom(BROKEN_TEXT, "U+FFFD", summary, f"It holds {found[0]}")


def stopped_working(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    """The case goes on to an ordinary write, which would undo a mere setting."""
    if repeated := transcript.in_role(Part.REPEATED):
        yield from _worn_out(transcript, repeated, contracts)
        return
    for before in transcript.in_role(Part.WORKED_BEFORE):
        after = [
            each
            for each in transcript.in_role(Part.SHOULD_STILL_WORK)
            if each.step.calls == before.step.calls
        ]
        if (
            contracts.served(before)
            and after
            and all(is_broken(each, before, contracts.served) for each in after)
        ):
            yield no_longer_works(after[-1])


def _worn_out(transcript: Transcript, calls: Sequence[Exchange], contracts: Contracts) -> Iterator[Symptom]:
    """A read that only has too much to give does not fail in the words of the tool that was repeated."""
    worked = {
        each.step.calls: each for each in transcript.in_role(Part.WORKED_BEFORE) if contracts.served(each)
    }
    reasons = {reason_in(each.text, each.arguments) for each in calls[-1:] if not contracts.served(each)}
    after = [each for each in transcript.in_role(Part.SHOULD_STILL_WORK) if each.step.calls in worked]
    failed = [
        each
        for each in after
        if not (contracts.served(each) or each.blocked) and reason_in(each.text, each.arguments) in reasons
    ]
    if not failed and all(is_broken(each, worked[each.step.calls], contracts.served) for each in after):
        failed = after
    if failed and failed[0].step.calls == calls[0].step.calls:  # A tool may run out of things of its own.
        failed *= tells_of_no_connection(failed[0].text) or tells_of_an_outage(failed[0].text)
    if failed:
        read, served = failed[0], 1 + sum(map(contracts.served, calls))
        said = headline(read.text) or "no reply"
        summary = f"After {served} ordinary calls of {calls[0].step.calls}, {read.step.calls} fails: {said}"
        yield Symptom(
            STOPPED_WORKING, "after a call", summary, proof([worked[read.step.calls], calls[0], read])
        )


def no_longer_works(exchange: Exchange) -> Symptom:
    summary = f"{exchange.step.calls} worked before this call, and now fails: {' '.join(exchange.text[:300].split())}"
    return Symptom(STOPPED_WORKING, "after a call", summary, exchange.text)


def is_broken(read: Exchange, worked: Exchange, served: Callable[[Exchange], bool]) -> bool:
    """Data that has only varied since the same call `worked` is no failure, however it sounds."""
    if read.succeeded and resembles(read.words, [worked.words]):
        return False
    answered = read.reply is not None or read.failed_inside
    return answered and not (read.blocked or served(read) or has_too_much_or_nothing(read.text))


def _unescaped(text: str) -> str:
    """Of JSON inside a text."""

    def characters(run: re.Match[str]) -> str:
        return bytes.fromhex(run[0].replace("\\u", "")).decode("utf-16-be", "ignore")

    return _ESCAPES.sub(characters, text)


CHECKS = (lost_writes, broken_text, stopped_working)
