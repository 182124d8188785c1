"""Grows the corpus from what workers discover, and chooses what the next round tries. It does no I/O."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from farm import jsontext
from farm.schema.sites import property_names
from farm.schema.splices import Word
from workers.calls import Call
from workers.calls.templates import escape
from workers.fuzz.cases.entries import FEWEST_CASES, GUIDED, CorpusEntry, Draw, Round
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.variables import call_in
from workers.fuzz.instrument.argument_words import ArgumentWords
from workers.fuzz.instrument.coverage import CodeMap
from workers.fuzz.instrument.messages import CodePoint
from workers.fuzz.instrument.observer import CoverageDelta, Discovery

_GUIDED_DRAWS = 8
_DRAWS_PER_ACTOR = 4
_FIRST_DRAW = 6
_PATIENCE_CASES = 3000
_PATIENCE_DRAWS = 400
"""For slow tools, whose draws are small: one takes about a quarter of a second."""
_MOST_DRAWS = 2000
_MAX_ENTRY_BYTES = 4096
_MAX_CONTAINERS = 100
_GUIDED_PER_PLAIN = 4
_REFUSED_WEIGHT = 4
"""For a call that was refused, to a tool that has accepted others. The way on is seldom through it."""
_PROMISE_OF_A_REFUSAL, _DRAWS_FOR_WORDS = 25, 3
"""One with new words counts as having so many lines ahead of it, for so many draws."""


@dataclass(frozen=True, slots=True)
class Allowance:
    """Of one tool."""

    base: CorpusEntry
    draw_size: int
    systematic: int
    """How many plain cases it gets before guidance begins."""
    most: float = math.inf
    """`--iterations`, of which the plain cases take at most half before guidance begins."""
    argument_names: frozenset[str] = frozenset()

    @classmethod
    def of(cls, plan: SubjectPlan, draw_size: int, systematic: int, most: float) -> "Allowance":
        base = CorpusEntry((Call(plan.subject.name, escape(plan.base)),), works=plan.works)
        return cls(base, draw_size, systematic, most, frozenset(property_names(plan.subject.schema)))


@dataclass(slots=True)
class _RoundProgress:
    entry: CorpusEntry
    ahead: set[tuple[str, int]]
    """The lines that have not run, just after those that it was first to reach."""
    has_new_words: bool = False
    fits_schema: bool = True
    draws: int = 0
    tried: int = 0

    def weight(self, tool_works: bool) -> float:
        """What each of its draws counts for. The more there is to reach, the less."""
        promise = len(self.ahead) + _PROMISE_OF_A_REFUSAL * (
            self.has_new_words and self.draws < _DRAWS_FOR_WORDS
        )
        refused = _REFUSED_WEIGHT if tool_works and not self.entry.works else 1
        return (
            refused
            * math.sqrt(len(self.entry.calls))
            * (1 if self.fits_schema else _REFUSED_WEIGHT)
            / (0.25 + math.sqrt(promise))
        )


class RoundPlanner:
    def __init__(self, is_public: Callable[[str], bool]) -> None:
        self.code = CodeMap()
        self._argument_words, self._is_public = ArgumentWords(self.code), is_public
        self._said: set[tuple[str | None, str]] = set()
        self._allowances: Mapping[str, Allowance] = {}
        self._stored: Sequence[CorpusEntry] = ()
        self._corpus: list[_RoundProgress] = []
        self._credited: set[CodePoint] = set()
        self._credited_to_guided: set[CodePoint] = set()
        self._dictionary: set[Word] = set()
        self._announced = 0
        self._plain = Counter[str]()
        self._given = Counter[str]()
        self._started = False
        self._draws = self._idle_draws = self._idle_cases = 0

    def begin(self, allowances: Mapping[str, Allowance], stored: Sequence[CorpusEntry]) -> None:
        self._allowances, self._stored = allowances, stored

    def __len__(self) -> int:
        return len(self._corpus)

    @property
    def has_run_dry(self) -> bool:
        """Guidance has long found nothing."""
        idle = self._idle_cases >= _PATIENCE_CASES or self._idle_draws >= _PATIENCE_DRAWS
        return self._started and (idle or self._draws >= _MOST_DRAWS or not self._corpus)

    def merge(self, deltas: Sequence[CoverageDelta]) -> list[CorpusEntry]:
        """Returns the entries that join the corpus. Of those that reach the same code, the shortest does."""
        for delta in deltas:
            self.code.describe(delta.outlines)
            self.code.add(delta.points)
        for each in self._corpus:
            each.ahead = self.code.unreached_among(each.ahead)
        found = [(text, d) for delta in deltas for d in delta.discoveries if (text := self._text_of(d))]
        joined = []
        for _, discovery in sorted(found, key=lambda each: (len(each[0]), each[0])):
            is_guided = discovery.case.category == GUIDED
            new = discovery.points - (self._credited_to_guided if is_guided else self._credited)
            said = {(discovery.case.subject, word) for word in discovery.said}
            if new or not said <= self._said:
                self._credited |= new
                self._credited_to_guided.update(new if is_guided else ())
                self._said |= said
                words = self._public(dict.fromkeys((*discovery.said, *self.code.words_near(new))))
                entry = CorpusEntry(_calls_of(discovery), words, discovery.succeeded, discovery.ids)
                self._add(
                    _RoundProgress(entry, self.code.unreached_after(new), bool(said), discovery.fits_schema),
                    new,
                )
                joined.append(entry)
                self._idle_draws = self._idle_cases = 0
        if self._started:
            # A tool whose code is all shared with another's still needs a call to mutate.
            for name in sorted(self._allowances.keys() - {each.entry.subject for each in self._corpus}):
                self._add(_RoundProgress(self._allowances[name].base, set()), frozenset())
        return joined

    def next_round(self, actors: int) -> Round:
        """The first holds the plain cases. The others are guided, with a few more random cases."""
        count = max(_GUIDED_DRAWS, _DRAWS_PER_ACTOR * actors)
        if self._started:
            draws = [*self._guided_draws(count), *self._random_draws(count // _GUIDED_PER_PLAIN)]
        else:
            draws = [draw for name in self._allowances for draw in self._first_draws(name)]
        self._started = True
        entries, self._announced = [each.entry for each in self._corpus[self._announced :]], len(self._corpus)
        words = [word for word in self.code.dictionary() if word not in self._dictionary] if entries else []
        self._dictionary.update(words)
        return Round(tuple(entries), self._public(words), tuple(draw for draw in draws if draw.indices))

    def _add(self, progress: _RoundProgress, points: frozenset[CodePoint]) -> None:
        names = sorted(self._allowances[progress.entry.subject].argument_names)
        words = {name: self._public(near) for name, near in self._argument_words.near(points, names).items()}
        progress.entry = replace(progress.entry, words_by_argument=words)
        self._corpus.append(progress)

    def _first_draws(self, name: str) -> Iterable[Draw]:
        """The stored inputs follow the most telling cases, so that a short run has both."""
        allowance = self._allowances[name]
        plain = math.ceil(min(allowance.systematic, allowance.most / 2))
        yield self._verbatim_draw(name, (allowance.base,))
        yield self._plain_draw(name, min(plain, FEWEST_CASES))
        yield self._verbatim_draw(name, tuple(entry for entry in self._stored if entry.subject == name))
        yield self._plain_draw(name, plain - self._plain[name])

    def _verbatim_draw(self, name: str, entries: tuple[CorpusEntry, ...]) -> Draw:
        return Draw(name, self._granted(name, 0, len(entries)), verbatim=entries)

    def _plain_draw(self, name: str, size: int) -> Draw:
        indices = self._granted(name, self._plain[name], size)
        self._plain[name] = indices.stop
        return Draw(name, indices)

    def _random_draws(self, count: int) -> Iterable[Draw]:
        for _ in range(count):
            if names := self._open():
                name = min(names, key=lambda name: self._plain[name] / self._allowances[name].draw_size)
                yield self._plain_draw(name, self._allowances[name].draw_size)

    def _guided_draws(self, count: int) -> list[Draw]:
        """The entries that have been tried least come first, and among them the newest."""
        open_, draws = set(self._open()), []
        working = {each.entry.subject for each in self._corpus if each.entry.works}
        weights = [each.weight(each.entry.subject in working) for each in self._corpus]
        waiting = [
            ((each.draws + 1) * weights[number], -number)
            for number, each in enumerate(self._corpus)
            if each.entry.subject in open_
        ]
        heapq.heapify(waiting)
        for _ in range(count if waiting else 0):
            cost, newest = waiting[0]
            progress = self._corpus[-newest]
            heapq.heapreplace(waiting, (cost + weights[-newest], newest))
            name = progress.entry.subject
            # An entry's first cases are its likeliest, so each gets a few before any gets many.
            size = min(self._allowances[name].draw_size, _FIRST_DRAW << min(progress.draws, 8))
            if indices := self._granted(name, progress.tried, size):
                draws.append(Draw(name, indices, -newest))
                progress.draws, progress.tried = progress.draws + 1, indices.stop
                self._draws, self._idle_draws = self._draws + 1, self._idle_draws + 1
                self._idle_cases += len(indices)
        return draws

    def _granted(self, name: str, start: int, wanted: int) -> range:
        count = int(min(wanted, self._allowances[name].most - self._given[name]))
        self._given[name] += count
        return range(start, start + count)

    def _open(self) -> list[str]:
        return [name for name, each in self._allowances.items() if self._given[name] < each.most]

    def _text_of(self, discovery: Discovery) -> str | None:
        """None for a case that is no use in the corpus, or that holds a secret."""
        cases = (*discovery.case.earlier, discovery.case)
        if not all(
            c.varies_arguments and c.subject in self._allowances and isinstance(c.arguments, dict)
            for c in cases
        ):
            return None
        calls = [[call.tool, call.arguments, *call.save.values()] for call in _calls_of(discovery)]
        text = jsontext.dumps(calls).decode()
        is_small = len(text) <= _MAX_ENTRY_BYTES and text.count("[") + text.count("{") <= _MAX_CONTAINERS
        return text if is_small and self._is_public(text) else None

    def _public(self, words: Iterable[Word]) -> tuple[Word, ...]:
        return tuple(word for word in words if self._is_public(str(word)))


def _calls_of(discovery: Discovery) -> tuple[Call, ...]:
    calls: list[Call] = []
    for case in (*discovery.case.earlier, discovery.case):
        calls.append(call_in(case, calls))
    return tuple(calls)
