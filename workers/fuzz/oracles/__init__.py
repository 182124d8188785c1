"""Oracles read a transcript and name what is wrong in it. A new one is a file, listed here."""

from collections.abc import Callable, Iterable

from workers.fuzz.oracles import (
    cross_talk,
    envelope,
    exceptions,
    injection,
    leak,
    results,
    schemas,
    survival,
)
from workers.fuzz.oracles.symptom import Contracts, Symptom
from workers.fuzz.transcript import Transcript

__all__ = ["Contracts", "Symptom", "judge"]

_ORACLES: tuple[Callable[[Transcript, Contracts], Iterable[Symptom]], ...] = (
    exceptions.unhandled,
    injection.evaluated,
    schemas.broken_output,
    schemas.accepted_invalid,
    envelope.stray_output,
    envelope.bad_replies,
    envelope.forbidden_success,
    results.malformed,
    cross_talk.swapped,
    leak.growth,
)


def judge(transcript: Transcript, contracts: Contracts) -> list[Symptom]:
    """Each symptom once. What a server says as it crashes or hangs is part of that one symptom."""
    if outage := survival.outage(transcript):
        return [outage]
    found: dict[tuple[str, str], Symptom] = {}
    for oracle in _ORACLES:
        for symptom in oracle(transcript, contracts):
            found.setdefault((symptom.rule, symptom.signature), symptom)
    return list(found.values())
