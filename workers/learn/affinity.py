"""How likely it is that a fact is what an argument wants, by their roles and the words around them."""

import re

from farm.meaning import Effect
from farm.meaning.words import singular, word_set, words
from workers.learn.arguments import Argument, Role
from workers.learn.facts import Fact, Origin
from workers.learn.knowledge import Knowledge
from workers.learn.paths import PathStyle

STRONG = 5
"""A fact with this score has the argument's role, and also its name or its kind of thing."""
SEEKING = word_set("find search old target anchor query keyword term header heading match")
_PARTS = frozenset({"from", "to", "source", "target", "parent", "child"})


class FactRanker:
    def __init__(self, paths: PathStyle, knowledge: Knowledge) -> None:
        self._signature, self._paths, self._knowledge = paths.signature, paths, knowledge

    def ranked(self, argument: Argument) -> list[tuple[float, Fact]]:
        """With their scores, the best first. None comes of a call to this same tool."""
        knowledge, name = self._knowledge, self._signature.tool.name
        own = {each for each, known in knowledge.calls.items() if known.call.tool == name}
        scored = [
            (score, fact)
            for fact in knowledge.facts
            if (score := self._affinity(argument, fact)) > 0
            and (not own or own.isdisjoint(knowledge.chain([fact.source])))
        ]
        return sorted(scored, key=lambda pair: -pair[0] - self._preference(pair[1]))

    def origin(self, argument: Argument, fact: Fact, score: float) -> Origin:
        """The number of a note of ours may also be that of a folder of the user's."""
        if fact.origin is not Origin.MADE or not str(fact.seen).isdecimal():
            return fact.origin
        may_be_another_kind = (
            argument.topic.isdisjoint(fact.topic) and argument.topic & self._signature.things
        )
        return Origin.MADE if score >= STRONG and not may_be_another_kind else Origin.FOUND

    def _preference(self, fact: Fact) -> float:
        source = self._knowledge.calls.get(fact.source or "")
        bonus = {Origin.MADE: 1.5, Origin.INSIDE: 0.5}.get(fact.origin, 0)
        if source is None:
            return bonus
        bonus -= str(fact.seen).startswith("/") / 20
        return bonus - 0.2 * len(source.needs) - 0.1 * bool(source.copy_of) - 0.15 * source.signature.effect

    def _affinity(self, argument: Argument, fact: Fact) -> float:
        named = tuple(map(singular, words(argument.name))) or (argument.name,)
        same_key = named == fact.key[-len(named) :]
        shared = bool((argument.topic or self._signature.nouns) & fact.topic)
        if (
            "@" in str(fact.seen)
            and self._signature.effect is not Effect.READS
            and fact.origin is not Origin.MADE
        ):
            return 0  # It would reach a real person.
        is_made = fact.origin is Origin.MADE
        if argument.role is Role.TEXT:
            is_sought = self._seeks(argument) and is_made and fact.role in (Role.TEXT, Role.NAME)
            return (STRONG + shared + 2 * (fact.role is Role.TEXT)) * is_sought
        if not argument.role.refers:
            if argument.shape.choices is not None or (argument.role is Role.INDEX and not fact.role.refers):
                return 0
            if same_key and ((is_made and argument.role is Role.INDEX) or named[-1] in ("uri", "email")):
                return STRONG
            return 2 * same_key + (shared and fact.role.refers and argument.shape.kind == "string")
        if fact.role is Role.TEXT:
            return STRONG * (shared and is_made and argument.role is Role.NAME and bool(argument.topic))
        score = (3 if fact.role is argument.role else 1) + 2 * same_key + 3 * shared
        if Role.PATH in (argument.role, fact.role):
            return score + self._fit_of_path(argument, fact) if fact.role is argument.role else score - 2
        if argument.role is Role.NAME and fact.role is Role.ID and named[-1] not in ("name", "title"):
            score += 1
        if shared:
            return score
        if argument.topic and argument.topic.isdisjoint(self._knowledge.topics):
            # It is named for its part in the call, such as `from` or `blocker`, and not for its kind.
            is_likely = argument.topic <= _PARTS or (
                bool(self._signature.nouns & fact.topic) and "id" in named
            )
            return score + 2 * (is_made and is_likely) - 2 * (not is_likely and not same_key)
        return score - 2 * bool(argument.topic) - bool(self._signature.nouns and not argument.topic)

    def _fit_of_path(self, argument: Argument, fact: Fact) -> float:
        ending = re.search(r"\.(\w{1,5})$", str(fact.seen))
        if self._paths.wants_folder(argument):
            return -4 if ending else 2 * (fact.origin is Origin.MADE)
        if not ending:
            return 0 if self._paths.may_be_folder(argument) else -4
        own = self._paths.stated_types(argument)
        if own and ending[1] not in own:
            return -10
        return 2 + (ending[1] == self._paths.file_types(argument, is_new=False)[0])

    def _seeks(self, argument: Argument) -> bool:
        """Whether it is a text to look for."""
        verb = words(self._signature.tool.name)[:1] if self._signature.effect is Effect.READS else ()
        return not SEEKING.isdisjoint((*words(argument.name), *verb))
