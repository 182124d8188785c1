"""Replies that hold another call's marker in place of their own."""

from collections.abc import Iterator

from workers.fuzz.execute.transcript import Transcript
from workers.fuzz.oracles.rule import Rule
from workers.fuzz.oracles.symptom import Contracts, Symptom
from workers.fuzz.oracles.wording import show
from workers.fuzz.spec.sections import RESPONSES

CROSS_TALK = Rule(
    name="cross-talk",
    severity="high",
    title="gave one caller another's result",
    section=RESPONSES,
    advice="Keep a call's state in the call. Request ids are unique only within one client.",
    shared_from=2,
    security_severity=7.5,
    names_probed_tool=True,
    traceable=False,
)


def swapped(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    """A reply with both markers proves nothing: the tool may list what it has been given."""
    marked = [exchange for exchange in transcript.exchanges if exchange.marker]
    for exchange in marked:
        if not exchange.succeeded or exchange.marker in (said := repr(exchange.result).lower()):
            continue
        if other := next((other for other in marked if other.marker in said), None):
            summary = f"The call marked {exchange.marker} got the result of the call marked {other.marker}"
            yield Symptom(CROSS_TALK, "swapped", summary, show(exchange.reply))
            return
