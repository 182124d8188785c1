"""Adds a call that worked to what is known: whether it can be repeated, and the facts that it gives."""

from dataclasses import replace

from farm.meaning import Effect
from farm.meaning.payloads import is_a_filler
from workers.learn.facts import Origin
from workers.learn.harvest import Harvester
from workers.learn.knowledge import Knowledge, KnownCall
from workers.learn.lesson import Lesson
from workers.learn.repeating import Repetition, repeat
from workers.learn.session import LearningSession, Playthrough


async def keep(
    lesson: Lesson, played: Playthrough, knowledge: Knowledge, session: LearningSession, harvester: Harvester
) -> None:
    assert lesson.tried is not None
    tried, draft, name = lesson.tried, lesson.tried.draft, lesson.name
    made = (each.fact.source for each in draft.choices.values() if each.fact and each.origin is Origin.MADE)
    call, needs = lesson.call(draft), knowledge.chain(draft.sources)
    knowledge.calls[name] = KnownCall(lesson.signature, call, needs, frozenset(filter(None, made)))
    if not tried.attempt.was_passed_on and any(
        each.origin is Origin.FOUND for each in draft.choices.values()
    ):
        knowledge.on_existing.add(name)
    assert tried.attempt.reply is not None
    played.replies[name], other = tried.attempt.reply, None
    if call.writes:
        session.spend(played)
    if tried.uses_up_anothers:
        lesson.repetition = Repetition(works=False)
        knowledge.calls[name] = replace(knowledge.calls[name], can_repeat=False)
        return
    if call.writes and (draft.given is None or lesson.signature.effect.makes):
        before = Playthrough(dict(played.names), dict(played.replies))
        if lesson.signature.effect.makes:
            session.playthroughs.append(before)
        with session.unbroken():  # It takes two replies to tell which value is the new thing's id.
            lesson.repetition = await repeat(name, played, knowledge, session)
        knowledge.calls[name] = replace(knowledge.calls[name], can_repeat=lesson.repetition.works)
        if not lesson.repetition.works or lesson.signature.effect >= Effect.USES_UP:
            return
        other = before
    # The simulation keeps nothing that it is sent, and its own values are those that we would guess.
    is_kept = not tried.attempt.was_passed_on
    knowledge.add_facts(harvester.sent(name, draft, tried.attempt.arguments) if is_kept else ())
    facts = list(harvester.replied(name, draft, played, other, call.new_name))
    knowledge.add_facts(each for each in facts if not (tried.attempt.upstream and is_a_filler(each.seen)))
    if not call.writes:
        del played.replies[name]
    elif lesson.signature.effect.makes and is_kept:
        knowledge.add_copy(name)
