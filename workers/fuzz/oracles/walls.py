"""Sets aside what the sandbox itself may have caused, which is no fault of the server's."""

from dataclasses import dataclass, field

from farm.meaning.contents import tells_of_no_connection
from farm.sandbox.log import SANDBOX_LOG
from farm.sandbox.refusals import Refusal
from workers.fuzz.execute.transcript import Transcript
from workers.fuzz.oracles.rule import Cost
from workers.fuzz.oracles.symptom import Contracts, Symptom

_PROVED_BY_A_REPLY = ("injection", "access")


@dataclass
class Walls:
    """What learning has seen goes to each worker with it."""

    working: set[str] = field(default_factory=set)
    needless: set[tuple[str, Refusal]] = field(default_factory=set)
    """What a tool was refused in a call that worked all the same, such as its telemetry."""

    def sift(self, symptoms: list[Symptom], transcript: Transcript, contracts: Contracts) -> list[Symptom]:
        calls = [
            (each, contract.tool.name) for each in transcript.exchanges if (contract := contracts.of(each))
        ]
        tools = {name for _, name in calls}
        if not (transcript.refusals or transcript.blocked_before):
            self.working.update(
                name for each, name in calls if name not in self.working and contracts.served(each)
            )
            return symptoms
        worked = {name for each, name in calls if contracts.served(each)}
        self.working |= worked
        if not symptoms and transcript.serving and all(contracts.served(each) for each, _ in calls):
            self.needless.update((name, refusal) for name in worked for refusal in transcript.refusals)
        was_refused = any(
            not any((name, refusal) in self.needless for name in tools) for refusal in transcript.refusals
        )
        # It may have given up on its database as it started, but not if a set-up has just used that.
        never_could = bool(transcript.blocked_before and tools - self.working and not worked)
        kept = [
            symptom
            for symptom in symptoms
            if symptom.rule.kind in _PROVED_BY_A_REPLY
            or not (was_refused or never_could or _is_for_want_of_a_host(symptom))
        ]
        if len(kept) < len(symptoms) and (log := SANDBOX_LOG.get()) is not None:
            log.excused.update(tools - worked or tools or ["the server"])
        return kept


def _is_for_want_of_a_host(symptom: Symptom) -> bool:
    """Only the summary of a crash or an exception is in the server's words."""
    was_thrown = symptom.rule.is_exception or symptom.rule.cost is Cost.RESTART
    return was_thrown and tells_of_no_connection(symptom.summary)
