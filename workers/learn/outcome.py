"""What a finished lesson hands on to the jobs: the call, its set-up and teardown, or why it has none."""

from farm.sandbox.refusals import explain
from workers.calls import NAME_PREFIX
from workers.learn.cleaning import Cleaner
from workers.learn.knowledge import Knowledge
from workers.learn.lesson import Lesson
from workers.learn.result import LearnedTool
from workers.learn.session import LearningSession


def outcome_of(
    lesson: Lesson, knowledge: Knowledge, session: LearningSession, cleaner: Cleaner
) -> LearnedTool:
    assert lesson.tried is not None
    draft, refusal = lesson.tried.draft, lesson.tried.attempt.refusal
    call, chain = lesson.call(draft), knowledge.chain(draft.sources)
    kept = chain[: len(chain) - lesson.repetition.used_up]
    teardown = cleaner.teardown(kept, lesson.name)
    if refusal is not None:
        redact, stem = session.line.redact, session.stem
        refusal = redact.excerpt(refusal.replace(stem, NAME_PREFIX))
        if lesson.tried.attempt.wants_a_reply:
            refusal = f"no simulated reply satisfied it; --upstream gives it real ones. It said: {refusal}"
        elif lesson.walls:
            refusal = redact(f"{explain(lesson.walls).replace(stem, NAME_PREFIX)}. It said: {refusal}")
    return LearnedTool(
        call=call,
        effect=lesson.signature.effect,
        why_not=refusal,
        blocked=lesson.blocked_host,
        setup=tuple(knowledge.with_saves(chain, [call, *teardown])),
        used_up=lesson.repetition.used_up,
        needs_new_name=lesson.repetition.needs_new_name,
        teardown=teardown,
        variants=lesson.variants,
        uses_up_anothers=refusal is None and lesson.tried.uses_up_anothers,
        uses_existing=refusal is None
        and any(each in knowledge.on_existing for each in (*chain, lesson.name)),
        breaks=lesson.breaks and session.line.redact.excerpt(lesson.breaks),
        is_hollow=refusal is not None and any(each.is_hollow for each in lesson.attempts.values()),
        is_beyond_arguments=refusal is not None and lesson.is_beyond_arguments,
        upstream_requests=len(lesson.tried.attempt.upstream),
    )
