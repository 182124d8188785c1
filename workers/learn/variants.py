"""More calls before a storm: in several ways, so that no cache answers it, and alike, to see what varies."""

import time
from collections.abc import Iterator

from farm.jsontext import JsonObject
from farm.meaning import Effect
from farm.meaning.roles import Role
from farm.schema import SchemaError
from workers.calls.templates import references
from workers.learn.search import TriedDraft
from workers.learn.session import LearningSession

_EXAMPLES = 8
_REPEATS, _REPEATING_SECS = 3, 0.2


async def working_variants(tried: TriedDraft, seed: int, session: LearningSession) -> tuple[JsonObject, ...]:
    draft, working = tried.draft, []
    if draft.given is not None or any(draft.sources) or any(references(draft.template)):
        return ()
    for variant in {repr(each): each for each in _variants(tried, seed)}.values():
        attempt = await session.call(draft.signature.tool.name, variant)
        if attempt.is_final:
            break
        if attempt.refusal is None:
            working.append(variant)
            session.note_success(draft.signature.tool.name, attempt)
    return tuple(working)


async def settle_usual(tried: TriedDraft, session: LearningSession) -> None:
    """Repeats a reader's call. If it still works, a later reply of another kind is evidence of a failure."""
    signature, until = tried.draft.signature, time.monotonic() + _REPEATING_SECS
    if (usual := session.error_text.usual.get(signature.tool.name)) is None:
        return
    while signature.effect is Effect.READS and usual.replies <= _REPEATS and time.monotonic() < until:
        attempt = await session.call(signature.tool.name, tried.attempt.arguments)
        if attempt.refusal is not None or attempt.reply is None:
            break
        usual.note(attempt.reply.text)
    usual.is_settled = usual.replies > (1 if usual.all_records else _REPEATS)


def _variants(tried: TriedDraft, seed: int) -> Iterator[JsonObject]:
    """Generated arguments, but for those that name a thing and those that had to be learned."""
    signature, base = tried.draft.signature, tried.attempt.arguments
    fixed = {
        each.path[0]
        for each in signature.arguments
        if each.role.refers or each.role in (Role.SQL, Role.INDEX)
    }
    fixed |= {
        each.path[0] for each, choice in tried.draft.choices.items() if choice.template != each.generated
    }
    try:
        examples = signature.schema.examples(seed, _EXAMPLES)
    except SchemaError:
        return
    for example in examples:
        variant = {key: value for key, value in example.items() if key not in fixed}
        variant |= {key: value for key, value in base.items() if key in fixed}
        if variant != base and signature.schema.is_valid(variant):
            yield variant
