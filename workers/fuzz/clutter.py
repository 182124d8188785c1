"""Tells when a new server would pay, since what earlier cases have stored slows every call to the present one."""

import statistics

from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.execute.keeper import ServerKeeper
from workers.fuzz.execute.transcript import Transcript
from workers.fuzz.shared_setup import never_ran

_TIMES_SLOWER, _NOISE_SECS = 4, 0.005
_LAUNCHES_LOST, _LEAST_LAUNCH_SECS = 1.5, 0.5
_FEWEST_CASES = 3


class Clutter:
    def __init__(self, keeper: ServerKeeper) -> None:
        self._keeper, self._generation = keeper, keeper.generation
        self._secs: list[float] = []
        self._lost_secs = 0.0

    def note(self, transcript: Transcript) -> None:
        if transcript.last and transcript.last.reply and not never_ran(transcript.last):
            self._secs.append(transcript.last.secs)

    def is_worth_a_launch(self, plan: SubjectPlan | None) -> bool:
        """At the end of a batch. Its median leaves out the cases that are slow in themselves."""
        secs, self._secs, keeper = self._secs, [], self._keeper
        if self._generation != keeper.generation:
            self._generation, self._lost_secs = keeper.generation, 0
        elif keeper.starts_clean and plan and plan.works and len(secs) >= _FEWEST_CASES:
            excess = statistics.median(secs) - _TIMES_SLOWER * plan.secs - _NOISE_SECS
            self._lost_secs += len(secs) * max(0, excess)
        return self._lost_secs > _LAUNCHES_LOST * max(keeper.launch_secs, _LEAST_LAUNCH_SECS)
