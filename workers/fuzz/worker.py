"""The fuzz worker: plays batches of cases, and examines the suspects that they turn up."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from farm.client import Bearer, Kind
from workers.fuzz.bench import ServerGone
from workers.fuzz.blame import blame
from workers.fuzz.faults import Fault, Key, Known, Suspect
from workers.fuzz.lab import Lab, Result, Setup
from workers.fuzz.oracles import Symptom
from workers.fuzz.plan import Cases, Plan, cases_of
from workers.fuzz.steps import CHECK, Case, Step
from workers.fuzz.triage import Examination, examine
from workers.worker import Worker

_TRAIL_CASES = 600
_UNWATCHED_SECS = 1.0


@dataclass(frozen=True, slots=True)
class Batch:
    lane: str
    indices: range
    known: tuple[Known, ...]
    secs_left: float = float("inf")


@dataclass(slots=True)
class Tally:
    cases: int = 0
    succeeded: int = 0
    skipped: int = 0
    blocked: Counter[str] = field(default_factory=Counter)
    """Cases that never reached the server, or whose reply we could not read, by the reason."""
    sightings: Counter[Key] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        self.cases += other.cases
        self.succeeded += other.succeeded
        self.skipped += other.skipped
        self.blocked += other.blocked
        self.sightings += other.sightings


@dataclass(frozen=True, slots=True)
class Outcome:
    """A batch ends early at a suspect, since what is learned from that changes what the next cases mean."""

    tally: Tally
    next_index: int
    suspect: Suspect | None = None
    gone: str | None = None


class FuzzWorker(Worker):
    def __init__(self, bearer: Bearer) -> None:
        super().__init__(bearer)
        self._lab: Lab | None = None
        self._sources: Mapping[str, Plan | Sequence[Case]] = {}
        self._seed = 0
        self._cases: dict[str, Cases] = {}
        self._trail: deque[tuple[float, Case]] = deque(maxlen=_TRAIL_CASES)
        """What the present server has been sent, and when."""
        self._unwatched: deque[Case] = deque(maxlen=5 * _TRAIL_CASES)
        """Cases whose server was replaced before a delayed crash could have shown."""

    @property
    def lab(self) -> Lab:
        assert self._lab is not None
        return self._lab

    async def prepare(self, setup: Setup, sources: Mapping[str, Plan | Sequence[Case]]) -> None:
        self._lab, self._sources, self._seed = Lab(setup, self.bearer), sources, setup.seed

    async def sweep(self, batch: Batch) -> Outcome:
        if batch.lane not in self._cases:
            self._cases[batch.lane] = await asyncio.to_thread(cases_of, self._sources[batch.lane], self._seed)
        cases, tally, deadline = self._cases[batch.lane], Tally(), time.monotonic() + batch.secs_left
        # Made in one go, they cost half of what they do between waits, when the caches are cold.
        for index, case in [(index, cases[index]) for index in batch.indices]:
            if time.monotonic() > deadline:
                return Outcome(tally, index)
            if case is None or any(known.spares(case) for known in batch.known):
                tally.skipped += 1
                continue
            try:
                result, suspect = await self._play(case, batch.known, tally)
            except ServerGone as gone:
                return Outcome(tally, index, gone=str(gone))
            if suspect:
                return Outcome(tally, index + 1, suspect)
            tally.succeeded += result.succeeded
        return Outcome(tally, batch.indices.stop)

    async def examine(self, lane: str, suspect: Suspect, known: tuple[Known, ...]) -> Examination:
        source, generation = self._sources[lane], self.lab.bench.generation
        examination = await examine(self.lab, source if isinstance(source, Plan) else None, suspect, known)
        if generation == self.lab.bench.generation:
            return examination
        self._leave_trail()
        return replace(examination, disturbed=True)

    async def start_afresh(self) -> None:
        """Another worker has met a crash or stall of the shared server, which this one must not report again."""
        await self.lab.bench.reset()
        self._leave_trail()

    async def blame(self, cases: Sequence[Case], symptom: Symptom, watch_secs: float) -> Fault | None:
        self._leave_trail()
        plans = {name: source for name, source in self._sources.items() if isinstance(source, Plan)}
        try:
            return await blame(self.lab, cases, symptom, plans, watch_secs)
        except ServerGone:
            return None

    async def watch(self, secs: float, known: Mapping[str, tuple[Known, ...]]) -> Outcome:
        """Gives a delayed crash the time to show."""
        cases = [
            case
            for case in self._unwatched
            if not any(k.spares(case) for k in known.get(case.subject or "", ()))
        ]
        self._unwatched.clear()
        waiting = Case((Step("wait", secs=secs), CHECK), "delayed", "a wait after other cases")
        try:
            for case in [*cases, waiting] if cases or self._trail else ():
                trail = self._trail_cases()
                if (result := await self.lab.run(case)).costly:
                    self._trail.clear()
                    return Outcome(Tally(), 0, result.suspect(case, trail))
                self._trail.append((time.monotonic(), case))
        except ServerGone as gone:
            return Outcome(Tally(), 0, gone=str(gone))
        self._trail.clear()
        return Outcome(Tally(), 0)

    async def close(self) -> None:
        if self._lab is not None:
            await self._lab.bench.close()

    async def _play(
        self, case: Case, known: tuple[Known, ...], tally: Tally
    ) -> tuple[Result, Suspect | None]:
        generation = self.lab.bench.generation
        result = await self.lab.run(case)
        tally.cases += 1
        if reason := _why_unjudged(result):
            tally.blocked[reason] += 1
        explanations = [next((k for k in known if k.explains(s, case)), None) for s in result.symptoms]
        suspect = None
        if all(explanations):
            tally.sightings.update(each.key for each in explanations if each)
        else:
            suspect = result.suspect(case, self._trail_cases())
        if generation != self.lab.bench.generation:
            self._leave_trail()
        elif suspect is None:
            self._trail.append((time.monotonic(), case))
        return result, suspect

    def _trail_cases(self) -> tuple[Case, ...]:
        return tuple(case for _, case in self._trail)

    def _leave_trail(self) -> None:
        since = self._trail[-1][0] - _UNWATCHED_SECS if self._trail else 0
        self._unwatched += (case for when, case in self._trail if when > since and case.origin is not None)
        self._trail.clear()


def _why_unjudged(result: Result) -> str | None:
    last = result.transcript.last
    if result.transcript.unfinished and not result.symptoms:
        return result.transcript.unfinished
    if last is None or result.symptoms or not last.reply_is_due or last.step.action != "request":
        return None
    if last.blocked:
        return f"HTTP {last.status}"
    unread = (Kind.TOO_LARGE, Kind.TOO_DEEP, Kind.CONNECT, Kind.CONNECTION_LOST)
    return last.failure.kind if last.failure and last.failure.kind in unread else None
