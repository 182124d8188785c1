"""A draft is one way to call a tool: a choice for each argument, and the calls to make first."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from farm.jsontext import JsonObject
from farm.meaning import Effect
from farm.meaning.roles import Role
from farm.schema.values import replaced
from workers.calls.templates import escape
from workers.learn.arguments import Argument, Signature
from workers.learn.choices import Choice, Chooser
from workers.learn.facts import Origin
from workers.learn.knowledge import Knowledge


@dataclass(frozen=True, slots=True)
class Draft:
    signature: Signature
    choices: Mapping[Argument, Choice] = field(default_factory=dict)
    preceded_by: tuple[str, ...] = ()
    """Calls that give it no value, and yet make the state that it needs."""
    given: JsonObject | None = None
    """The user's own arguments, in place of choices."""

    @property
    def template(self) -> JsonObject:
        arguments: JsonObject = escape(self.signature.example if self.given is None else self.given)
        for member in dict.fromkeys(each.optional for each in self.choices if each.optional):
            arguments = replaced(arguments, member, escape(self.signature.optional[member]))
        for argument, choice in self.choices.items():
            arguments = replaced(arguments, argument.path, choice.template)
        return arguments

    @property
    def sources(self) -> list[str | None]:
        return [*(choice.fact.source for choice in self.choices.values() if choice.fact), *self.preceded_by]

    @property
    def uses_up_anothers(self) -> bool:
        """Whether it deletes, moves or locks a thing, and none that this run made."""
        origins = {choice.origin for each, choice in self.choices.items() if each.role.refers}
        is_anothers = Origin.MADE not in origins and bool(origins - {Origin.NEW})
        return self.signature.effect >= Effect.USES_UP and is_anothers

    def with_choice(self, argument: Argument, choice: Choice) -> "Draft":
        return replace(self, choices={**self.choices, argument: choice})

    def has(self, role: Role, *origins: Origin) -> bool:
        return any(each.role is role and choice.origin in origins for each, choice in self.choices.items())


class Drafter:
    """Makes drafts whose values go together. With `ours_only`, they name no thing that was there before the run."""

    def __init__(self, chooser: Chooser, knowledge: Knowledge, ours_only: bool) -> None:
        self.chooser, self.signature = chooser, chooser.signature
        self._knowledge, self._ours_only = knowledge, ours_only

    def first(self) -> Draft | None:
        """None where some argument is left no value."""
        wanted = [
            each
            for each in self.signature.arguments
            if each.optional is None
            or self.chooser.waits_by_default(each)
            or self._is_aimed_by(each)
            or self._names_what_it_makes(each)
        ]
        return self.adding(Draft(self.signature), wanted)

    def adding(self, draft: Draft, arguments: list[Argument]) -> Draft | None:
        """With the likeliest value for each of these, and for the rest of any optional member that they are in."""
        members = {each.optional for each in arguments} - {None}
        wanted = [each for each in self.signature.arguments if each in arguments or each.optional in members]
        for argument in sorted(wanted, key=lambda each: (each.role is not Role.PATH, not each.role.refers)):
            if argument not in draft.choices:
                if not (options := self.options(draft, argument)):
                    return None
                draft = draft.with_choice(argument, options[0])
        return draft

    def options(self, draft: Draft, argument: Argument, choices: list[Choice] | None = None) -> list[Choice]:
        """Those that go with the draft's other values come first: from the same calls, but not the same thing."""
        others = [choice for each, choice in draft.choices.items() if each is not argument]
        facts = (choice for choice in others if choice.fact and choice.fact.argument is None)
        taken = [choice.template for choice in facts if choice.fact and choice.fact.role.refers]
        chain = set(self._knowledge.chain(choice.fact.source for choice in others if choice.fact))
        if choices is None:
            choices = self.chooser.choices(argument) or [Choice(escape(argument.generated), Origin.GUESSED)]

        def strays(choice: Choice) -> bool:
            source = choice.fact.source if choice.fact else None
            return bool(chain and source and chain.isdisjoint(self._knowledge.chain([source])))

        kept = [choice for choice in choices if not (choice.fact and choice.template in taken)]
        sources = {choice.fact.source for choice in others if choice.fact} | {None}
        kept = [choice for choice in kept if self._original_of(choice) in sources]
        leading = next((at for at, choice in enumerate(kept) if not choice.strong), len(kept))
        if argument.role not in (Role.PATH, Role.ID):
            kept[:leading] = sorted(kept[:leading], key=strays)
        return [choice for choice in kept if self.allows(draft.with_choice(argument, choice))]

    def allows(self, draft: Draft) -> bool:
        in_our_file = draft.has(Role.PATH, Origin.NEW, Origin.MADE)

        def is_ours(role: Role, origin: Origin) -> bool:
            if origin in (Origin.INSIDE, Origin.GUESSED):
                return not role.refers or (in_our_file and role is not Role.PATH)
            return origin is not Origin.FOUND

        return not self._ours_only or all(is_ours(at.role, each.origin) for at, each in draft.choices.items())

    def _original_of(self, choice: Choice) -> str | None:
        """A second thing of a kind is of use only beside the first."""
        source = choice.fact.source if choice.fact else None
        return self._knowledge.calls[source].copy_of if source else None

    def _names_what_it_makes(self, argument: Argument) -> bool:
        """Without a new name, it could make the thing only once."""
        is_name = argument.path == ("name",) and self.signature.effect is Effect.CREATES
        return is_name and not any(map(self.chooser.wants_new, self.signature.required))

    def _is_aimed_by(self, argument: Argument) -> bool:
        """An optional id or path of a thing that we made. Without it, the tool would act on whichever is current."""
        if (
            argument.optional != argument.path
            or "parent" in argument.topic
            or self.chooser.wants_new(argument)
        ):
            return False
        if argument.role is Role.PATH and self._ours_only and any(argument.shape.stated("default")):
            return any(each.strong and each.origin is Origin.MADE for each in self.chooser.choices(argument))
        if argument.role is not Role.ID or not argument.topic:
            return False
        best = self.chooser.choices(argument)[:1]
        is_of_that_kind = any(each.fact and each.fact.topic & argument.topic for each in best)
        is_its_own_kind = self.signature.effect.makes and argument.topic & self.signature.nouns
        return is_of_that_kind and best[0].strong and best[0].origin is Origin.MADE and not is_its_own_kind
