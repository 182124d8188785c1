"""Follows a worker's instrumented servers, one after another, and credits new code to the cases that reach it."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from farm.client import Reply
from farm.meaning.roles import Role
from workers.fuzz.cases.entries import GUIDED
from workers.fuzz.cases.steps import Case
from workers.fuzz.execute.transcript import Exchange
from workers.fuzz.instrument.coverage import CodeMap
from workers.fuzz.instrument.link import AgentLink, OwnCode
from workers.fuzz.instrument.messages import Activity, CodePoint, Constant, Outline
from workers.fuzz.oracles.symptom import Contracts
from workers.learn.facts import sightings

_ANSWER_SECS = 2.0
_BUSY_SECS = 0.05
_QUOTED = re.compile(r"""(?<=["'`])[A-Za-z][A-Za-z_-]{1,30}(?=["'`])""")
_LONGEST_REFUSAL = 4000
_MOST_SAID = 40


@dataclass(frozen=True, slots=True)
class Discovery:
    case: Case
    succeeded: bool
    points: frozenset[CodePoint]
    """Those that no earlier case of this worker had reached."""
    fits_schema: bool = True
    ids: Mapping[str, str] = field(default_factory=dict)
    said: tuple[str, ...] = ()
    """What its refusal quoted, if some of that is new. A validator in a library runs none of the own code."""


@dataclass(frozen=True, slots=True)
class CoverageDelta:
    points: frozenset[CodePoint]
    outlines: tuple[Outline, ...]
    discoveries: tuple[Discovery, ...]
    problem: str = ""
    """Why the agent did not work in some launch."""


class Observer:
    def __init__(self, own: OwnCode) -> None:
        self.own = own
        self._link: AgentLink | None = None
        self._code = CodeMap()
        self._points: set[CodePoint] = set()
        self._credited: set[CodePoint] = set()
        self._by_plain_cases: set[CodePoint] = set()
        """Their odd values are seldom the way on, so on the next server a guided case may get the credit too."""
        self._outlines: list[Outline] = []
        self._discoveries: list[Discovery] = []
        self._said: defaultdict[str | None, set[str]] = defaultdict(set)
        self._problem = ""
        self._unmeasured: list[Case] | None = None
        """While coverage is put off to the end of a batch: its cases."""
        self._quiet = False
        """The last batch found nothing."""

    async def attach(self, link: AgentLink) -> bool:
        """For a server that has just answered. Returns whether its agent works."""
        self._hear_last_words()
        if not await link.wait_for_greeting():
            self._problem = link.problem or "it did not load in every launch"
            return False
        self._link = link
        started = await link.settle()
        self._credited = (self._credited - self._by_plain_cases) | set(started.reached)
        self._by_plain_cases.clear()
        await self._note(started)
        return True

    async def look(self, *, busy: bool) -> Activity:
        """After a case. An agent may be unable to answer while its server is `busy`."""
        assert self._link
        activity = await self._link.take(
            _BUSY_SECS if busy else _ANSWER_SECS, coverage=self._unmeasured is None
        )
        await self._note(activity)
        return activity

    def credit(self, case: Case, activity: Activity, call: Exchange | None, contracts: Contracts) -> None:
        """`call` is the case's last."""
        succeeded, fits = call is not None and contracts.served(call), call is not None
        if call and not succeeded and (contract := contracts.of(call)) and contract.input:
            fits = not contract.input.violations(call.params.get("arguments"))
        said = (
            self._newly_said(case, call.text)
            if call and fits and not succeeded and case.category == GUIDED
            else ()
        )
        new: frozenset[CodePoint] = frozenset()
        if self._unmeasured is not None:
            self._unmeasured.append(case)
        elif new := frozenset(activity.reached) - self._credited:
            self._credited |= new
            self._by_plain_cases.update(() if case.category == GUIDED else new)
            self._quiet = False
        if new or said:
            seen = sightings(Reply(call.reply, None, 0)) if succeeded and call and call.reply else []
            ids = {each.key: each.path for each in seen if each.path and each.role is Role.ID}
            self._discoveries.append(Discovery(case, succeeded, new, fits, ids, said))

    def words_found_by(self, case: Case) -> tuple[Constant, ...] | None:
        """Just after it has run: the constants of the code that it was first to reach. None if there was none."""
        is_new = self._discoveries and self._discoveries[-1].case is case
        return self._code.words_near(self._discoveries[-1].points) if is_new else None

    def begin_batch(self) -> None:
        """Node's coverage costs several times what a case does, so while nothing is new it is taken once a batch."""
        in_node = self._link is not None and self._link.runtime == "Node"
        self._unmeasured, self._quiet = [] if in_node and self._quiet else None, True

    async def end_batch(self, play: Callable[[Case], Awaitable[object]]) -> None:
        """If the batch reached something new, its cases are played again to see which did."""
        cases, self._unmeasured = self._unmeasured, None
        if cases and self._link and (new := set((await self.look(busy=False)).reached) - self._credited):
            await self._link.rewind()
            self._quiet = False
            for case in cases:
                if not new <= self._credited:
                    await play(case)

    def delta(self) -> CoverageDelta:
        """What is new since the last."""
        self._hear_last_words()
        delta = CoverageDelta(
            frozenset(self._points), tuple(self._outlines), tuple(self._discoveries), self._problem
        )
        self._points, self._outlines, self._discoveries = set(), [], []
        return delta

    def _newly_said(self, case: Case, refusal: str) -> tuple[str, ...]:
        heard, quoted = self._said[case.subject], dict.fromkeys(_QUOTED.findall(refusal, 0, _LONGEST_REFUSAL))
        if len(heard) >= _MOST_SAID or heard >= quoted.keys():
            return ()
        sent = repr(case.arguments)
        words = tuple(word for word in quoted if word not in sent)
        if heard.issuperset(words):
            return ()
        heard.update(words)
        return words

    def _hear_last_words(self) -> None:
        if self._link:
            self._points.update(self._link.drain().reached)
            self._problem = self._link.problem or self._problem

    async def _note(self, activity: Activity) -> None:
        assert self._link
        self._points.update(activity.reached)
        self._code.add(activity.reached)
        known = self._code.outlines.keys() | self.own.outlined if activity.reached else ()
        if not all(point.file in known for point in activity.reached):
            outlines = await self._link.outlines(sorted(known))
            self._outlines += outlines
            self._code.describe(outlines)
