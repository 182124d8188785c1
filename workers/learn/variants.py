"""A tool that takes no thing is called in several ways, so that no cache answers a storm."""

from collections.abc import Iterator

from farm.jsontext import JsonObject
from farm.meaning.roles import Role
from farm.schema import SchemaError
from workers.calls.templates import references
from workers.learn.search import TriedDraft
from workers.learn.session import LearningSession

_EXAMPLES = 8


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
    return tuple(working)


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
