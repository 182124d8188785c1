"""The fuzz worker: plays batches of cases, and triages the suspects that they turn up."""

import asyncio
import contextlib
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from farm.client import Bearer, Kind
from workers.fuzz.cases.arguments import ArgumentCases
from workers.fuzz.cases.corpus import Corpus
from workers.fuzz.cases.entries import Round
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import CHECK, Case, Step
from workers.fuzz.clutter import Clutter
from workers.fuzz.execute.keeper import OutOfTime, ServerGone
from workers.fuzz.execute.leftovers import Removals
from workers.fuzz.instrument.observer import CoverageDelta
from workers.fuzz.oracles import Symptom
from workers.fuzz.oracles.error_replies import ErrorReplies
from workers.fuzz.oracles.sdks import Sdk, sdk_behind
from workers.fuzz.reviver import Reviver
from workers.fuzz.runner import CaseRunner, Observation, RunnerConfig
from workers.fuzz.sentinel import Sentinel
from workers.fuzz.shared_setup import SharedSetup
from workers.fuzz.triage.bisect import find_culprit
from workers.fuzz.triage.faults import Fault, FaultId, KnownFault, Suspect
from workers.fuzz.triage.guided import triage_guided
from workers.fuzz.triage.reproduce import TriageResult, triage
from workers.worker import Worker

_TRAIL_CASES = 600
_UNWATCHED_SECS = 1.0
_SLOW_MISHAP_SECS, _MOST_SLOW_MISHAPS = 1.0, 2


@dataclass(frozen=True, slots=True)
class Batch:
    queue: str
    indices: range
    known: tuple[KnownFault, ...]
    secs_left: float = float("inf")
    measures_memory: bool = False
    """An agent's own records would count as the server's."""


@dataclass(slots=True)
class CaseCounts:
    cases: int = 0
    succeeded: int = 0
    upstream_requests: int = 0
    """Of those that succeeded."""
    skipped: int = 0
    blocked: Counter[str] = field(default_factory=Counter)
    """Cases that never reached the server, or whose reply we could not read, by the reason."""
    sightings: Counter[FaultId] = field(default_factory=Counter)
    errors: ErrorReplies = field(default_factory=ErrorReplies)
    sdk: Sdk | None = None
    tested: set[str] = field(default_factory=set)
    """The kinds of promise that the contract check could judge."""
    revived_after: str | None = None
    """What every tool said, if the server had to be replaced for that."""

    @classmethod
    def total(cls, parts: Iterable["CaseCounts"]) -> "CaseCounts":
        total = cls()
        for part in parts:
            total.add(part)
        return total

    def add(self, other: "CaseCounts") -> None:
        self.cases += other.cases
        self.succeeded += other.succeeded
        self.upstream_requests += other.upstream_requests
        self.skipped += other.skipped
        self.blocked += other.blocked
        self.sightings += other.sightings
        self.errors.add(other.errors)
        self.sdk = self.sdk or other.sdk
        self.tested |= other.tested
        self.revived_after = self.revived_after or other.revived_after


@dataclass(frozen=True, slots=True)
class BatchResult:
    """A batch ends early at a suspect, since what is learned from that changes what the next cases mean."""

    counts: CaseCounts
    next_index: int
    suspect: Suspect | None = None
    gone: str | None = None


class FuzzWorker(Worker):
    def __init__(self, bearer: Bearer) -> None:
        super().__init__(bearer)
        self._runner: CaseRunner | None = None
        self._cases: dict[str, Callable[[int], Case | None]] = {}
        self._plans: dict[str, SubjectPlan] = {}
        self._corpus = Corpus({}, 0)
        self._needs_a_new_server = False
        self._begun: set[str] = set()
        self._slow_mishaps: Counter[str] = Counter()
        """Tools share the HTTP client that waits and retries, so a few of them show what it does."""
        self._trail: deque[tuple[float, Case]] = deque(maxlen=_TRAIL_CASES)
        """What the present server has been sent, and when."""
        self._unwatched: deque[Case] = deque(maxlen=5 * _TRAIL_CASES)
        """Cases whose server was replaced before a delayed crash could have shown."""

    @property
    def runner(self) -> CaseRunner:
        assert self._runner is not None
        return self._runner

    async def prepare(
        self, config: RunnerConfig, sources: Mapping[str, SubjectPlan | Sequence[Case]], secs_left: float
    ) -> None:
        self._runner = CaseRunner(config, self.bearer)
        self._runner.keeper.deadline = time.monotonic() + secs_left
        self._setup, self._clutter = SharedSetup(self._runner), Clutter(self._runner.keeper)
        self._reviver = Reviver(self._runner, config.witnesses, self._setup.play)
        self._sentinel = Sentinel(self._runner, config.sentinels, self._reviver.play)
        self._plans = {name: source for name, source in sources.items() if isinstance(source, SubjectPlan)}
        self._runner.keeper.usual_secs = max((plan.secs for plan in self._plans.values()), default=0)
        self._corpus = Corpus({name: p for name, p in self._plans.items() if p.subject.is_tool}, config.seed)
        for name, source in sources.items():
            plain = ArgumentCases(source, config.seed) if isinstance(source, SubjectPlan) else source
            self._cases[name] = self._corpus.queues.get(name, plain).__getitem__

    async def take_spare_of(self, other: CaseRunner) -> None:
        """In the same process."""
        self.runner.keeper.spare.session = other.keeper.spare.release()

    async def can_start(self) -> bool:
        with contextlib.suppress(ServerGone):
            return bool(await self.runner.keeper.ready())
        return False

    async def begin_round(self, round_: Round) -> None:
        """Another job may be under way."""
        self._corpus.extend(round_)
        self._needs_a_new_server |= round_.needs_a_new_server

    async def coverage(self) -> CoverageDelta:
        assert self.runner.observer
        return self.runner.observer.delta()

    async def sweep(self, batch: Batch) -> BatchResult:
        if self._needs_a_new_server and batch.queue in self._corpus.queues:
            self._needs_a_new_server = False
            await self.start_afresh()
        await self.runner.keeper.use_agent(not batch.measures_memory)
        if observer := self.runner.observer:
            observer.begin_batch()
        result = await self._sweep(batch)
        if observer:
            with contextlib.suppress(ServerGone, OutOfTime):
                await observer.end_batch(self.runner.run)
        is_cluttered = self._clutter.is_worth_a_launch(self._plans.get(batch.queue))
        if not (result.suspect or result.gone):
            await (self.start_afresh() if is_cluttered else self.runner.tear_down())
        return result

    async def _sweep(self, batch: Batch) -> BatchResult:
        cases = await self._cases_of(batch)
        counts, deadline = CaseCounts(), time.monotonic() + batch.secs_left
        self._sentinel.begin_batch(self._plans.get(batch.queue))
        self._setup.begin_batch(self._plans.get(batch.queue))
        index, suspect = batch.indices.start, None
        try:
            for case in cases:
                if suspect or time.monotonic() > deadline:
                    break
                is_dear = case and self._slow_mishaps[case.category] >= _MOST_SLOW_MISHAPS
                if case is None or is_dear or any(known.spares(case) for known in batch.known):
                    counts.skipped += 1
                else:
                    suspect = await self._play(case, batch.known, counts)
                index += 1
            generation = self.runner.keeper.generation
            if not suspect and (broken := await self._sentinel.look()):
                suspect = self._suspect_in(*broken, generation, batch.known, counts)
        except ServerGone as gone:
            return BatchResult(counts, index, gone=str(gone))
        except OutOfTime:
            pass
        return BatchResult(counts, index, suspect)

    async def _cases_of(self, batch: Batch) -> list[Case | None]:
        """Made in one go, they cost half of what they do between waits, when the caches are cold."""
        cases = map(self._cases[batch.queue], batch.indices)
        if batch.queue in self._begun:
            return list(cases)
        self._begun.add(batch.queue)
        return await asyncio.to_thread(list, cases)  # The first takes apart a schema, which may be large.

    async def triage(self, queue: str, suspect: Suspect, known: tuple[KnownFault, ...]) -> TriageResult:
        generation = self.runner.keeper.generation
        try:
            if not suspect.case.varies_arguments:
                triaged = await triage(self.runner, None, suspect, known)
            elif self.runner.observer:
                triaged = await triage_guided(self.runner, self._plans, queue, suspect, known)
            else:
                triaged = await triage(self.runner, self._plans.get(queue), suspect, known)
        except OutOfTime:
            triaged = TriageResult(unrepeated=suspect.symptoms, out_of_time=True)
        if generation == self.runner.keeper.generation:
            return triaged
        self._leave_trail()
        return replace(triaged, disturbed=True)

    async def start_afresh(self) -> None:
        """As when another worker has met a crash or stall of the shared server, not to be reported again."""
        await self.runner.keeper.reset()
        self._leave_trail()

    async def find_culprit(self, cases: Sequence[Case], symptom: Symptom, watch_secs: float) -> Fault | None:
        self._leave_trail()
        await self.runner.keeper.use_agent(not symptom.costly)
        try:
            return await find_culprit(self.runner, cases, symptom, self._plans, watch_secs)
        except (ServerGone, OutOfTime):
            return None

    async def watch(self, secs: float, known: Mapping[str, tuple[KnownFault, ...]]) -> BatchResult:
        """Gives a delayed crash the time to show."""
        cases = [
            case
            for case in self._unwatched
            if not any(k.spares(case) for k in known.get(case.subject or "", ()))
        ]
        self._unwatched.clear()
        if self.runner.keeper.time_is_up:
            cases = []
        waiting = Case((Step("wait", secs=secs), CHECK), "delayed", "a wait after other cases")
        try:
            for case in [*cases, waiting] if cases or self._trail else ():
                trail = self._trail_cases()
                if (result := await self.runner.run(case)).costly:
                    self._trail.clear()
                    return BatchResult(CaseCounts(), 0, Suspect.of(case, result, trail))
                self._trail.append((time.monotonic(), case))
        except ServerGone as gone:
            return BatchResult(CaseCounts(), 0, gone=str(gone))
        except OutOfTime:
            pass
        self._trail.clear()
        return BatchResult(CaseCounts(), 0)

    async def finish(self) -> Removals:
        return await self.runner.finish()

    async def close(self) -> None:
        if self._runner is not None:
            await self._runner.aclose()

    async def _play(self, case: Case, known: tuple[KnownFault, ...], counts: CaseCounts) -> Suspect | None:
        generation = self.runner.keeper.generation
        case, result = await self._sentinel.play(case)
        if result.objection:
            counts.skipped += 1
            return None
        counts.cases += 1
        self._clutter.note(result.transcript)
        if any(
            each.step.mishap and not 0 < each.secs < _SLOW_MISHAP_SECS for each in result.transcript.exchanges
        ):
            self._slow_mishaps[case.category] += 1
        counts.tested, counts.revived_after = self.runner.tested, self._reviver.revived_after
        counts.sdk = counts.sdk or sdk_behind(result.transcript)
        if reason := _why_unjudged(result):
            counts.blocked[reason] += 1
        elif (last := result.transcript.last) and not self.runner.served(last):
            counts.errors.note(case, last, result.symptoms)
        suspect = self._suspect_in(case, result, generation, known, counts)
        if not suspect and (last := result.transcript.last) is not None and self.runner.served(last):
            counts.succeeded += 1
            counts.upstream_requests += len(last.upstream)
        return suspect

    def _suspect_in(
        self,
        case: Case,
        result: Observation,
        generation: int,
        known: tuple[KnownFault, ...],
        counts: CaseCounts,
    ) -> Suspect | None:
        """`generation` is that of the server as the case began."""
        explanations = [next((k for k in known if k.explains(s, case)), None) for s in result.symptoms]
        suspect = None
        if all(explanations):
            counts.sightings.update(each.id for each in explanations if each)
        else:
            suspect = Suspect.of(case, result, self._trail_cases())
        if generation != self.runner.keeper.generation:
            self._leave_trail()
        elif suspect is None:
            self._trail.append((time.monotonic(), case))
        return suspect

    def _trail_cases(self) -> tuple[Case, ...]:
        return tuple(case for _, case in self._trail)

    def _leave_trail(self) -> None:
        since = self._trail[-1][0] - _UNWATCHED_SECS if self._trail else 0
        self._unwatched += (case for when, case in self._trail if when > since and case.varies_arguments)
        self._trail.clear()


def _why_unjudged(result: Observation) -> str | None:
    last = result.transcript.last
    if result.oracle_errors:
        return result.oracle_errors[0]
    if result.transcript.unfinished and not result.costly:
        return result.transcript.unfinished
    if last is None or result.symptoms or not last.reply_is_due or last.step.action != "request":
        return None
    if last.blocked:
        return "the server's rate limit" if (last.status or 0) < 400 else f"HTTP {last.status}"
    unread = (Kind.TOO_LARGE, Kind.TOO_DEEP, Kind.CONNECT, Kind.CONNECTION_LOST)
    return last.failure.kind if last.failure and last.failure.kind in unread else None
