"""Plays a tool's set-up once for as many cases as leave it alone."""

from farm.meaning import Effect
from farm.meaning.refusals import is_a_validators
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import Case
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.runner import CaseRunner, Observation

_INVALID_PARAMS = -32602


def never_ran(call: Exchange) -> bool:
    """A validator refused it before the tool's own code."""
    is_refused = call.reply is not None and not call.succeeded
    return is_refused and (call.error.get("code") == _INVALID_PARAMS or is_a_validators(call.text[:300]))


class SharedSetup:
    def __init__(self, runner: CaseRunner) -> None:
        self._runner = runner
        self._plan: SubjectPlan | None = None
        self._intact_after: Transcript | None = None

    def begin_batch(self, plan: SubjectPlan | None) -> None:
        self._plan, self._intact_after = plan, None

    async def play(self, case: Case) -> Observation:
        """Whatever shows with a used set-up is judged on a new one, since that is how it will be replayed."""
        plan, runner, before = self._plan, self._runner, self._intact_after
        if not (plan and plan.setup) or case.earlier or case.steps[: len(plan.setup)] != plan.setup:
            return await runner.run(case)
        self._intact_after, seen, setup = None, None, 0
        if before and before is runner.keeper.latest:
            seen = await runner.run(case, after=(len(plan.setup), before.scope))
        if seen is None or (seen.symptoms and not seen.costly):
            seen, setup = await runner.run(case), len(plan.setup)
        made, calls = seen.transcript.exchanges[:setup], seen.transcript.exchanges[setup:]
        if (
            calls
            and all(map(runner.served, made))
            and (plan.effect is Effect.READS or all(map(never_ran, calls)))
        ):
            self._intact_after = runner.keeper.latest
        return seen
