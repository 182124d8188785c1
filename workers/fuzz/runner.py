"""Plays a case on a server that is kept up, and has the oracles say what it showed."""

import asyncio
import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from farm.client import Bearer, FarmError, Tool
from farm.meaning.replies import ErrorText
from farm.redaction import Redactor
from workers.calls import Scope
from workers.fuzz.access_controls import is_an_access_probe, why_blind
from workers.fuzz.cases.leave import Leave
from workers.fuzz.cases.secrets import Placeholders
from workers.fuzz.cases.steps import CHECK, Case, Step
from workers.fuzz.execute.keeper import ServerKeeper
from workers.fuzz.execute.leftovers import Leftovers, Removals, Teardown
from workers.fuzz.execute.spare import Spares
from workers.fuzz.execute.throttle import LaunchIsQuicker
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.instrument.link import OwnCode
from workers.fuzz.instrument.messages import Activity
from workers.fuzz.instrument.observer import Observer
from workers.fuzz.instrument.roots import with_root
from workers.fuzz.oracles import Contracts, Rule, Symptom, judge
from workers.fuzz.oracles.sdks import Sdk, known_sdk_fault
from workers.fuzz.oracles.symptom import SourceLine
from workers.fuzz.oracles.walls import Walls
from workers.worker import Access

_SUMMARY_CHARACTERS = 200
_DETAIL_LINES = 30
_DETAIL_CHARACTERS = 2000
_TEARDOWN_SECS = 10.0
_MOST_FUTILE_LAUNCHES = 2


@dataclass(frozen=True, slots=True)
class RunnerConfig:
    access: Access
    tools: tuple[Tool, ...]
    seed: int
    restart_wait_secs: float
    placeholders: Placeholders = field(default_factory=Placeholders)
    own_code: OwnCode | None = None
    """With it, the server is instrumented."""
    sentinels: tuple[Step, ...] = ()
    """Reads that must go on working, whatever is written."""
    witnesses: tuple[Step, ...] = ()
    """Reads that worked in learning, by which to tell that every tool has stopped working."""
    leave: Leave = field(default_factory=Leave)
    teardowns: tuple[Teardown, ...] = ()
    reads_requests: bool = False
    """For the upstream check. Not in learning, where such a fault must not keep a tool from its probes."""
    outruns_limits: bool = False
    """A new server lifts a rate limit. Not in learning, whose calls build on each other."""
    sdk: Sdk | None = None
    spares: Spares = Spares.AFTER_A_RESTART
    walls: Walls | None = None
    """Without it, as in a replay, no failure is put down to the sandbox."""


@dataclass(frozen=True, slots=True)
class Observation:
    transcript: Transcript
    symptoms: tuple[Symptom, ...]
    oracle_errors: tuple[str, ...] = ()
    objection: str | None = None
    """Why the case was not played."""

    @property
    def succeeded(self) -> bool:
        return self.transcript.last is not None and self.transcript.last.succeeded

    @property
    def costly(self) -> bool:
        return any(symptom.costly for symptom in self.symptoms)

    def showing(self, wanted: Symptom) -> Symptom | None:
        return next(filter(wanted.is_like, self.symptoms), None)


class CaseRunner:
    def __init__(self, config: RunnerConfig, bearer: Bearer) -> None:
        bearer.redact.add(*config.access.secrets())
        mirrors = {tool.name: tool.mirrors for tool in config.tools}
        self.keeper = ServerKeeper(config.access, bearer, mirrors, config.restart_wait_secs)
        self.keeper.observer = self.observer = Observer(config.own_code) if config.own_code else None
        self.keeper.spare.policy = config.spares
        self.redact = bearer.redact
        self.config, self.removals = config, Removals()
        self.use(config.access.error_text, config.teardowns)
        self._player: asyncio.Task[object] | None = None
        self._futile_launches = 0
        self._needing_no_state: set[tuple[Rule, str, str]] = set()

    def use(self, error_text: ErrorText, teardowns: tuple[Teardown, ...]) -> None:
        """What learning has found."""
        access = replace(self.config.access, error_text=error_text)
        self.config = replace(self.config, access=access, teardowns=teardowns)
        self._contracts, self.keeper.leftovers = (
            Contracts(self.config.tools, error_text),
            Leftovers(teardowns),
        )
        if (launch := access.target.launch) and self.config.reads_requests:
            self._contracts.reads_requests = True
            self._contracts.secrets = {secret: Redactor([secret]) for secret in launch.secrets()}

    def instrument(self, own_code: OwnCode) -> None:
        """The servers that are launched from now on get an agent."""
        self.config = replace(self.config, own_code=own_code)
        self.keeper.observer = self.observer = Observer(own_code)

    async def run(
        self, case: Case, patience_secs: float | None = None, after: tuple[int, Scope | None] = (0, None)
    ) -> Observation:
        """`after` is how many of its steps another case has played for it, with their variables.

        Raises ServerGone and OutOfTime.
        """
        if objection := self.config.leave.objection(case.steps):
            return Observation(Transcript(""), (), objection=objection)
        steps, self._player = self.config.placeholders.reveal(case.steps), asyncio.current_task()
        try:
            return await self._observe(case, steps, await self._play(steps, patience_secs, *after))
        finally:
            self._player = None

    async def _play(
        self, steps: Sequence[Step], patience_secs: float | None, played: int, scope: Scope | None
    ) -> Transcript:
        may_give_up = self.config.outruns_limits and self._futile_launches < _MOST_FUTILE_LAUNCHES
        with contextlib.suppress(LaunchIsQuicker):
            return await self.keeper.play(steps[played:], patience_secs, scope, may_give_up=may_give_up)
        await self.keeper.reset()
        transcript = await self.keeper.play(steps, patience_secs)
        is_limited = any(each.rate_limited for each in transcript.exchanges)
        self._futile_launches = self._futile_launches + 1 if is_limited else 0
        return transcript

    async def _observe(self, case: Case, steps: Sequence[Step], transcript: Transcript) -> Observation:
        if self.observer and (inside := transcript.inside) and transcript.serving:
            self.observer.credit(case, inside, transcript.last, self._contracts)
            transcript = replace(transcript, inside=await with_root(inside, steps, self._activity_of))
        for call in transcript.exchanges if self.config.teardowns else ():
            if call.step.calls and self.keeper.leftovers.is_due(call) and self.served(call):
                self.removals.worked.add(call.step.calls)  # The case has itself removed what it made.
        symptoms, errors = judge(transcript, self._contracts)
        if walls := self.config.walls:
            symptoms = walls.sift(symptoms, transcript, self._contracts)
        has_shown = any(symptom.costly or symptom.rule.kind == "access" for symptom in symptoms)
        if is_an_access_probe(steps) and not (has_shown or transcript.unfinished):
            why = await why_blind(steps, transcript, self._contracts, self.keeper.play)
            transcript = replace(transcript, unfinished=why and self.redact(why))
        return Observation(transcript, tuple(map(self.fit_to_show, symptoms)), tuple(errors))

    async def run_alone(self, case: Case, patience_secs: float | None = None) -> Observation:
        """On a new server where we launch it, and making sure that it still serves afterwards."""
        if self.keeper.used and not self.keeper.shared:
            await self.keeper.reset()
        return await self.run_checked(case, patience_secs)

    async def run_checked(self, case: Case, patience_secs: float | None = None) -> Observation:
        steps = case.steps if case.steps[-1] == CHECK else (*case.steps, CHECK)
        return await self.run(replace(case, steps=steps), patience_secs)

    def has_from_its_sdk(self, symptom: Symptom) -> bool:
        """Whether every server on its SDK has this fault, so that there is little to find out."""
        return known_sdk_fault(self.config.sdk, symptom.rule, symptom.signature) is not None

    def needs_a_new_server(self, case: Case, symptom: Symptom) -> bool:
        """Whether earlier cases may have brought it about."""
        is_settled = (symptom.rule, symptom.signature, case.category) in self._needing_no_state
        return symptom.needs_a_new_server and not (is_settled or self.has_from_its_sdk(symptom))

    def note_shown_alone(self, case: Case, symptom: Symptom) -> None:
        """Tools share code, so that the same kind of input often brings the same words from many."""
        if symptom.signature and not symptom.costly:
            self._needing_no_state.add((symptom.rule, symptom.signature, case.category))

    @property
    def tested(self) -> set[str]:
        return self._contracts.tested

    def served(self, exchange: Exchange) -> bool:
        return self._contracts.served(exchange)

    async def _activity_of(self, steps: Sequence[Step]) -> Activity | None:
        return (await self.keeper.play(steps)).inside

    async def tear_down(self, run_is_over: bool = False) -> None:
        """Removes what set-ups have made, also once the time is up."""
        deadline, self.keeper.deadline = self.keeper.deadline, math.inf
        # A teardown may call a tool that a set-up calls too, and must not bring on another.
        leftovers, self.keeper.leftovers, steps = self.keeper.leftovers, Leftovers(), None
        try:
            async with asyncio.timeout(_TEARDOWN_SECS):
                while steps := leftovers.next_steps(run_is_over):
                    self._note_removal(steps[-1], await self.run(Case(steps, "", "")))
        except (FarmError, TimeoutError) as error:
            if steps:
                self.removals.failed[steps[-1].calls] = self.redact.excerpt(str(error) or "it took too long")
        finally:
            self.keeper.deadline, self.keeper.leftovers = deadline, leftovers

    def _note_removal(self, step: Step, seen: Observation) -> None:
        last, removals = seen.transcript.last, self.removals
        if last is None or not last.step.calls:
            removals.failed[step.calls] = seen.objection or "it could not be sent"
        elif self.served(last):
            removals.worked.add(step.calls)
        else:
            is_refusal = last.reply and not (last.blocked or last.failed_inside)
            said = last.text or (last.failure.message if last.failure else "no reply")
            (removals.refused if is_refusal else removals.failed)[step.calls] = self.redact.excerpt(said)

    async def finish(self) -> Removals:
        """The last teardown, and how they all went."""
        if self.config.teardowns and (player := self._player):  # An actor's batch outlives an interrupt.
            player.cancel()
            await asyncio.wait([player])
        await self.tear_down(run_is_over=True)
        self.keeper.leftovers = Leftovers()  # What is left would only be waited for again.
        return self.removals

    async def aclose(self) -> None:
        try:
            await self.finish()
        finally:
            await self.keeper.close()

    def fit_to_show(self, symptom: Symptom) -> Symptom:
        lines = self.redact(symptom.detail).strip().splitlines()[-_DETAIL_LINES:]
        detail = "\n".join(line if len(line) <= 320 else f"{line[:220]}…{line[-90:]}" for line in lines)
        place = symptom.location
        return replace(
            symptom,
            summary=self.redact.excerpt(symptom.summary, _SUMMARY_CHARACTERS),
            detail=detail[-_DETAIL_CHARACTERS:],
            location=place and SourceLine(self.redact(place.file), place.line),
        )
