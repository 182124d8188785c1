"""The error replies whose words do not tell a bug from a refusal. An agent in the server can."""

from dataclasses import dataclass, field
from typing import TypeAlias

from farm.meaning import refusals
from workers.fuzz.cases.steps import Case
from workers.fuzz.execute.transcript import Exchange
from workers.fuzz.oracles.exceptions import INTERNAL_ERROR, is_a_validators_refusal
from workers.fuzz.oracles.symptom import Symptom
from workers.fuzz.oracles.wording import gist, headline

ErrorKey: TypeAlias = tuple[str, str]

_MOST_KEPT = 12
_WORDS_COMPARED = 12
_OPENING = 300
_LONGEST_CALL_BYTES = 16_384


@dataclass(slots=True)
class ErrorReplies:
    """Of one subject: the first case to get each. However its cases are split into batches, they add up alike."""

    cases: dict[ErrorKey, Case] = field(default_factory=dict)

    def note(self, case: Case, refused: Exchange, symptoms: tuple[Symptom, ...]) -> None:
        if len(self.cases) < _MOST_KEPT and case.varies_arguments and _is_in_doubt(refused, symptoms):
            self.cases.setdefault(key_of(case, refused), case)

    def add(self, later: "ErrorReplies") -> None:
        for key, case in later.cases.items():
            if len(self.cases) < _MOST_KEPT:
                self.cases.setdefault(key, case)


def key_of(case: Case, refused: Exchange) -> ErrorKey:
    """Where the words give no reason, only the kind of input tells two errors apart."""
    text = refused.text
    is_masked = refusals.says_nothing(text) or refusals.gives_no_reason(text)
    return gist(headline(text[:2000]), _WORDS_COMPARED, case.arguments), case.category * is_masked


def is_a_guess(symptom: Symptom) -> bool:
    """An exception in a subject's own code, known only by the reply's words."""
    is_settled = symptom.location or symptom.in_sdk or symptom.server_wide or symptom.from_validator
    return symptom.rule == INTERNAL_ERROR and not is_settled


def _is_in_doubt(refused: Exchange, symptoms: tuple[Symptom, ...]) -> bool:
    if not refused.reply or refused.blocked or refused.met_a_made_up_reply:
        return False
    if len(refused.body) > _LONGEST_CALL_BYTES or any(symptom.costly for symptom in symptoms):
        return False
    if thrown := [symptom for symptom in symptoms if symptom.rule == INTERNAL_ERROR]:
        return any(map(is_a_guess, thrown))
    return not (is_a_validators_refusal(refused) or refusals.is_about_the_input(refused.text[:_OPENING]))
