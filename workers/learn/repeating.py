"""Finds what it takes to make a writer's call again and again, as a storm or a fuzzer will."""

import re
from dataclasses import dataclass

from farm.client import Reply
from farm.meaning import Effect
from farm.meaning.contents import did_nothing
from workers.calls.templates import references
from workers.learn.attempt import Attempt
from workers.learn.knowledge import Knowledge
from workers.learn.session import LearningSession, Playthrough

_MAX_USED_UP = 4


@dataclass(frozen=True, slots=True)
class Repetition:
    used_up: int = 0
    needs_new_name: bool = False
    works: bool = True


async def repeat(
    name: str, played: Playthrough, knowledge: Knowledge, session: LearningSession
) -> Repetition:
    """Makes the call again, with a new name. If that works, `played` then holds the later reply."""
    known, first = knowledge.calls[name], played.replies[name]
    has_new_name = known.call.new_name in references(known.call.arguments)
    uses_up = known.signature.effect >= Effect.USES_UP and bool(known.takes)
    for used_up in range(uses_up, min(len(known.needs), _MAX_USED_UP) + 1):
        again = known.needs[len(known.needs) - used_up :]
        if uses_up and known.takes.isdisjoint(again):
            continue
        for each in (*again, name):
            if (attempt := await session.play(each, played)).refusal is not None:
                break
        if attempt.is_final:
            break
        if not _did_it_again(attempt, first):
            continue
        if used_up or not has_new_name:
            return Repetition(used_up, has_new_name)
        later = played.replies[name]
        attempt = await session.attempt(known.call, played, same_name=True)
        if attempt.refusal is None and attempt.reply and known.signature.effect.makes:
            session.playthroughs.append(
                Playthrough(dict(played.names), played.replies | {name: attempt.reply})
            )
        return Repetition(0, not (_did_it_again(attempt, first) and _form(attempt.reply) == _form(later)))
    return Repetition(needs_new_name=has_new_name, works=False)


def _did_it_again(attempt: Attempt, first: Reply) -> bool:
    if attempt.refusal is not None or attempt.reply is None:
        return False
    return did_nothing(first.text) or not did_nothing(attempt.reply.text)


def _form(reply: Reply | None) -> str:
    return re.sub(r"\w*\d[\w-]*", "0", reply.text[:80]) if reply else ""
