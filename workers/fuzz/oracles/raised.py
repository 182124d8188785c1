"""With an agent in the server, what it saw raised replaces what the reply's text suggests."""

import re
from collections.abc import Sequence
from dataclasses import replace

from farm.meaning.refusals import gives_no_reason, says_nothing
from farm.meaning.runtimes import ALARMS, LIMITS, SLIPS, escaped_family
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.instrument.messages import Raised
from workers.fuzz.oracles.exceptions import INTERNAL_ERROR, may_refuse_our_zero
from workers.fuzz.oracles.rule import Cost
from workers.fuzz.oracles.symptom import Contracts, SourceLine, Symptom

_QUOTED_CHARACTERS = 60


def sharpened(symptoms: Sequence[Symptom], transcript: Transcript, contracts: Contracts) -> list[Symptom]:
    raised = transcript.inside.raised if transcript.inside else ()
    judged = (each for each in transcript.exchanges if not each.met_a_made_up_reply)
    replies = [each for each in judged if each.reply and each.step.expect != "survival"]
    if not raised:
        return list(symptoms)
    if any(symptom.costly for symptom in symptoms):
        fatal = next(
            (SourceLine(each.at.path, each.at.line) for each in reversed(raised) if each.fate == "escaped"),
            None,
        )
        return [
            replace(s, location=fatal or s.location) if s.rule.cost is Cost.RESTART else s for s in symptoms
        ]
    guess = next((symptom for symptom in symptoms if symptom.rule == INTERNAL_ERROR), None)
    others = [symptom for symptom in symptoms if symptom.rule != INTERNAL_ERROR]
    # What a tool raises as it runs the code that it is given is about that code.
    evaluates = any(contract.evaluates_input for contract in map(contracts.of, replies) if contract)
    unplanned = [each for each in raised if not each.deliberate][-1:]
    slips = (each for each in (*unplanned, *reversed(raised)) if _is_a_slip(each, replies, each in unplanned))
    cause = None if evaluates and not guess else next(slips, None)
    if cause is None and guess:
        if not (behind := [each for each in reversed(raised) if _is_behind(each, replies)]):
            return list(symptoms)  # It was raised outside the server's own code.
        # A `raise` in a catch-all handler does not make a refusal of what that took.
        taken = (each for each in unplanned if each.fate == "caught" and each.types[0] in SLIPS | LIMITS)
        cause = next((each for each in (*behind, *taken) if not _is_a_refusal(each, replies)), None)
        if cause is None and any(each.failed_inside and escaped_family(each.text) for each in replies):
            return list(symptoms)  # It calls an exception's words a failure of its own, whoever raised them.
    return [*others, _symptom(cause, guess)] if cause else others


def _is_a_slip(raised: Raised, replies: Sequence[Exchange], is_last: bool) -> bool:
    """A programming error in the server's own code, which spoiled a reply."""
    if raised.types[0] == "ZeroDivisionError" and any(map(_leaves_a_division_open, replies)):
        return not raised.deliberate and raised.fate != "expected" and _is_quoted(raised, replies)
    if raised.in_library or raised.fate == "expected":
        return False
    if raised.deliberate:  # If its words never reached the client, it refused nothing.
        return raised.types[0] in ALARMS and _is_behind(raised, replies) and not _is_quoted(raised, replies)
    if raised.fate == "escaped":
        return raised.types[0] in SLIPS | LIMITS and _is_behind(raised, replies)
    hidden = is_last and any(not each.succeeded and gives_no_reason(each.text) for each in replies)
    return raised.types[0] in SLIPS and (hidden or _is_quoted(raised, replies))


def _leaves_a_division_open(reply: Exchange) -> bool:
    return may_refuse_our_zero(reply) and escaped_family(reply.text) == "division"


def _is_behind(raised: Raised, replies: Sequence[Exchange]) -> bool:
    """A case also sends controls, whose exceptions have nothing to do with the replies that are judged."""
    is_masked = any(not each.succeeded and says_nothing(each.text) for each in replies)
    return _is_quoted(raised, replies) or (raised.fate == "escaped" and is_masked)


def _is_a_refusal(raised: Raised, replies: Sequence[Exchange]) -> bool:
    return _is_quoted(raised, replies) if raised.deliberate else raised.fate == "expected"


def _is_quoted(raised: Raised, replies: Sequence[Exchange]) -> bool:
    words = raised.message[:_QUOTED_CHARACTERS].partition("\n")[0]
    # A KeyError says only its key, which the server's own words may hold too.
    pattern = re.escape(words) if " " in words else rf'(?:^|[:(] ?"?){re.escape(words)}\W*$'
    return bool(words) and any(re.search(pattern, reply.text.replace('\\"', '"'), re.M) for reply in replies)


def _symptom(raised: Raised, guess: Symptom | None) -> Symptom:
    kind, at = raised.types[0], raised.at
    # One missing check throws either, by the type that it is given.
    family = "TypeError" if kind == "AttributeError" else kind
    fate = "It escaped the server's own code." if raised.fate == "escaped" else "A catch-all handler took it."
    stack = f"{guess.detail}\n" if guess and guess.location else ""
    return replace(
        guess or Symptom(INTERNAL_ERROR, "", ""),
        signature=f"{family} in {at.file} {at.function}: {at.code}",
        summary=f"{kind}: {raised.message}",
        detail=f"{stack}Raised {'below' if raised.in_library else 'at'} this line of {at.function or 'a callback'}:\n"
        f"    {at.code}\n{fate}",
        server_wide=False,
        in_sdk=False,
        location=SourceLine(at.path, at.line),
        outside=guess,
        inside_only=guess is None,
    )
