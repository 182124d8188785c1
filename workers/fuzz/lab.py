"""A bench with a judge: plays a case and says what it showed."""

from dataclasses import dataclass, replace

from farm.client import Bearer, Kind, Tool
from workers.fuzz.bench import Bench
from workers.fuzz.faults import Suspect
from workers.fuzz.oracles import Contracts, Symptom, judge
from workers.fuzz.steps import CHECK, Case
from workers.fuzz.transcript import GATEWAY_STATUSES, Transcript
from workers.worker import Access

_SUMMARY_CHARACTERS = 200
_DETAIL_LINES = 30
_DETAIL_CHARACTERS = 2000
_UNLIKELY = 1e6


@dataclass(frozen=True, slots=True)
class Setup:
    access: Access
    tools: tuple[Tool, ...]
    seed: int
    restart_wait_secs: float


@dataclass(frozen=True, slots=True)
class Result:
    transcript: Transcript
    symptoms: tuple[Symptom, ...]

    @property
    def succeeded(self) -> bool:
        return self.transcript.last is not None and self.transcript.last.succeeded

    @property
    def costly(self) -> bool:
        return any(symptom.costly for symptom in self.symptoms)

    def showing(self, wanted: Symptom) -> Symptom | None:
        same = (s for s in self.symptoms if (s.rule, s.signature) == (wanted.rule, wanted.signature))
        return next(same, None)

    def suspect(self, case: Case, trail: tuple[Case, ...] = ()) -> Suspect:
        last, check = self.transcript.last, self.transcript.check
        failure = last and last.failure
        # A dying process resets the connections that it had not read, and closes the one that it had.
        was_read = failure and failure.kind == Kind.CONNECTION_LOST and "reset" not in failure.message
        doubt = (last.secs if last else 0) + (0 if was_read else _UNLIKELY)
        return Suspect(
            case,
            self.symptoms,
            trail,
            doubt,
            by_gateway=bool(check and check.status in GATEWAY_STATUSES),
            never_sent=bool(last and last.failed_by(Kind.CONNECT)),
        )


class Lab:
    def __init__(self, setup: Setup, bearer: Bearer) -> None:
        bearer.redact.add(*setup.access.target.secrets())
        mirrors = {tool.name: tool.mirrors for tool in setup.tools}
        self.bench = Bench(setup.access, bearer, mirrors, setup.restart_wait_secs)
        self.redact = bearer.redact
        self._contracts = Contracts(setup.tools)

    async def run(self, case: Case, patience_secs: float | None = None) -> Result:
        """Raises ServerGone."""
        transcript = await self.bench.play(case.steps, patience_secs)
        return Result(transcript, tuple(map(self._fit_to_show, judge(transcript, self._contracts))))

    async def run_alone(self, case: Case, patience_secs: float | None = None) -> Result:
        """On a new server where we launch it, and making sure that it still serves afterwards."""
        if self.bench.used and not self.bench.shared:
            await self.bench.reset()
        return await self.run_checked(case, patience_secs)

    async def run_checked(self, case: Case, patience_secs: float | None = None) -> Result:
        steps = case.steps if case.steps[-1] == CHECK else (*case.steps, CHECK)
        return await self.run(replace(case, steps=steps), patience_secs)

    async def aclose(self) -> None:
        await self.bench.close()

    def _fit_to_show(self, symptom: Symptom) -> Symptom:
        lines = self.redact(symptom.detail).strip().splitlines()[-_DETAIL_LINES:]
        detail = "\n".join(line if len(line) <= 400 else f"{line[:300]}…{line[-90:]}" for line in lines)
        return replace(
            symptom,
            summary=self.redact.excerpt(symptom.summary, _SUMMARY_CHARACTERS),
            detail=detail[-_DETAIL_CHARACTERS:],
        )
