"""Replaces a server that still answers, but fails every tool, as one does whose pool of connections is used up."""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from farm.meaning import Effect, profile_of
from farm.meaning.clues import NO_SUCH_THING
from farm.meaning.contents import tells_of_no_connection
from farm.meaning.refusals import is_a_validators
from farm.meaning.trouble import tells_of_an_outage
from workers.fuzz.cases.steps import Case, Step
from workers.fuzz.execute.transcript import Exchange
from workers.fuzz.oracles.state import STOPPED_WORKING
from workers.fuzz.oracles.wording import reason_in
from workers.fuzz.runner import CaseRunner, Observation

_MAX_WITNESSES, _MAX_SUSPECTS = 3, 3
_CASES_BETWEEN_LOOKS = 200


class Reviver:
    def __init__(
        self,
        runner: CaseRunner,
        witnesses: Sequence[Step] = (),
        play: Callable[[Case], Awaitable[Observation]] | None = None,
    ) -> None:
        self.witnesses = {step.calls: step for step in witnesses}
        """Reads that have worked."""
        self.revived_after: str | None = None
        """What the server said when it was last replaced."""
        self.suspects: set[str] = set()
        """The tools whose calls were the last to work."""
        self._runner, self._play, self._cases = runner, play or runner.run, 0
        self._last_served: deque[str] = deque(maxlen=_MAX_SUSPECTS)
        self._readers = {tool.name for tool in runner.config.tools if profile_of(tool).effect is Effect.READS}
        self._first_from: dict[str, str] = {}
        self._looked_at: dict[str, int] = {}
        self._incurable: set[str] = set()

    async def play(self, case: Case) -> Observation:
        """Again on a new server, if the last had stopped working. Where that is no cure, it is not judged."""
        seen = await self._play(case)
        self._cases += 1
        for each in filter(self._runner.served, seen.transcript.exchanges):
            if (name := str(each.step.calls)) not in self._last_served:
                self._last_served.append(name)
        call = seen.transcript.last
        if call is None or call.reply is None or call.method != "tools/call" or call.blocked:
            return seen
        if seen.costly or any(symptom.rule == STOPPED_WORKING for symptom in seen.symptoms):
            return seen
        if self._runner.served(call):
            self._note_success(call)
        elif (reason := self._suspicious_reason(call)) and await self._fails_a_witness(reason):
            if reason not in self._incurable:
                self.suspects.update(self._last_served)
                await self._runner.keeper.reset()
                if not await self._fails_a_witness(reason):
                    self.revived_after = self._runner.redact.excerpt(call.text)
                    self._looked_at.pop(reason)
                    return await self._runner.run(case)
                self._incurable.add(reason)
            why = f"tools that had worked now fail with: {self._runner.redact(reason)}"
            return replace(seen, transcript=replace(seen.transcript, unfinished=why))
        return seen

    def _note_success(self, call: Exchange) -> None:
        name = call.step.calls
        if len(self.witnesses) < _MAX_WITNESSES and name in self._readers and not call.step.session:
            self.witnesses.setdefault(
                name, Step("request", "tools/call", call.step.params, expect="survival")
            )

    def _suspicious_reason(self, call: Exchange) -> str | None:
        """One that tells of an outage, or that two tools have given."""
        text, tool = call.text[:1000], str(call.step.calls)
        if not self.witnesses or call.error.get("code") == -32602 or is_a_validators(text):
            return None
        if NO_SUCH_THING.search(text) or not (reason := reason_in(text, call.params.get("arguments"))):
            return None
        if self._cases < self._looked_at.get(reason, 0):
            return None
        is_shared = self._first_from.setdefault(reason, tool) != tool
        return reason if is_shared or tells_of_no_connection(reason) or tells_of_an_outage(reason) else None

    async def _fails_a_witness(self, reason: str) -> bool:
        seen = await self._runner.run(Case(tuple(self.witnesses.values()), "", ""))
        failed = [each for each in seen.transcript.exchanges if not self._runner.served(each)]
        fails = any(reason_in(each.text[:1000], each.params.get("arguments")) == reason for each in failed)
        self._looked_at[reason] = 0 if fails else self._cases + _CASES_BETWEEN_LOOKS
        return fails
