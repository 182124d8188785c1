"""The corpus: calls that reached new code. Each is mutated further, as a pure function of the seed and an index."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from random import Random

from farm import jsontext
from farm.jsontext import Json, JsonObject
from farm.schema import Mutation, Mutator
from farm.schema.dictionary import DictionaryMutator
from farm.schema.plausible import PlausibleMutator
from farm.schema.schema import best_effort_schema
from farm.schema.splices import Word
from workers.fuzz.cases.arguments import ArgumentCases
from workers.fuzz.cases.earlier_ids import id_arguments, with_earlier_ids
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import Case, Step
from workers.learn.guard import Unsafe

GUIDED = "guided"
"""The category of a case that was made from the corpus."""
MAX_CALLS = 6

_KEPT_MUTATORS = 256
_TURN = (
    "plausible",
    "plausible",
    "words",
    "plausible",
    "words",
    "sequence",
    "words",
    "plausible",
    "random",
    "schema",
)
"""The kinds of case that an entry gets, over and over."""
_LONGEST_CALL = 4096
_STALLS_PARSERS = re.compile(rb"\\ud[89a-f]|[\]}]{16}")


@dataclass(frozen=True, slots=True)
class CorpusCall:
    subject: str
    arguments: JsonObject


@dataclass(frozen=True, slots=True)
class CorpusEntry:
    calls: tuple[CorpusCall, ...]
    """The last is the one to mutate. The others make the state that it needs."""
    words: tuple[Word, ...] = ()
    """The constants in the code that it was first to reach."""
    works: bool = False
    """It succeeded, and so may come before another call."""
    gives_id: bool = False
    words_by_argument: Mapping[str, tuple[Word, ...]] = field(default_factory=dict)

    @property
    def subject(self) -> str:
        return self.calls[-1].subject


@dataclass(frozen=True, slots=True)
class Draw:
    """A run of cases for a subject's queue."""

    subject: str
    indices: range
    entry: int | None = None
    """Its place in the corpus. With none, the cases are those of a run without guidance."""
    verbatim: tuple[CorpusEntry, ...] = ()
    """In place of mutations, these as they are."""


@dataclass(frozen=True, slots=True)
class Round:
    entries: tuple[CorpusEntry, ...]
    """Those that have joined the corpus since the last round."""
    words: tuple[Word, ...]
    """Those that have joined the dictionary."""
    draws: tuple[Draw, ...]


class Corpus:
    """A worker's copy. It only grows, and each draw remembers its size, so an index always means the same case."""

    def __init__(self, plans: Mapping[str, SubjectPlan], seed: int) -> None:
        self._plans, self._seed = plans, seed
        self._entries: list[CorpusEntry] = []
        self._dictionary: list[Word] = []
        self._mutators = lru_cache(_KEPT_MUTATORS)(self._make_mutators)
        self.queues = {subject: GuidedCases(self, plan, seed) for subject, plan in plans.items()}

    def extend(self, round_: Round) -> None:
        self._entries += round_.entries
        self._dictionary += round_.words
        sizes = len(self._entries), len(self._dictionary)
        for draw in round_.draws:
            self.queues[draw.subject].append(draw, sizes)

    def mutated(self, number: int, index: int, sizes: tuple[int, int]) -> Case | None:
        entry, mutators = self._entries[number], self._mutators(number)
        turn, place = divmod(index, len(_TURN))
        kind = _TURN[place]
        nth = turn * _TURN.count(kind) + _TURN[:place].count(kind)
        mutation: Mutation | None = None
        match kind:
            case "sequence":
                may_have_made_state = entry.works and not self._plans[entry.subject].subject.read_only
                if may_have_made_state and nth % 2 and (next_call := mutators.words.systematic(nth // 2)):
                    earlier = entry.calls[1 - MAX_CALLS :]
                    return self.case(earlier, entry.subject, next_call.value, next_call.description)
                return self._sequence(entry, Random(f"{self._seed}/sequence/{number}/{index}"), sizes[0])
            case "plausible":
                mutation = mutators.plausible.random(nth)
            case "words":
                mutation = mutators.words.systematic(nth)
            case "schema":
                schema = mutators.schema
                mutation = schema.systematic(nth) if nth < len(schema) else schema.random(nth)
                if _is_costly(mutation.value):
                    mutation = None
        mutation = mutation or mutators.words.random(index, self._dictionary[: sizes[1]])
        if mutation is None or mutation.value == entry.calls[-1].arguments:
            return None
        return self.case(entry.calls[:-1], entry.subject, mutation.value, mutation.description)

    def case(
        self, earlier: Sequence[CorpusCall], subject: str, arguments: Json, description: str
    ) -> Case | None:
        """None for a call that this run may not make, and for a long wait, which the plain cases have tried."""
        cases = []
        for name, sent in (*((call.subject, call.arguments) for call in earlier), (subject, arguments)):
            if (plan := self._plans.get(name)) is None or plan.asks_to_wait(sent):
                return None
            try:
                case = plan.case(plan.made_safe(sent), GUIDED, description, plan.base)
            except Unsafe:
                return None
            if case is None:
                return None
            cases.append(case)
        return joined(cases)

    def _sequence(self, entry: CorpusEntry, rng: Random, size: int) -> Case | None:
        """The entry after another that works, or after itself, with some of the same values."""
        writers = [
            e for e in self._entries[:size] if e.works and not self._plans[e.subject].subject.read_only
        ]
        plan, arguments = self._plans[entry.subject], entry.calls[-1].arguments
        unlinked = [name for name in id_arguments(arguments) if all(k.path != (name,) for k in plan.links)]
        if unlinked and (makers := [each for each in writers if each.gives_id]) and rng.random() < 0.7:
            maker = rng.choice(makers)
            description = f"a call with the id that {maker.subject} gave"
            return self.case(
                maker.calls[1 - MAX_CALLS :],
                entry.subject,
                with_earlier_ids(arguments, unlinked),
                description,
            )
        others = writers or [each for each in self._entries[:size] if each.works]
        if not others:
            return None
        # The newest have made states that nothing has been tried in yet.
        other = (
            entry if entry.works and rng.random() < 0.2 else others[-1 - int(len(others) * rng.random() ** 2)]
        )
        earlier = (*entry.calls[:-1], *other.calls) if rng.random() < 0.5 else other.calls
        arguments = _sharing_values(arguments, other.calls[-1].arguments, rng)
        return self.case(earlier[1 - MAX_CALLS :], entry.subject, arguments, f"a call after {other.subject}")

    def _make_mutators(self, number: int) -> "_Mutators":
        entry = self._entries[number]
        return _Mutators(self._plans[entry.subject], entry, self._seed + number)


class GuidedCases:
    """One subject's cases, which each round adds to."""

    def __init__(self, corpus: Corpus, plan: SubjectPlan, seed: int) -> None:
        self._corpus, self._plan, self._seed = corpus, plan, seed
        self._starts = [0]
        self._draws: list[tuple[Draw, tuple[int, int]]] = []

    def append(self, draw: Draw, sizes: tuple[int, int]) -> None:
        self._draws.append((draw, sizes))
        self._starts.append(self._starts[-1] + len(draw.indices))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Case | None:
        number = bisect_right(self._starts, index) - 1
        draw, sizes = self._draws[number]
        index = draw.indices[index - self._starts[number]]
        if draw.verbatim:
            *earlier, last = draw.verbatim[index].calls
            return self._corpus.case(earlier, last.subject, last.arguments, "a call from the corpus")
        return self._plain[index] if draw.entry is None else self._corpus.mutated(draw.entry, index, sizes)

    @cached_property
    def _plain(self) -> ArgumentCases:
        return ArgumentCases(self._plan, self._seed)


class _Mutators:
    def __init__(self, plan: SubjectPlan, entry: CorpusEntry, seed: int) -> None:
        schema, base = best_effort_schema(plan.subject.schema, 0), entry.calls[-1].arguments
        read_only = plan.subject.read_only
        kept = {link.path for link in plan.step(base).links}
        self.plausible = PlausibleMutator(
            schema, seed, base, entry.words_by_argument, kept, read_only=read_only
        )
        self.words = DictionaryMutator(schema, seed, base, entry.words, kept, read_only=read_only)
        self.schema = Mutator(schema, seed, base, read_only=read_only)


def _is_costly(arguments: Json) -> bool:
    """What slows a store for good, or stalls a parser, is left to the plain cases."""
    return (
        not isinstance(arguments, dict)
        or len(text := jsontext.dumps(arguments)) > _LONGEST_CALL
        or bool(_STALLS_PARSERS.search(text))
    )


def joined(cases: Sequence[Case]) -> Case:
    """One case of them all. A setup that they share is played once, so that they act on the same things."""
    steps: tuple[Step, ...] = ()
    for case in cases:
        steps += (*(step for step in case.steps[:-1] if step not in steps), case.steps[-1])
    return replace(cases[-1], steps=steps, earlier=tuple(cases[:-1]))


def _sharing_values(arguments: JsonObject, earlier: JsonObject, rng: Random) -> JsonObject:
    """Arguments of the same name usually mean the same thing."""
    alike = [key for key in arguments if key in earlier and type(earlier[key]) is type(arguments[key])]
    return {**arguments, **{key: earlier[key] for key in alike if rng.random() < 0.7}}
