"""Plays a case on a server that is kept up, and has the oracles say what it showed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from farm.client import Bearer, Tool
from farm.meaning.replies import ErrorText
from workers.fuzz.cases.secrets import Placeholders
from workers.fuzz.cases.steps import CHECK, Case, Step
from workers.fuzz.execute.keeper import ServerKeeper
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.instrument.link import OwnCode
from workers.fuzz.instrument.messages import Activity
from workers.fuzz.instrument.observer import Observer, Outcome
from workers.fuzz.instrument.roots import with_root
from workers.fuzz.oracles import Contracts, Symptom, judge
from workers.fuzz.oracles.symptom import SourceLine
from workers.worker import Access

_SUMMARY_CHARACTERS = 200
_DETAIL_LINES = 30
_DETAIL_CHARACTERS = 2000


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


@dataclass(frozen=True, slots=True)
class Observation:
    transcript: Transcript
    symptoms: tuple[Symptom, ...]
    oracle_errors: tuple[str, ...] = ()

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
        self.redact = bearer.redact
        self._tools = config.tools
        self.use(config.access.error_text)
        self._placeholders = config.placeholders

    def use(self, error_text: ErrorText) -> None:
        self._contracts = Contracts(self._tools, error_text)

    async def run(self, case: Case, patience_secs: float | None = None) -> Observation:
        """Raises ServerGone and OutOfTime."""
        steps = self._placeholders.reveal(case.steps)
        transcript = await self.keeper.play(steps, patience_secs)
        if self.observer and (inside := transcript.inside) and transcript.serving:
            self.observer.credit(case, inside, self._outcome_of(transcript.last))
            transcript = replace(transcript, inside=await with_root(inside, steps, self._activity_of))
        symptoms, errors = judge(transcript, self._contracts)
        return Observation(transcript, tuple(map(self.fit_to_show, symptoms)), tuple(errors))

    async def run_alone(self, case: Case, patience_secs: float | None = None) -> Observation:
        """On a new server where we launch it, and making sure that it still serves afterwards."""
        if self.keeper.used and not self.keeper.shared:
            await self.keeper.reset()
        return await self.run_checked(case, patience_secs)

    async def run_checked(self, case: Case, patience_secs: float | None = None) -> Observation:
        steps = case.steps if case.steps[-1] == CHECK else (*case.steps, CHECK)
        return await self.run(replace(case, steps=steps), patience_secs)

    def served(self, exchange: Exchange) -> bool:
        return self._contracts.served(exchange)

    def _outcome_of(self, call: Exchange | None) -> Outcome:
        if call is None:
            return Outcome(fits_schema=False, succeeded=False, text="")
        succeeded, contract = self.served(call), self._contracts.of(call)
        schema = contract.input if contract and not succeeded else None
        fits = not (schema and schema.violations(call.params.get("arguments")))
        return Outcome(fits, succeeded, call.text, call.reply)

    async def _activity_of(self, steps: Sequence[Step]) -> Activity | None:
        return (await self.keeper.play(steps)).inside

    async def aclose(self) -> None:
        await self.keeper.close()

    def fit_to_show(self, symptom: Symptom) -> Symptom:
        lines = self.redact(symptom.detail).strip().splitlines()[-_DETAIL_LINES:]
        detail = "\n".join(line if len(line) <= 400 else f"{line[:300]}…{line[-90:]}" for line in lines)
        place = symptom.location
        return replace(
            symptom,
            summary=self.redact.excerpt(symptom.summary, _SUMMARY_CHARACTERS),
            detail=detail[-_DETAIL_CHARACTERS:],
            location=place and SourceLine(self.redact(place.file), place.line),
        )
