"""Oracles read a transcript and name what is wrong in it. A new one is a file with its rules, listed here."""

from types import MappingProxyType

from workers.fuzz.execute.transcript import Transcript
from workers.fuzz.oracles import (
    access,
    contrasts,
    cross_talk,
    definitions,
    envelope,
    exceptions,
    injection,
    leak,
    notices,
    refusals,
    results,
    schemas,
    state,
    survival,
)
from workers.fuzz.oracles.raised import sharpened
from workers.fuzz.oracles.rule import SEVERITIES, Cost, Guidance, Rule, SeenOnce, Severity
from workers.fuzz.oracles.sinks import with_sinks
from workers.fuzz.oracles.symptom import Contracts, Symptom

__all__ = [
    "RULES",
    "SEVERITIES",
    "Contracts",
    "Cost",
    "Guidance",
    "Rule",
    "SeenOnce",
    "Severity",
    "Symptom",
    "judge",
]

_ORACLES = (
    survival.ORACLE,
    exceptions.ORACLE,
    injection.ORACLE,
    contrasts.ORACLE,
    schemas.ORACLE,
    envelope.ORACLE,
    refusals.ORACLE,
    results.ORACLE,
    notices.ORACLE,
    cross_talk.ORACLE,
    leak.ORACLE,
    state.ORACLE,
    access.ORACLE,
    definitions.ORACLE,
)

RULES = MappingProxyType({rule.name: rule for oracle in _ORACLES for rule in oracle.rules})


def judge(transcript: Transcript, contracts: Contracts) -> tuple[list[Symptom], list[str]]:
    """Each symptom once, and what went wrong in any check of ours, which must not cost the run its report.

    What a server says as it crashes or hangs is part of that one symptom.
    """
    found, errors = _from_outside(transcript, contracts)
    if transcript.inside:
        found = with_sinks(sharpened(found, transcript, contracts), transcript, contracts)
    return found, errors


def _from_outside(transcript: Transcript, contracts: Contracts) -> tuple[list[Symptom], list[str]]:
    found: list[Symptom] = []
    errors = []
    has_roles = any(exchange.step.role for exchange in transcript.exchanges)
    for oracle in _ORACLES:
        for check in oracle.checks if has_roles or not oracle.reads_roles else ():
            try:
                symptoms = list(check(transcript, contracts))
            except Exception as error:
                errors.append(f"our check {check.__name__} raised {type(error).__name__}, which is our fault")
                continue
            for symptom in symptoms:
                if symptom.costly:
                    return [symptom], errors
                if not any(map(symptom.is_like, found)):
                    found.append(symptom)
    return found, errors
