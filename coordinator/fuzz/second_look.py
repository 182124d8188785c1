"""The coordinator's part in a plain run's second look at its errors: which are played under the agent, and when."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from itertools import islice, zip_longest

from coordinator.fuzz.budget import TimeBudget
from coordinator.fuzz.groundwork import Groundwork
from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.outcome import FuzzOutcome
from coordinator.run.context import Run
from farm.client import FarmError
from workers.fuzz.contract import ErrorExaminer, OutOfTime, Removals, RunnerConfig, is_worth_a_second_look

_MOST_CASES = 240
_POLL_SECS = 0.2
_LAUNCHES_SET_ASIDE, _SECS_SET_ASIDE, _LARGEST_SHARE = 2, 1.0, 0.2


class SecondLook:
    def __init__(
        self,
        run: Run[FuzzOptions],
        ground: Groundwork,
        config: RunnerConfig,
        outcome: FuzzOutcome,
        budget: TimeBudget,
        *,
        runs_beside: bool,
    ) -> None:
        """Its server `runs_beside` the sweep's only if they share no port, file or database."""
        self._run, self._outcome, self._budget, self._runs_beside = run, outcome, budget, runs_beside
        self._is_possible = bool(ground.runtime) and not run.options.instrument
        self._examiner = ErrorExaminer(config, run.bearer, {p.subject.label: p for p in outcome.plans})
        self._needed_secs = _LAUNCHES_SET_ASIDE * ground.found.connect_micros / 1e6 + _SECS_SET_ASIDE
        self._sweep_is_over = asyncio.Event()
        self._deadline = 0.0
        self._played: set[int] = set()

    @property
    def removals(self) -> Removals:
        return self._examiner.runner.removals

    @contextlib.asynccontextmanager
    async def during_the_sweep(self) -> AsyncIterator[None]:
        """The sweep's servers must be gone by the end of the block. Then the outcome's faults are revised."""
        examiner, work = self._examiner, asyncio.ensure_future(self._work())
        try:
            yield
            self._sweep_is_over.set()
            await self._run.unless_interrupted(work, self._secs_left)
        finally:
            work.cancel()
            await asyncio.wait([work])
            await examiner.runner.aclose()
        self._outcome.log.reconsider(examiner.refusals, examiner.placed, examiner.new_faults())

    @property
    def _secs_left(self) -> float:
        return max(self._budget.secs_left, self._deadline - time.monotonic())

    async def _work(self) -> None:
        """It launches nothing until there is an error to look at."""
        if not self._is_possible:
            return
        while not any(self._due()):
            if not await self._wait_for_more():
                return
        if not self._runs_beside:
            if self._needed_secs <= _LARGEST_SHARE * self._budget.secs_left:
                self._deadline = time.monotonic() + self._budget.secs_left
                self._budget.set_aside(self._needed_secs)
            await self._sweep_is_over.wait()
        with contextlib.suppress(FarmError, OutOfTime):
            if await self._examiner.start():
                await self._play_all()

    async def _play_all(self) -> None:
        if not self._budget.is_limited:  # In one order, whichever actor met each first.
            await self._sweep_is_over.wait()
        self._examiner.runner.keeper.deadline = time.monotonic() + self._secs_left
        while True:
            for name, play in (due := list(self._due())):
                self._played.add(name)
                await play()
            if not (due or await self._examiner.shrink_one() or await self._wait_for_more()):
                return

    async def _wait_for_more(self) -> bool:
        """Returns whether more may have come."""
        if self._sweep_is_over.is_set():
            return False
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._sweep_is_over.wait(), _POLL_SECS)
        return True

    def _due(self) -> Iterator[tuple[int, Callable[[], Awaitable[None]]]]:
        """The guesses, and then each subject's errors in turn."""
        guesses = filter(is_worth_a_second_look, self._outcome.log.faults())
        for fault in sorted(
            guesses, key=lambda each: (each.id.subject, each.id.cause, each.case.description)
        ):
            if id(fault) not in self._played:
                yield id(fault), partial(self._examiner.examine_guess, fault)
        turns = zip_longest(*(queue.counts.errors.cases.items() for queue in self._outcome.work.queues))
        errors = (error for turn in turns for error in turn if error and id(error[1]) not in self._played)
        for key, case in islice(errors, max(0, _MOST_CASES - len(self._played))):
            yield id(case), partial(self._examiner.examine_error, key, case)
