"""Replies that hold another call's marker in place of their own."""

from collections.abc import Iterator

from workers.fuzz.oracles.envelope import show
from workers.fuzz.oracles.symptom import Contracts, Symptom
from workers.fuzz.transcript import Transcript


def swapped(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    """A reply with both markers proves nothing: the tool may list what it has been given."""
    marked = [exchange for exchange in transcript.exchanges if exchange.marker]
    for exchange in marked:
        if not exchange.succeeded or exchange.marker in (said := repr(exchange.result).lower()):
            continue
        if other := next((other for other in marked if other.marker in said), None):
            summary = f"The call marked {exchange.marker} got the result of the call marked {other.marker}"
            yield Symptom("cross-talk", "swapped", summary, show(exchange.reply))
            return
