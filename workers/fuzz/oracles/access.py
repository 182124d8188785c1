"""One user's data or session served to another, and callers served without a valid token."""

from collections.abc import Iterator
from functools import partial

from farm.meaning import profile_of
from workers.fuzz.cases.parts import Part
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.oracles.rule import Rule, warning_rule
from workers.fuzz.oracles.state import markers_in
from workers.fuzz.oracles.symptom import Contracts, Symptom
from workers.fuzz.spec.sections import SESSIONS, TOKENS, TOOL_SECURITY

_rule = partial(
    Rule, kind="access", severity="high", traceable=False, needs_the_tool=True, names_probed_tool=True
)
OTHER_USER = _rule(
    name="other-user",
    title="let one user read or change another's data",
    section=TOOL_SECURITY,
    advice="Check that the caller owns each object that a call names or lists. If users share it, give --shared-tool.",
    security_severity=8.1,
    shared_from=2,
)
OTHER_SESSION = _rule(
    name="other-session",
    title="served one user's session to another caller",
    section=SESSIONS,
    advice="Check the token of every request, and bind each session to the user who opened it.",
    security_severity=8.1,
    shared_from=1,
)
NO_VALID_TOKEN = _rule(
    name="no-valid-token",
    title="served a caller with no valid token",
    section=TOKENS,
    advice="Verify the token of every request, its signature too, and refuse a missing or bad one with HTTP 401.",
    security_severity=9.1,
    shared_from=1,
)
# It may be meant to be open, with the credentials given only out of habit.
SERVES_ANYONE = warning_rule(
    name="serves-anyone",
    title="serves calls with no credentials, and with wrong ones",
    section=TOKENS,
    advice="Unless it is meant to be open, refuse both with HTTP 401.",
)

_NO_TOKEN, _BAD_TOKEN = "no token", "a made-up token"


def tokens(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    """A server that refuses one of the two means to check, so serving the other is a slip."""
    if not any(map(contracts.served, transcript.in_role(Part.OWNER_CALL))):
        return
    without, forged = (
        _served(transcript, contracts, role) for role in (Part.CALL_WITHOUT_TOKEN, Part.CALL_WITH_BAD_TOKEN)
    )
    if any(each.rate_limited for each in transcript.exchanges):
        return
    writes = [
        each
        for each in without
        if (contract := contracts.of(each)) and not profile_of(contract.tool).only_reads
    ]
    if without and forged:
        yield Symptom(SERVES_ANYONE, "open", f"The server {SERVES_ANYONE.title}")
    elif forged:
        yield _without_a_token(_BAD_TOKEN, f"{forged[0].step.calls} was served")
    elif writes:  # Many servers let anyone read.
        yield _without_a_token(_NO_TOKEN, f"{writes[0].step.calls}, which writes, was served")


def private_reads(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    """Only the widest way in is named, since it opens the others too."""
    private = [each.wrote for each in transcript.in_role(Part.OWNER_WRITE) if contracts.served(each)]
    if not private:
        return

    def sees(role: Part) -> bool:
        return bool(markers_in(transcript.in_role(role), private))

    reads = transcript.in_role(Part.OWNER_READ)
    gave = f"{reads[0].step.calls if reads else 'A call'} gave what the first user had written"
    if sees(Part.READ_WITHOUT_TOKEN):
        yield _without_a_token(_NO_TOKEN, gave)
    elif sees(Part.READ_WITH_BAD_TOKEN):
        yield _without_a_token(_BAD_TOKEN, gave)
    elif sees(Part.OWNER_READ) and _served(transcript, contracts, Part.READ_WITH_BAD_TOKEN):
        # It keeps users apart by their tokens, and takes any text for one.
        yield _without_a_token(_BAD_TOKEN, f"{reads[0].step.calls} was served")
    elif sees(Part.OTHER_READ):
        yield Symptom(OTHER_USER, "object", f"{gave} to the second user")
    elif sees(Part.READ_IN_OWNERS_SESSION):
        yield Symptom(
            OTHER_SESSION, "session", f"{gave} to another caller, who named the first user's session"
        )


def private_changes(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    for change in transcript.in_role(Part.OTHER_WRITE):
        private = [each.wrote for each in transcript.in_role(Part.OWNER_WRITE)]
        before, after = (transcript.in_role(role) for role in (Part.OWNER_READ, Part.OWNER_READ_AGAIN))
        if not (contracts.served(change) and markers_in(before, private)):
            continue
        planted = change.wrote and markers_in(after, [change.wrote])
        vanished = all(each.reply and not each.blocked for each in after) and not markers_in(after, private)
        if after and (planted or vanished):
            did = "changed" if planted else "removed"
            summary = f"With {change.step.calls}, the second user {did} what the first had written"
            yield Symptom(OTHER_USER, "object", summary)


def _served(transcript: Transcript, contracts: Contracts, role: Part) -> list[Exchange]:
    return list(filter(contracts.served, transcript.in_role(role)))


def _without_a_token(how: str, what: str) -> Symptom:
    return Symptom(NO_VALID_TOKEN, how, f"{what} to a caller with {how}")


CHECKS = (tokens, private_reads, private_changes)
