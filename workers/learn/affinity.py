"""How likely it is that a fact is what an argument wants, by their roles and the words around them."""

import bisect
import re
from collections.abc import Iterator
from operator import itemgetter

from farm.meaning import Effect, roles
from farm.meaning.roles import Role
from farm.meaning.words import singular_words, words
from workers.learn.arguments import Argument
from workers.learn.facts import Fact, Origin
from workers.learn.knowledge import Knowledge, Ranking
from workers.learn.paths import PathStyle
from workers.learn.scores import STRONG, score


class FactRanker:
    def __init__(self, paths: PathStyle, knowledge: Knowledge) -> None:
        self._signature, self._paths, self._knowledge = paths.signature, paths, knowledge

    def ranked(self, argument: Argument) -> Iterator[tuple[float, Fact]]:
        """With their scores, the best first. None comes of a call to this same tool."""
        knowledge, name = self._knowledge, self._signature.tool.name
        ranking = knowledge.rankings.setdefault(
            (argument, argument.topic.isdisjoint(knowledge.topics)), Ranking()
        )
        for fact in knowledge.facts[ranking.facts_seen :]:
            if (affinity := self._affinity(argument, fact)) > 0:
                place = -round(affinity + self._preference(fact), 6)
                bisect.insort(ranking.best_first, (place, affinity, fact), key=itemgetter(0))
        ranking.facts_seen = len(knowledge.facts)
        own = {each for each, known in knowledge.calls.items() if known.call.tool == name}
        for _, affinity, fact in ranking.best_first:
            if not own or own.isdisjoint(knowledge.chain([fact.source])):
                yield affinity, fact

    def origin(self, argument: Argument, fact: Fact, affinity: float) -> Origin:
        """The number of a note of ours may also be that of a folder of the user's."""
        if fact.origin is not Origin.MADE or not str(fact.seen).isdecimal():
            return fact.origin
        may_be_another_kind = (
            argument.topic.isdisjoint(fact.topic) and argument.topic & self._signature.things
        )
        return Origin.MADE if affinity >= STRONG and not may_be_another_kind else Origin.FOUND

    def _preference(self, fact: Fact) -> float:
        by_origin = score(made=fact.origin is Origin.MADE, inside_ours=fact.origin is Origin.INSIDE)
        if (source := self._knowledge.calls.get(fact.source or "")) is None:
            return by_origin
        return by_origin + score(
            calls_needed=len(source.needs),
            second_of_its_kind=bool(source.copy_of),
            later_effect=source.signature.effect,
        )

    def _affinity(self, argument: Argument, fact: Fact) -> float:
        named, role = singular_words(argument.name) or (argument.name,), argument.role
        same_key, is_made = named == fact.key[-len(named) :], fact.origin is Origin.MADE
        same_topic = bool((argument.topic or self._signature.nouns) & fact.topic)
        if "@" in str(fact.seen) and self._signature.effect is not Effect.READS and not is_made:
            return 0  # It would reach a real person.
        if fact.argument is not None:
            return score(shared=True, proven=fact.is_proven) if fact.argument == argument.name else 0
        if role is Role.TEXT:
            if not (is_made and fact.role in (Role.TEXT, Role.NAME) and self._seeks(argument)):
                return 0
            return score(
                our_text_to_seek=True, sought_same_topic=same_topic, sought_is_text=fact.role is Role.TEXT
            )
        if not role.refers:
            if argument.shape.choices is not None or (role is Role.INDEX and not fact.role.refers):
                return 0
            if same_key and ((is_made and role is Role.INDEX) or named[-1] in ("uri", "email")):
                return score(handed_back=True)
            is_text = argument.shape.kind == "string"
            return score(
                plain_same_key=same_key, plain_same_topic=same_topic and fact.role.refers and is_text
            )
        if fact.role is Role.TEXT:
            return score(
                our_text_for_a_name=same_topic and is_made and role is Role.NAME and bool(argument.topic)
            )
        common = score(
            names_a_thing=True, same_role=fact.role is role, same_key=same_key, same_topic=same_topic
        )
        if Role.PATH in (role, fact.role):
            return common + (
                self._fit_of_path(argument, fact) if fact.role is role else score(one_is_no_path=True)
            )
        return common if same_topic else common + self._fit_of_other_topic(argument, fact, same_key)

    def _fit_of_other_topic(self, argument: Argument, fact: Fact, same_key: bool) -> float:
        nouns = self._signature.nouns
        if not argument.topic:
            return score(no_topic=bool(nouns))
        if not argument.topic.isdisjoint(self._knowledge.topics):
            return 0
        # It is named for its part in the call, such as `from` or `blocker`, and not for its kind.
        is_likely = argument.topic <= roles.PARTS or (
            bool(nouns & fact.topic) and "id" in singular_words(argument.name)
        )
        return score(
            likely_part=is_likely and fact.origin is Origin.MADE, unlikely_part=not (is_likely or same_key)
        )

    def _fit_of_path(self, argument: Argument, fact: Fact) -> float:
        ending = re.search(r"\.(\w{1,5})$", str(fact.seen))
        if self._paths.wants_folder(argument):
            return score(file_for_a_folder=bool(ending), our_folder=not ending and fact.origin is Origin.MADE)
        if not ending:
            return score(folder_for_a_file=not self._paths.may_be_folder(argument))
        if (stated := self._paths.stated_types(argument)) and ending[1] not in stated:
            return score(wrong_extension=True)
        return score(
            file=True, usual_extension=ending[1] == self._paths.file_types(argument, is_new=False)[0]
        )

    def _seeks(self, argument: Argument) -> bool:
        """Whether it is a text to look for."""
        verb = words(self._signature.tool.name)[:1] if self._signature.effect is Effect.READS else ()
        return not roles.SEEKING.isdisjoint((*words(argument.name), *verb))
