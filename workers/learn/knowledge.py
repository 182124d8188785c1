"""The calls that are known to work, what each needs first, and the facts that they give."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from workers.calls import Call
from workers.calls.paths import path_references
from workers.calls.templates import references, rename
from workers.learn.arguments import Argument, Signature
from workers.learn.facts import Fact

_MAX_FACTS = 3000


@dataclass(frozen=True, slots=True)
class KnownCall:
    signature: Signature
    call: Call
    needs: tuple[str, ...]
    """Every call that must be made before it, in order."""
    takes: frozenset[str] = frozenset()
    """The calls that made the things which it is given."""
    copy_of: str | None = None
    can_repeat: bool = True


@dataclass(slots=True)
class Ranking:
    facts_seen: int = 0
    best_first: list[tuple[float, float, Fact]] = field(default_factory=list)
    """Each with its place, and its affinity."""


class Knowledge:
    """A call is known by an id, which also starts the names of its variables."""

    def __init__(self) -> None:
        self.calls: dict[str, KnownCall] = {}
        self.on_existing: set[str] = set()
        """The calls that name a thing which was there before the run."""
        self.facts: list[Fact] = []
        self.saved: dict[str, Fact] = {}
        """By their variable."""
        self.by_template: dict[str, Fact] = {}
        """The latest with each `repr`, but for those of shared arguments."""
        self.topics: set[str] = set()
        """The kinds of thing that there are facts about."""
        self.dialect: str | None = None
        """Of SQL, once a refusal has shown it."""
        self.rankings: dict[tuple[Argument, bool], Ranking] = {}
        """By argument, and by whether its topic is known, which is all that changes a fact's place."""
        self._taken: set[str] = set()

    def identifier(self, wanted: str) -> str:
        """One that no other call or variable has."""
        stem = re.sub(r"^(?=\d)|\W+", "_", wanted[:60], flags=re.ASCII)
        name, number = stem, 1
        while name in self._taken:
            name = f"{stem}_{(number := number + 1)}"
        self._taken.add(name)
        return name

    def add_facts(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            if len(self.facts) < _MAX_FACTS:
                self.facts.append(fact)
                self.topics |= fact.topic if fact.role.refers else set()
                if fact.argument is None:
                    self.by_template[repr(fact.template)] = fact
                if fact.variable:
                    self.saved[fact.variable] = fact

    def add_copy(self, original: str) -> None:
        """A second call like it, for a tool that takes two different things of one kind."""
        known, copy = self.calls[original], self.identifier(original)
        facts = [fact for fact in self.facts if fact.source == original]
        own = [known.call.new_name, *(fact.variable for fact in facts if fact.variable)]
        names = {name: self.identifier(name) for name in own}

        def renamed(name: str) -> str:
            return f"${{{names.get(name, name)}}}"

        call = replace(known.call, arguments=rename(known.call.arguments, renamed), new_name=names[own[0]])
        self.calls[copy] = replace(known, call=call, copy_of=original)
        self.add_facts(
            replace(
                fact,
                template=rename(fact.template, renamed),
                source=copy,
                variable=fact.variable and names[fact.variable],
                path=rename(fact.path, renamed),
            )
            for fact in facts
        )

    def chain(self, sources: Iterable[str | None]) -> tuple[str, ...]:
        """These calls with all that they need, in an order that works."""
        wanted = {each for source in sources if source for each in (*self.calls[source].needs, source)}
        return tuple(each for each in self.calls if each in wanted)

    def with_saves(self, chain: Iterable[str], users: Iterable[Call]) -> Iterator[Call]:
        """The chain's calls, each saving what a later one, or one of `users`, needs of its reply."""
        calls = {each: self.calls[each].call for each in chain}
        used = {name for call in (*calls.values(), *users) for name in references(call.arguments)}
        for name in [*used]:
            if name in self.saved:
                used.update(path_references(self.saved[name].path or ""))
        for each, call in calls.items():
            facts = (self.saved[name] for name in sorted(used) if name in self.saved)
            yield replace(call, save={f.variable or "": f.path or "" for f in facts if f.source == each})
