"""What the parts of a fuzz run share."""

import contextlib
from dataclasses import dataclass, field

from coordinator.fuzz.budget import TimeBudget
from coordinator.fuzz.early import EarlyProbes
from coordinator.fuzz.groundwork import Groundwork
from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.outcome import FuzzOutcome
from coordinator.fuzz.sweeper import Sweeper
from coordinator.run.context import Run
from workers.fuzz.contract import (
    WHICH_SDK,
    CaseCounts,
    CaseRunner,
    Fault,
    Removals,
    Sdk,
    ServerGone,
    Step,
    sdk_behind,
)

_NAMING_SECS = 10.0


@dataclass(eq=False)
class Job:
    run: Run[FuzzOptions]
    ground: Groundwork
    runner: CaseRunner
    """The coordinator's own, which learns."""
    budget: TimeBudget
    outcome: FuzzOutcome
    removals: list[Removals] = field(default_factory=list)
    witnesses: tuple[Step, ...] = ()
    early: EarlyProbes | None = None

    def ended_early(self, sweeper: Sweeper) -> bool:
        if sweeper.gone:
            self.note_loss(sweeper.gone, sweeper.incidents.fatal_fault())
        return sweeper.stopped or sweeper.unsettled

    async def name_the_sdk(self) -> None:
        """A short run may have sent no case that tells."""
        outcome = self.outcome
        outcome.sdk = outcome.sdk or CaseCounts.total(queue.counts for queue in outcome.work.queues).sdk
        if outcome.sdk is None and self.runner.keeper.shared and outcome.log.may_hold_a_fault_of_an_sdk():
            outcome.sdk = await self.ask_for_the_sdk(None)

    async def ask_for_the_sdk(self, patience_secs: float | None) -> Sdk | None:
        """The question may crash a server, so each gets it once we are done with it."""
        with contextlib.suppress(ServerGone):
            seen = await self.run.unless_interrupted(self.runner.run(WHICH_SDK, patience_secs), _NAMING_SECS)
            return sdk_behind(seen.transcript) if seen else None
        return None

    def note_loss(self, why: str, fatal: Fault | None) -> None:
        if fatal:
            self.outcome.log.add(fatal)
        advice = (
            f" We waited {self.run.options.restart_wait_secs:g} s (--restart-wait-secs). To find more than "
            "the first crash, run it under something that restarts it, or give its command after --."
        )
        self.run.warn(
            "server-gone", f"The server did not come back: {why}.{advice * self.runner.keeper.shared}"
        )
