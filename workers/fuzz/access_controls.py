"""Whether an access probe could have shown a hole. A refusal proves nothing of a user who cannot get in at all."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from workers.fuzz.cases.parts import Part
from workers.fuzz.cases.steps import Step
from workers.fuzz.execute.transcript import GATEWAY_STATUSES, Exchange, Transcript
from workers.fuzz.oracles.state import markers_in
from workers.fuzz.oracles.symptom import Contracts
from workers.fuzz.oracles.wording import resembles

_BY_THE_OWNER = (Part.OWNER_CALL, Part.OWNER_WRITE)
_BY_ANOTHER = (Part.OTHER_READ, Part.OTHER_WRITE)


def is_an_access_probe(steps: Sequence[Step]) -> bool:
    return any(step.role in _BY_THE_OWNER for step in steps)


async def why_blind(
    steps: Sequence[Step],
    seen: Transcript,
    contracts: Contracts,
    play: Callable[[Sequence[Step]], Awaitable[Transcript]],
) -> str | None:
    """For a probe that showed nothing. Raises what `play` does."""
    if any(each.rate_limited or each.status in GATEWAY_STATUSES for each in seen.exchanges):
        return "an access probe met a rate limit or a gateway's error"
    if calls := [step.calls for step in steps if step.role == Part.OWNER_CALL]:
        served = any(map(contracts.served, seen.in_role(Part.OWNER_CALL)))
        return None if served else f"{calls[0]} refused the first user"
    if why := _why_not_stored(seen, contracts):
        return f"the first user {why}"
    if not any(step.role in _BY_ANOTHER for step in steps):
        return None
    own = await play(_as_second_user(steps))
    if (why := _why_not_stored(own, contracts)) and not _is_let_in(seen, own, contracts):
        return f"the second user {why}, so its token may have expired"
    return None


def _why_not_stored(seen: Transcript, contracts: Contracts) -> str | None:
    if not (writes := seen.in_role(Part.OWNER_WRITE)):
        return "could not open a session"
    if not contracts.served(write := writes[0]):
        return f"was refused by {write.step.calls}" + f" with HTTP {write.status}" * write.blocked
    if not markers_in(seen.in_role(Part.OWNER_READ), [write.wrote]):
        return f"could not read back what it gave to {write.step.calls}"
    return None


def _as_second_user(steps: Sequence[Step]) -> list[Step]:
    """The owner's write and reads, which come before any other caller connects."""
    end = next(place for place, step in enumerate(steps) if step.caller)
    return [replace(step, caller="second") if step.action == "connect" else step for step in steps[:end]]


def _is_let_in(seen: Transcript, own: Transcript, contracts: Contracts) -> bool:
    """For one who may not write where the owner does: it gets an answer that a made-up token does not."""
    refusals = [each.words for each in own.in_role(Part.OWNER_WRITE)]

    def answered(role: Part) -> list[Exchange]:
        return [each for each in seen.in_role(role) if contracts.served(each)]

    strangers = answered(Part.PLAIN_READ_WITH_BAD_TOKEN)
    return any(
        not any(resembles(each.words, [said]) for said in refusals)
        and not any(other.step.calls == each.step.calls for other in strangers)
        for each in answered(Part.PLAIN_READ_BY_ANOTHER)
    )
