"""Finds a tool after which others stop working, as they do after `disconnect`."""

from collections.abc import Awaitable, Callable, Sequence

from farm.meaning import Effect
from workers.learn.arguments import Signature
from workers.learn.knowledge import Knowledge
from workers.learn.lesson import Lesson
from workers.learn.session import LearningSession, Playthrough

_MAX_WATCHED = 4


class BreakWatch:
    """Calls a few readers before and after a tool that acts on no thing in particular."""

    def __init__(
        self, session: LearningSession, knowledge: Knowledge, reopen: Callable[[], Awaitable[None]]
    ) -> None:
        self._session, self._knowledge, self._reopen = session, knowledge, reopen

    async def working_before(self, suspect: Lesson, lessons: Sequence[Lesson]) -> list[Lesson]:
        if not may_break(suspect.signature):
            return []
        readers = [each for each in lessons if each.reached and _only_looks(each.signature)]
        step = -(-len(readers) // _MAX_WATCHED) or 1
        return [each for each in readers[::-step] if await self._refusal_of(each) is None]

    async def broken_since(self, working: Sequence[Lesson]) -> str | None:
        """What now fails, if anything does. The server is then mended as far as it can be."""
        for reader in working:
            if await self._refusal_of(reader) is not None and (said := await self._refusal_of(reader)):
                await self._mend(reader)
                return f"after it, {reader.signature.tool.name} failed: {said}"
        return None

    async def _mend(self, reader: Lesson) -> None:
        for name, known in self._knowledge.calls.items():
            if known.signature.profile.opens and not known.needs and not known.signature.effect.makes:
                await self._session.play(name, Playthrough())
        if await self._refusal_of(reader) is not None:
            await self._reopen()

    async def _refusal_of(self, reader: Lesson) -> str | None:
        assert reader.tried is not None
        return (await self._session.call(reader.signature.tool.name, reader.tried.attempt.arguments)).refusal


def _only_looks(signature: Signature) -> bool:
    return signature.effect is Effect.READS and not may_break(signature)


def may_break(signature: Signature) -> bool:
    """One that takes nothing may be marked read-only, since it changes no data."""
    if signature.effect is Effect.READS:
        return not signature.required and not signature.profile.is_named_as_reader
    return not signature.effect.makes and not any(each.role.refers for each in signature.required)
