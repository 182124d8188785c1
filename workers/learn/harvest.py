"""The facts that a successful call gives: what it was sent, and what its reply holds."""

import re
from collections.abc import Iterator
from dataclasses import replace

from farm.jsontext import Json, JsonObject
from farm.meaning import Effect, roles, sql
from farm.meaning.roles import Role
from farm.meaning.words import singular, singular_words, words
from farm.schema.values import at
from workers.calls.paths import MISSING, pick
from workers.calls.templates import escape
from workers.learn.drafts import Draft
from workers.learn.facts import Fact, Origin, Sighting, sightings
from workers.learn.knowledge import Knowledge
from workers.learn.session import LearningSession, Playthrough
from workers.learn.shared import SharedArguments


class Harvester:
    def __init__(self, knowledge: Knowledge, session: LearningSession, things: frozenset[str]) -> None:
        self._knowledge, self._session, self._things = knowledge, session, things
        self.shared = SharedArguments()

    def given(self, arguments: JsonObject) -> Iterator[Fact]:
        for name, value in arguments.items():
            if self._session.line.redact(str(value)) == str(value):
                yield from self.shared.proven(name, value)

    def found(self, sighting: Sighting, nouns: frozenset[str] = frozenset()) -> Iterator[Fact]:
        """A value that stays as it is, whatever calls are made."""
        text = str(sighting.value)
        if self._session.line.redact(text) == text and self._session.stem not in text:
            yield self._fact(sighting, nouns)
            yield from self.shared.listed(sighting.key, sighting.value)

    def sent(self, name: str, draft: Draft, arguments: Json) -> Iterator[Fact]:
        """The new names that a writer took, and the guesses that proved right."""
        nouns, writes = draft.signature.nouns, draft.signature.effect is not Effect.READS
        for argument, choice in draft.choices.items():
            seen, role = at(arguments, argument.path), argument.role
            key = tuple(singular(word) for word in words(argument.name) if word not in ("new", "output"))
            is_lasting = choice.origin is Origin.FOUND and not (choice.fact and choice.fact.source)
            if is_lasting and len(argument.path) == 1 and not (choice.fact and choice.fact.is_proven):
                yield from self.shared.proven(argument.name, seen)
            if role is Role.SQL and (table := sql.MAKES_TABLE.match(choice.template)):
                key, topic = ("table", "name"), frozenset({"table"})
                yield Fact(table[1], seen.split()[2], Role.NAME, key, topic, Origin.MADE, name)
            elif choice.origin is Origin.GUESSED and role.refers:
                yield Fact(choice.template, seen, role, key, argument.topic or nouns, Origin.FOUND)
            elif role is Role.PATH and not (
                draft.signature.effect.makes or "export" in words(draft.signature.tool.name)
            ):
                continue  # That it took the path does not show that it made a file.
            elif writes and choice.origin is Origin.NEW and role not in (Role.SQL, Role.INDEX):
                topic = argument.topic & self._things or argument.topic | nouns
                yield Fact(choice.template, seen, role, key, topic, Origin.MADE, name)

    def replied(
        self, name: str, draft: Draft, played: Playthrough, earlier: Playthrough | None, marker: str
    ) -> Iterator[Fact]:
        """`earlier` holds another reply to the same call. `marker` is the variable of the new name to look for."""
        reply, nouns, new_name = played.replies[name], draft.signature.nouns, played.names.get(marker, "")
        lists_tables = any(choice.template in sql.CATALOGUES for choice in draft.choices.values())
        is_making = draft.signature.effect.makes or (
            draft.signature.effect is Effect.CHANGES and new_name in reply.text
        )
        origin = Origin.INSIDE if draft.has(Role.PATH, Origin.MADE, Origin.NEW) else Origin.FOUND
        is_listing = draft.signature.effect is Effect.READS and not any(draft.sources)
        for each in sightings(reply, (new_name, f"${{{marker}}}") if new_name else None):
            text = str(each.value)
            fact = self._fact(replace(each, key="table name") if lists_tables else each, nouns)
            if self._session.stem in text:
                if new_name and new_name in text and fact.role.refers and " " not in text:
                    template = escape(text).replace(new_name, f"${{{marker}}}")
                    yield replace(fact, template=template, origin=Origin.MADE, source=name)
                continue
            # A path that a text merely mentions may be anything on the server's machine.
            is_stray_path = text.startswith("/") and "list" not in words(draft.signature.tool.name)
            if is_stray_path or self._session.line.redact(text) != text:
                continue
            is_echo = any(choice.template == each.value for choice in draft.choices.values())
            if origin is Origin.FOUND and is_listing and not is_echo:
                yield from self.shared.listed(each.key, each.value)
            path = each.path if each.path and _picked(played, name, each.path) == text else None
            # It is ours only if it is new each time, and came with a thing that we had the server make.
            is_new = path and earlier and _picked(earlier, name, path) not in (None, text)
            if path and is_new and (is_making or marker in path) and self._may_be_ours(each, fact):
                role = Role.ID if fact.role is Role.OTHER else fact.role
                yield self._saved(replace(fact, role=role, origin=Origin.MADE), name, path)
            elif (
                path and fact.role is not Role.PATH and re.search(r"\d", text)
            ):  # Another launch has other ids.
                yield self._saved(replace(fact, origin=origin), name, path)
            else:
                yield replace(
                    fact,
                    origin=origin,
                    source=name if self._knowledge.calls[name].needs or origin is Origin.INSIDE else None,
                )

    def _may_be_ours(self, sighting: Sighting, fact: Fact) -> bool:
        text = str(fact.seen)
        if roles.is_a_measure(sighting.key):
            return False
        if fact.role is Role.OTHER and (roles.is_a_time(sighting.key) or not re.fullmatch(r"[\w-]+", text)):
            return False
        listed = (
            each for each in self._knowledge.facts if each.origin is Origin.FOUND and each.role is Role.ID
        )
        return not any(
            str(each.seen) == text and (len(text) > 3 or each.topic == fact.topic) for each in listed
        )

    def _saved(self, fact: Fact, name: str, path: str) -> Fact:
        variable = self._knowledge.identifier("_".join((name, *fact.key[-2:])))
        return replace(fact, template=f"${{{variable}}}", source=name, variable=variable, path=path)

    def _fact(self, sighting: Sighting, nouns: frozenset[str]) -> Fact:
        topic, key = roles.topic_of_key(sighting.key), singular_words(sighting.key)
        topic = topic & self._things or topic | nouns
        return Fact(escape(sighting.value), sighting.value, sighting.role, key, topic, Origin.FOUND)


def _picked(played: Playthrough, name: str, path: str) -> str | None:
    value = pick(played.replies[name], path, lambda variable: played.names.get(variable, "\0"))
    return None if value is MISSING else str(value)
