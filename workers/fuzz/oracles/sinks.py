"""Canaries that the agent saw arrive, unquoted, in SQL, a shell or `eval`, or in a path outside the server's root."""

import re
from collections.abc import Iterator, Sequence

from farm.client import Tool
from farm.jsontext import Json, walk
from farm.schema import hints
from workers.fuzz.execute.transcript import Transcript
from workers.fuzz.instrument.messages import SinkCall
from workers.fuzz.instrument.roots import climbs_out
from workers.fuzz.oracles.injection import INJECTION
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
_NAMES_OF_CODE = {
    "sql": {"sql", "statement", "statements", "where", "clause", "ddl"},
    "command": {"command", "commands", "cmd", "script", "code", "shell"},
    "code": {"code", "script", "snippet", "source", "program"},
}
_RUNS = r"\b(?:run|exec|execute|eval|evaluate)s?\b[^.]{0,40}\b"
_SAYS_IT_RUNS = {
    "command": re.compile(_RUNS + "(?:shell|bash|terminal|commands?)\\b", re.I),
    "code": re.compile(_RUNS + "(?:code|python|javascript|js|script)\\b", re.I),
}
_DOES_SUMS = re.compile(r"calc|\bmath|arithmetic|expression|formula|\bevaluat|\bcomput", re.I)
_ONLY_SUMS = re.compile(r"(?!.*(?:__import__|=>))", re.S)
_WHERE = {"sql": "the text of a SQL statement", "command": "a shell command", "code": "eval"}
_SIDE_EFFECTS = {"sql": ("sql",), "code": ("template", "format"), "command": ("template",), "path": ()}


def with_sinks(symptoms: Sequence[Symptom], transcript: Transcript, contracts: Contracts) -> list[Symptom]:
    """An injection that the reply shows too is the same one, and gains its place in the code."""
    calls = transcript.inside.sinks if transcript.inside else ()
    call = next((each for each in calls if _is_injected(each, transcript, contracts)), None)
    if call is None or any(symptom.costly for symptom in symptoms):
        return list(symptoms)
    where = _WHERE.get(call.kind) or f"a path outside {call.root}"
    outside = next((each for each in symptoms if each.rule is INJECTION), None)
    symptom = Symptom(
        INJECTION,
        "expression" if call.kind == "code" else call.kind,
        f"A canary arrived in {where}",
        f"The server {'opened' if call.kind == 'path' else 'ran'}: {call.text}",
        evidence=_PRODUCT,
        side_effects=_SIDE_EFFECTS[call.kind],
        location=SourceLine(call.at.path, call.at.line) if call.at else None,
        outside=outside,
        inside_only=outside is None,
    )
    return [symptom, *(each for each in symptoms if each.rule is not INJECTION)]


def _is_injected(call: SinkCall, transcript: Transcript, contracts: Contracts) -> bool:
    if call.kind == "path":
        return call.root is not None and climbs_out(call)
    live = _INERT[call.kind].sub(_expanded, call.text)
    if not _LIVE[call.kind].search(live):
        return False
    for exchange in transcript.exchanges:
        contract = contracts.of(exchange)
        for name, value in _carriers(exchange.params.get("arguments", exchange.params)):
            if not _is_its_job(contract.tool if contract else None, name, value, call):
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


def _is_its_job(tool: Tool | None, name: str, value: str, call: SinkCall) -> bool:
    about = f"{' '.join(hints.words(tool.name))}. {tool.description[:300]}" if tool else ""
    is_named_so = not _NAMES_OF_CODE[call.kind].isdisjoint(hints.words(name)[-1:])
    is_all_of_it = call.text.strip().startswith(value.strip().rstrip(";"))
    if call.kind == "sql":
        return is_all_of_it or is_named_so or (name == "query" and "sql" in about.lower())
    says_so = bool(_SAYS_IT_RUNS[call.kind].search(about))
    # A calculator is meant to multiply, and not to import.
    does_sums = call.kind == "code" and _DOES_SUMS.search(about) and _ONLY_SUMS.match(value)
    return bool(does_sums) or (is_named_so and (is_all_of_it or says_so)) or (says_so and is_all_of_it)
