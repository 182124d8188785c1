"""The values worth trying for one argument, likeliest first."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from farm.jsontext import Json
from farm.meaning import Effect, clues, roles, samples, sql
from farm.meaning.contents import wording_of
from farm.meaning.error_words import is_an_error_message
from farm.meaning.roles import Role
from farm.meaning.words import words
from farm.meaning.writing import is_writing_statement
from farm.protocol.messages import as_object
from farm.schema import hints
from workers.calls import NAME_PREFIX
from workers.calls.templates import Slot, as_json, escape, fill
from workers.learn.affinity import FactRanker
from workers.learn.arguments import Argument
from workers.learn.facts import Fact, Origin
from workers.learn.knowledge import Knowledge
from workers.learn.paths import PathStyle
from workers.learn.scores import STRONG

_MAX_FACTS = 6
_SAMPLE_NAME = f"{NAME_PREFIX}a1b2c3d4e5f6"
_ANY_OBJECT = {"name": "example"}


@dataclass(frozen=True, slots=True)
class Choice:
    template: Json
    origin: Origin
    fact: Fact | None = None
    strong: bool = False
    """Its fact is very likely what the argument wants."""


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What is known of the place where the server runs."""

    folder: str | None = None
    files: Sequence[str] = ()
    """Some of those in `folder`."""


class Chooser:
    def __init__(self, paths: PathStyle, new_name: str, knowledge: Knowledge) -> None:
        self.signature, self._paths, self._knowledge = paths.signature, paths, knowledge
        self._new, self._ranker = f"${{{new_name}}}", FactRanker(paths, knowledge)
        self._lists: dict[Argument, list[Choice]] = {}

    def choices(self, argument: Argument) -> list[Choice]:
        if argument not in self._lists or argument.role is Role.SQL:  # A refusal may have shown the dialect.
            self._lists[argument] = self._fitting(argument, self._in_order(argument))
        return self._lists[argument]

    def from_refusal(self, argument: Argument, refusal: str) -> list[Choice]:
        """What the server's words suggest. For a thing that must exist, they name someone's."""
        if argument.role is Role.SQL and sql.dialect_of(refusal):
            return []  # The database has spoken, and what it quotes is no statement.
        if argument.role is Role.PATH:
            if "absolute" in refusal.lower() and not self.wants_new(argument):
                return [
                    replace(choice, template=self._paths.absolute(choice.template))
                    for choice in self.choices(argument)
                ]
            return self._fitting(argument, self._new_paths(argument, refusal))
        if argument.shape.kind == "object":
            names = clues.missing_names(refusal)
            objects = (
                {**_ANY_OBJECT, **dict.fromkeys(names, value)} for value in ("example", [1], 1) if names
            )
            return self._fitting(argument, (Choice(each, Origin.GUESSED) for each in objects))
        # A refusal that is sent back may come again, and would then pass for an echo.
        values = [
            each
            for each in self._described(argument, wording_of(refusal))
            if not (str(each).startswith(NAME_PREFIX) or is_an_error_message(each))
        ]
        are_things = argument.role.refers or (
            argument.shape.kind == "string" and clues.NO_SUCH_THING.search(refusal)
        )
        origin = Origin.FOUND if are_things else Origin.GUESSED
        return self._fitting(argument, (Choice(escape(value), origin) for value in values))

    def as_sent_by(self, source: str) -> dict[Argument, Choice]:
        """For each argument that names a thing, what that call was given under the same name."""
        sent = as_object(self._knowledge.calls[source].call.arguments)
        named = (each for each in self.signature.required if each.role.refers and each.path == (each.name,))
        return {
            each: Choice(fact.template, fact.origin, fact, strong=True)
            for each in named
            if (fact := self._knowledge.by_template.get(repr(sent.get(each.name))))
        }

    def is_ready(self, with_ours: bool) -> bool:
        """Whether each thing that the tool must be given is known, or is for it to make."""
        return all(
            self.wants_new(argument)
            or any(
                choice.strong and not (with_ours and choice.origin is Origin.FOUND)
                for choice in self.choices(argument)
            )
            for argument in self.signature.required
            if argument.role.refers or (argument.role is Role.SQL and not self.signature.effect.makes)
        )

    def wants_new(self, argument: Argument) -> bool:
        signature, named = self.signature, words(argument.name)
        if not argument.role.refers:
            return False
        if not roles.FOR_OUTPUT.isdisjoint(named):
            return argument.role is Role.PATH or "new" in named
        if not signature.effect.makes:
            return False
        made = signature.profile.object
        if argument.role is Role.PATH:
            is_about_it = argument.topic <= signature.nouns and (made in roles.KEPT_IN_FILES or not made)
            same_kind = (made in roles.FOLDERS) == self._paths.wants_folder(argument)
            return signature.effect is Effect.CREATES and is_about_it and same_kind
        if argument.role is Role.ID:
            return signature.effect is Effect.CREATES and argument.topic <= {made}
        if named[-1:] in (("title",), ("titles",)) and argument.path[0] != argument.name:
            return True
        return argument.topic <= {made} or (made in argument.topic and "parent" not in argument.topic)

    def waits_by_default(self, argument: Argument) -> bool:
        default = next(iter(argument.shape.stated("default")), None)
        is_wait = not roles.WAITS.isdisjoint(words(argument.name))
        return is_wait and isinstance(default, int | float) and default > 1

    def _in_order(self, argument: Argument) -> Iterator[Choice]:
        if argument.role is Role.SQL:
            yield from self._statements(argument)
            return
        facts = self._from_facts(argument)
        if self.wants_new(argument):
            yield from self._new_values(argument)
        if argument.role is Role.TEXT and self.signature.effect.makes and argument is self._first_text():
            yield Choice(f"Example {self._new}", Origin.NEW)  # By this it can be found again.
        if argument.role is Role.PATH:
            yield from (choice for choice in facts if choice.strong and choice.origin is Origin.MADE)
            if self.signature.effect is Effect.CREATES and not self._paths.wants_folder(argument):
                yield from islice(self._new_values(argument), 1)  # Before it overwrites one of the user's.
            yield from (Choice(escape(each), Origin.GUESSED) for each in self._example_paths(argument))
        yield from (choice for choice in facts if choice.strong)
        if argument.role.refers and self.signature.effect is not Effect.READS:
            yield from (choice for choice in facts[:2] if choice.origin is Origin.MADE)
        yield from (Choice(escape(value), Origin.GUESSED) for value in self._guesses(argument))
        yield from facts
        yield from self._new_values(argument)

    def _guesses(self, argument: Argument) -> Iterator[Json]:
        shape, generated = argument.shape, argument.generated
        if shape.choices is not None:
            yield from (generated, *shape.choices[:6])
            return
        if argument.role is Role.PATH:
            yield from (".", *self._paths.folders) if self._paths.may_be_folder(argument) else ()
            return
        described = self._described(argument, argument.about)
        if shape.kind == "string":
            usual = samples.usual_texts(argument.name, argument.about)
            yield from clues.pictured_values(argument.about)
            if generated == samples.WORDS[0] or (len(argument.name) <= 2 and usual):  # Its name said nothing.
                yield from (*described, *usual)
            yield from (generated, *described, *usual)
            yield from self._described(argument, self._sentences_about(argument))
            yield from hints.likely(shape, argument.name)[:3]
        elif shape.kind == "boolean":
            yield from (generated, not generated)
        elif shape.kind == "array":
            yield from (*samples.TABLES, generated)
        elif shape.kind == "object":
            yield from (generated or _ANY_OBJECT, _ANY_OBJECT, {})
        elif roles.is_process_id(argument.name):
            yield generated
        else:
            if argument.role is Role.INDEX:
                is_end = not roles.ENDS.isdisjoint(words(argument.name))
                yield from (1, 2, 0) if is_end else (0, 1, 2)
            yield from (1 if argument.role is Role.ID else generated, generated, *described, 1, 0, 10)

    def _example_paths(self, argument: Argument) -> list[str]:
        described = clues.described_values(argument.about or self._sentences_about(argument))
        defaults = [each for each in argument.shape.stated("default") if each == argument.generated]
        return defaults + [each for each in described if re.fullmatch(r"[\w/-]+\.\w{1,5}", each)][:2]

    def _described(self, argument: Argument, text: str) -> list[Json]:
        if argument.shape.kind == "string":
            return clues.described_values(text)
        is_number = argument.shape.kind in ("integer", "number") and not roles.is_process_id(argument.name)
        return [each for each in clues.described_numbers(text) if abs(each) <= 10_000] if is_number else []

    def _sentences_about(self, argument: Argument) -> str:
        sentences = re.split(r"(?<=[a-z)]{2}\.)\s|\n\s*\n", self.signature.tool.description[:4000])
        if len(self.signature.required) > 1:
            sentences = [each for each in sentences if argument.name.lower() in each.lower()]
        return "\n".join(sentences)

    def _first_text(self) -> Argument | None:
        """Of a tool that makes a thing with no name."""
        if any(map(self.wants_new, self.signature.required)):
            return None
        texts = (each for each in self.signature.required if each.role is Role.TEXT)
        return next((each for each in texts if roles.SEEKING.isdisjoint(words(each.name))), None)

    def _new_values(self, argument: Argument) -> Iterator[Choice]:
        if argument.role is Role.PATH:
            yield from self._new_paths(argument, "")
        elif argument.shape.kind == "string" and argument.shape.choices is None:
            is_email = hints.format_of(argument.shape, argument.name) == "email"
            if argument.role.refers or self.signature.effect.makes:
                yield Choice(self._name_for(argument) + "@example.invalid" * is_email, Origin.NEW)
        if argument.role.refers and (unused := argument.unused_value()) is not None:
            yield Choice(escape(unused), Origin.NEW)

    def _name_for(self, argument: Argument) -> str:
        place = [each for each in self.signature.arguments if each.role is argument.role].index(argument)
        return self._new + (chr(ord("a") + place % 26) if place else "")

    def _new_paths(self, argument: Argument, refusal: str) -> Iterator[Choice]:
        paths = self._paths.new_paths(argument, self._name_for(argument), self.wants_new(argument), refusal)
        return (Choice(path, Origin.NEW) for path in paths)

    def _statements(self, argument: Argument) -> Iterator[Choice]:
        tool = self.signature.tool
        tables = [fact for fact in self._knowledge.facts if "table" in fact.topic and fact.role is Role.NAME]
        tables = [fact for fact in tables if re.fullmatch(r"[A-Za-z_]\w*", str(fact.seen))]
        tables.sort(key=lambda fact: fact.origin is not Origin.MADE)
        for statement in sql.statements(self._knowledge.dialect, tool.name, argument.about, tool.description):
            if not re.search(r"\{table|\{own", statement):
                yield Choice(statement.format(new=self._new), Origin.NEW)
            for fact in tables[:2] if re.search(r"\{table|\{own", statement) else ():
                if fact.origin is Origin.MADE or "{own" not in statement:
                    name = f"${{{fact.variable}}}" if fact.variable else fact.template
                    yield Choice(
                        statement.format(new=self._new, table=name, own=name), fact.origin, fact, True
                    )

    def _from_facts(self, argument: Argument) -> list[Choice]:
        if argument.shape.kind not in ("string", "integer", "number") or roles.is_process_id(argument.name):
            return []
        is_text, choices = argument.shape.kind == "string", []
        for score, fact in islice(self._ranker.ranked(argument), 3 * _MAX_FACTS):
            seen = str(fact.seen) if is_text else as_json(fact.seen)
            if argument.fits(seen) and (is_text or fact.variable or isinstance(seen, int)):
                template = fact.template if isinstance(fact.seen, str) and is_text else seen
                if fact.variable:
                    template = Slot(fact.variable, "text" if is_text else "json")
                choices.append(
                    Choice(template, self._ranker.origin(argument, fact, score), fact, score >= STRONG)
                )
        return (
            choices[:_MAX_FACTS] + [each for each in choices[_MAX_FACTS:] if each.origin is Origin.MADE][:2]
        )

    def _fitting(self, argument: Argument, choices: Iterator[Choice]) -> list[Choice]:
        kept: dict[tuple[str, str | None], Choice] = {}
        for choice in choices:
            key = repr(choice.template), choice.fact.source if choice.fact else None
            if self.signature.effect is Effect.READS and is_writing_statement(choice.template):
                continue
            if key not in kept and (
                choice.fact or argument.fits(fill(choice.template, lambda _: _SAMPLE_NAME))
            ):
                kept[key] = choice
        return list(kept.values())
