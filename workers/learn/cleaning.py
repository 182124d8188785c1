"""Deletes what learning made, where a selected tool can, and so finds the teardown for a set-up."""

import contextlib
from collections.abc import Collection, Sequence

from farm.meaning import Effect
from workers.calls import Call
from workers.learn.arguments import UNUSED_NAME
from workers.learn.knowledge import Knowledge, KnownCall
from workers.learn.session import LearningSession


class Cleaner:
    def __init__(self, knowledge: Knowledge, session: LearningSession) -> None:
        self._knowledge, self._session = knowledge, session
        self._refused: list[tuple[str, frozenset[str]]] = []
        """A tool, and the calls after which it would not delete."""

    async def clean_up(self) -> None:
        calls, done = self._knowledge.calls, set[str]()
        for played in reversed(self._session.playthroughs):
            for remover in self._removers([each for each in played.replies if each in calls]):
                played.names.setdefault(remover.call.new_name, UNUSED_NAME)
                with contextlib.suppress(LookupError):
                    arguments = self._session.arguments_for(remover.call, played)
                    if (thing := repr((remover.call.tool, arguments))) not in done:
                        done.add(thing)
                        if (await self._session.call(remover.call.tool, arguments)).refusal:
                            self._refused.append((remover.call.tool, frozenset(played.replies)))

    def teardown(self, setup: Sequence[str], then: str) -> tuple[Call, ...]:
        """For the things of a set-up, on which the call `then` has been made."""
        refusing = {tool for tool, after in self._refused if after <= {*setup, then}}
        return tuple(each.call for each in self._removers(setup) if each.call.tool not in refusing)

    def _removers(self, chain: Collection[str]) -> list[KnownCall]:
        """The last thing first."""
        calls = self._knowledge.calls
        order = {name: place for place, name in enumerate(calls)}
        by_thing = {
            max(each.takes, key=order.__getitem__): each
            for each in reversed(calls.values())
            if each.signature.effect is Effect.DELETES and each.takes and set(each.needs) <= set(chain)
        }
        used_up = (calls[name] for name in chain if calls[name].signature.effect >= Effect.USES_UP)
        gone = {max(each.takes, key=order.__getitem__) for each in used_up if each.takes}
        return [
            by_thing[name] for name in sorted(by_thing.keys() - gone, key=order.__getitem__, reverse=True)
        ]
