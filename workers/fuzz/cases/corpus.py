"""The corpus: calls that reached new code. Each is mutated further, as a pure function of the seed and an index."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count, islice, zip_longest
from random import Random

from farm import jsontext
from farm.client import Tool
from farm.jsontext import Json
from farm.protocol.messages import as_object
from farm.schema import Mutation, Mutator
from farm.schema.dictionary import DictionaryMutator
from farm.schema.plausible import PlausibleMutator
from farm.schema.splices import Word
from farm.schema.values import Path
from workers.calls import Call
from workers.calls.templates import fill, references
from workers.fuzz.cases.arguments import ArgumentCases
from workers.fuzz.cases.entries import GUIDED, MAX_CALLS, CorpusEntry, Draw, Round
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.sequences import joined, sequence_for
from workers.fuzz.cases.steps import Case
from workers.fuzz.cases.variables import unlinked
from workers.learn.arguments import Signature

_KEPT_MUTATORS = 256
_TURN = (*["likely"] * 5, "sequence", *["likely"] * 2, "random", "schema")
"""The kinds of case that an entry gets, over and over."""
_MOST_REPEATS = 12
_LONGEST_CALL = 4096
_FEWEST_FOR_CONTEXT = 3
_STALLS_PARSERS = re.compile(rb"\\ud[89a-f]|[\]}]{16}")


class Corpus:
    """A worker's copy. It only grows, and each draw remembers its size, so an index always means the same case."""

    def __init__(self, plans: Mapping[str, SubjectPlan], seed: int) -> None:
        self._plans, self._seed = plans, seed
        self._context = _context_of(plans.values())
        self._entries: list[CorpusEntry] = []
        self._dictionary: list[Word] = []
        self._signatures: dict[str, Signature] = {}
        self._mutators = lru_cache(_KEPT_MUTATORS)(self._make_mutators)
        self.queues = {subject: DrawnCases(self, plan, seed) for subject, plan in plans.items()}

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
                    return self.case((*entry.calls, entry.calls[-1]), next_call.description, next_call)
                rng = Random(f"{self._seed}/sequence/{number}/{index}")
                found = sequence_for(entry, self._entries[: sizes[0]], self._plans, rng)
                return found and self.case(*found)
            case "likely":
                mutation = mutators.likely(nth)
            case "schema":
                schema = mutators.schema
                mutation = schema.systematic(nth) if nth < len(schema) else schema.random(nth)
                if _is_costly(mutation.value):
                    mutation = None
        mutation = mutation or mutators.words.random(index, self._dictionary[: sizes[1]])
        return self.case(entry.calls, mutation.description, mutation) if mutation else None

    def case(self, calls: Sequence[Call], description: str, mutation: Mutation | None = None) -> Case | None:
        """None for a call that this run may not make, and for a long wait, which the plain cases have tried.

        A `mutation` takes the place of the last call's arguments.
        """
        calls, cases = calls[-MAX_CALLS:], []
        for place, call in enumerate(calls):
            if call.tool not in self._plans:
                return None
            plan = self._plan_for(call, calls[:place])
            sent = mutation.value if mutation and place == len(calls) - 1 else plan.base
            case = plan.case(sent, GUIDED, description, self._plans[call.tool].base)
            if case is None or plan.asks_to_wait(sent):
                return None
            cases.append(case)
        return joined(cases)

    def _plan_for(self, call: Call, earlier: Sequence[Call]) -> SubjectPlan:
        """Its tool's plan, with this call as the one to start from."""
        plan, save = self._plans[call.tool], tuple(call.save.items())
        if not any(references(call.arguments)):
            return replace(plan, base=fill(call.arguments, str), save=save)
        if call.tool not in self._signatures:
            self._signatures[call.tool] = Signature(Tool(call.tool, plan.subject.schema), self._seed)
        base, links = unlinked(call.arguments, self._signatures[call.tool], earlier)
        return replace(plan, base=base, links=(*plan.links, *links), save=save)

    def _make_mutators(self, number: int) -> "_Mutators":
        entry = self._entries[number]
        plan = self._plan_for(entry.calls[-1], entry.calls[:-1])
        return _Mutators(plan, entry, self._seed + number, self._context)


class DrawnCases:
    """One tool's cases, plain or guided, which each round adds to."""

    def __init__(self, corpus: Corpus, plan: SubjectPlan, seed: int) -> None:
        self._corpus, self._plain = corpus, ArgumentCases(plan, seed)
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
            return self._corpus.case(draw.verbatim[index].calls, "a call from the corpus")
        return self._plain[index] if draw.entry is None else self._corpus.mutated(draw.entry, index, sizes)


class _Mutators:
    def __init__(self, plan: SubjectPlan, entry: CorpusEntry, seed: int, context: set[Path]) -> None:
        schema, base = plan.schema, plan.base
        read_only = plan.subject.read_only
        kept = context | {link.path for link in plan.links}
        self._plausible = PlausibleMutator(
            schema, seed, base, entry.words_by_argument, kept, read_only=read_only, may_delete=True
        )
        self.words = DictionaryMutator(schema, seed, base, entry.words, kept, read_only=read_only)
        self.schema = Mutator(schema, seed, base, read_only=read_only)
        self._seen, self._made = {repr(base)}, list[Mutation]()
        self._unmade = self._in_turn()

    def likely(self, index: int) -> Mutation | None:
        """Plausible calls and the dictionary's words in turn, with none twice. None once both have run out."""
        self._made += islice(self._unmade, max(0, index + 1 - len(self._made)))
        return self._made[index] if index < len(self._made) else None

    def _in_turn(self) -> Iterator[Mutation]:
        plausible = self._without_repeats(map(self._plausible.random, count()))
        words = self._without_repeats(map(self.words.systematic, count()))
        yield from islice(plausible, 1)
        for pair in zip_longest(plausible, words):
            yield from filter(None, pair)

    def _without_repeats(self, mutations: Iterator[Mutation | None]) -> Iterator[Mutation]:
        repeats = 0
        while repeats < _MOST_REPEATS and (mutation := next(mutations)):
            repeats += 1
            if (key := repr(mutation.value)) not in self._seen:
                self._seen.add(key)
                repeats = 0
                yield mutation


def _context_of(plans: Collection[SubjectPlan]) -> set[Path]:
    """What most tools are given alike, such as a repository or a project. Any other value is refused at the door."""
    given = Counter(
        item for plan in plans for item in as_object(plan.base).items() if isinstance(item[1], str)
    )
    return {
        (name,) for (name, _), tools in given.items() if tools >= max(_FEWEST_FOR_CONTEXT, len(plans) / 2)
    }


def _is_costly(arguments: Json) -> bool:
    """What slows a store for good, or stalls a parser, is left to the plain cases."""
    return (
        not isinstance(arguments, dict)
        or len(text := jsontext.dumps(arguments)) > _LONGEST_CALL
        or bool(_STALLS_PARSERS.search(text))
    )
