"""Canaries that the agent saw arrive, unquoted, in SQL, a shell or `eval`, or in a path outside the server's root."""

import re
from collections.abc import Iterator, Sequence

from farm.client import Tool
from farm.jsontext import Json, walk
from farm.meaning.purposes import Language, does_sums, is_meant_for_sql, is_named_for, says_it_runs
from farm.meaning.roles import takes_sql
from workers.fuzz.execute.transcript import Transcript
from workers.fuzz.instrument.messages import SinkCall
from workers.fuzz.instrument.roots import climbs_out
from workers.fuzz.oracles.injection import INJECTION, SIDE_EFFECTS
from workers.fuzz.oracles.symptom import Contracts, SourceLine, Symptom

_PRODUCT = "1337*7331"
# What each language does not run. A shell still expands what is in double quotes.
_INERT = {
    "sql": re.compile(r"""'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]|--.*|/\*(?s:.*?)\*/"""),
    "code": re.compile(r"""'(?:\\.|[^'\\])*'?|"(?:\\.|[^"\\])*"?""", re.S),
    "command": re.compile(r"""\\.|'[^']*'?|("(?:\\.|[^"\\])*")""", re.S),
}
_LIVE = {
    "sql": re.compile(re.escape(_PRODUCT)),
    "code": re.compile(r"1337\D{1,12}7331"),
    "command": re.compile(re.escape(f"$(({_PRODUCT}))")),
}
_ONLY_SUMS = re.compile(r"(?!.*(?:__import__|=>))", re.S)
_WHERE = {"sql": "the text of a SQL statement", "command": "a shell command", "code": "eval"}


def with_sinks(symptoms: Sequence[Symptom], transcript: Transcript, contracts: Contracts) -> list[Symptom]:
    """An injection that the reply shows too is the same one, and gains its place in the code."""
    calls = transcript.inside.sinks if transcript.inside else ()
    call = next((each for each in calls if _is_injected(each, transcript, contracts)), None)
    if call is None or any(symptom.costly for symptom in symptoms):
        return list(symptoms)
    where = _WHERE.get(call.kind) or f"a path outside {call.root}"
    outside = next((each for each in symptoms if each.rule == INJECTION), None)
    symptom = Symptom(
        INJECTION,
        sink := "expression" if call.kind == "code" else call.kind,
        f"A canary arrived in {where}",
        f"The server {'opened' if call.kind == 'path' else 'ran'}: {call.text}",
        evidence=_PRODUCT,
        side_effects=SIDE_EFFECTS.get(sink, ()),
        location=SourceLine(call.at.path, call.at.line) if call.at else None,
        outside=outside,
        inside_only=outside is None,
    )
    return [symptom, *(each for each in symptoms if each.rule != INJECTION)]


def _is_injected(call: SinkCall, transcript: Transcript, contracts: Contracts) -> bool:
    if call.kind == "path":
        return call.root is not None and climbs_out(call)
    live = _INERT[call.kind].sub(_expanded, call.text)
    if not _LIVE[call.kind].search(live):
        return False
    for exchange in transcript.exchanges:
        contract = contracts.of(exchange)
        for name, value in _carriers(exchange.params.get("arguments", exchange.params)):
            if not _is_its_job(contract.tool if contract else Tool("", {}), name, value, call):
                return True
    return False


def _expanded(inert: re.Match[str]) -> str:
    return re.sub(r"\\.", " ", inert[1]) if inert.lastindex else " "


def _carriers(value: Json) -> Iterator[tuple[str, str]]:
    """The strings that hold a canary, each with its argument's name."""
    for path, member in walk(value):
        names = ["", *(step for step in path if isinstance(step, str))]
        if path and isinstance(key := path[-1], str) and "1337" in key:
            yield names[-2], key
        if isinstance(member, str) and "1337" in member:
            yield names[-1], member


def _is_its_job(tool: Tool, name: str, value: str, call: SinkCall) -> bool:
    is_all_of_it = call.text.strip().startswith(value.strip().rstrip(";"))
    if call.kind == "sql":
        return is_all_of_it or is_meant_for_sql(tool, name) or takes_sql(name, "", tool)
    language: Language = "code" if call.kind == "code" else "command"
    # A calculator is meant to multiply, and not to import.
    if language == "code" and does_sums(tool) and _ONLY_SUMS.match(value):
        return True
    return sum((is_all_of_it, is_named_for(language, name), says_it_runs(language, tool))) > 1
