"""Plays a plain run's error replies again on a server with an agent, which sees what was raised."""

from collections.abc import Mapping
from dataclasses import replace

from farm.client import Bearer
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import Case
from workers.fuzz.execute.spare import Spares
from workers.fuzz.instrument.exception_observer import ExceptionObserver
from workers.fuzz.oracles import Contracts, Symptom, judge
from workers.fuzz.oracles.error_replies import ErrorKey, is_a_guess, key_of
from workers.fuzz.oracles.exceptions import INTERNAL_ERROR, may_refuse_our_zero
from workers.fuzz.runner import CaseRunner, Observation, RunnerConfig
from workers.fuzz.triage import identity
from workers.fuzz.triage.faults import Fault, FaultId
from workers.fuzz.triage.minimize import Minimizer


def is_worth_a_second_look(fault: Fault) -> bool:
    is_calls_alone = all(step.action in ("request", "check") for step in fault.case.steps)
    return is_a_guess(fault.symptom) and fault.id.subject is not None and is_calls_alone


class ErrorExaminer:
    """Its methods raise ServerGone and OutOfTime."""

    def __init__(self, config: RunnerConfig, bearer: Bearer, plans: Mapping[str, SubjectPlan]) -> None:
        self.runner, self._plans = (
            CaseRunner(replace(config, own_code=None, spares=Spares.NEVER), bearer),
            plans,
        )
        self.runner.keeper.observer = self._observer = ExceptionObserver(config.tools)
        self._contracts = Contracts(config.tools, config.access.error_text)
        self.placed: dict[FaultId, Symptom] = {}
        """For a guess that was right: what the agent saw."""
        self.refusals: list[Fault] = []
        """The guesses that were wrong."""
        self._thrown: list[tuple[Case, Symptom]] = []
        """The cases that met an exception which their reply had told of."""
        self._hidden: dict[tuple[str | None, str], Fault] = {}
        self._unshrunk: list[tuple[Case, Symptom]] = []
        self._zeros: set[tuple[str | None, str]] = set()

    async def start(self) -> bool:
        """Returns whether the agent works."""
        await self.runner.keeper.ready()
        return self._observer.works

    async def examine_guess(self, fault: Fault) -> None:
        seen = await self.runner.run(fault.case)
        if thrown := _exception_in(seen):
            if thrown.outside and thrown.outside.is_like(fault.symptom):
                self.placed.setdefault(fault.id, thrown)
        elif not seen.costly and self._was_guessed_again(fault, seen):
            self.refusals.append(fault)

    async def examine_error(self, key: ErrorKey, case: Case) -> None:
        seen = await self.runner.run(case)
        thrown, reply = _exception_in(seen), seen.transcript.last
        # Other words come of other state, and a replay might not get them.
        if not (thrown and reply) or self.runner.served(reply) or key_of(case, reply) != key:
            return
        if not thrown.inside_only:
            self._thrown.append((case, thrown))
        elif (name := (case.subject, thrown.signature)) not in self._hidden:
            self._hidden[name] = identity.of_arguments(case, thrown, case.subject, (), ())
            self._unshrunk.append((case, thrown))
            if may_refuse_our_zero(reply):
                self._zeros.add(name)

    async def shrink_one(self) -> bool:
        """Returns whether there was one to shrink."""
        if not self._unshrunk:
            return False
        case, thrown = self._unshrunk.pop(0)
        # It has shown on two servers, and needs no third.
        wanted, plan = replace(thrown, may_need_state=False), self._plans[str(case.subject)]
        fault = await Minimizer(self.runner, plan, case, wanted, ()).fault()
        if fault and fault.symptom.inside_only:
            self._hidden[case.subject, thrown.signature] = fault
        return True

    def new_faults(self) -> list[Fault]:
        """What no reply had told of, and each wrong guess that holds for another input."""
        known = {(each.subject, symptom.signature) for each, symptom in self.placed.items()}
        faults = [
            _as_division(fault) if name in self._zeros else fault
            for name, fault in self._hidden.items()
            if name not in known
        ]
        for wrong in (each for each in self.refusals if each.symptom.signature):
            for case, thrown in self._thrown:
                guess = thrown.outside or thrown
                if case.subject == wrong.id.subject and guess.is_like(wrong.symptom):
                    faults.append(replace(wrong, case=case, symptom=guess))
                    break
        return faults

    def _was_guessed_again(self, fault: Fault, seen: Observation) -> bool:
        """So it is the agent that cleared it, and not another reply."""
        guesses, _ = judge(replace(seen.transcript, inside=None), self._contracts)
        return any(map(fault.symptom.is_like, guesses))


def _exception_in(seen: Observation) -> Symptom | None:
    return next((symptom for symptom in seen.symptoms if symptom.rule == INTERNAL_ERROR), None)


def _as_division(fault: Fault) -> Fault:
    """Python's other wordings of it are recognised without an agent, and this is the same fault."""
    known = replace(fault.known, id=replace(fault.id, cause="division"), signature="division")
    return replace(fault, known=known)
