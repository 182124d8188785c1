"""Canaries that were evaluated."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from farm.client import Tool
from farm.jsontext import Json
from farm.meaning.purposes import does_sums
from farm.schema import Canary, canaries_in
from farm.schema.canaries import CANARIES
from workers.fuzz.execute.transcript import Transcript
from workers.fuzz.oracles.rule import Rule
from workers.fuzz.oracles.symptom import Contracts, Symptom
from workers.fuzz.oracles.wording import strings_in
from workers.fuzz.spec.sections import TOOL_SECURITY

INJECTION = Rule(
    name="injection",
    severity="high",
    title="took its input for code, a path or an option",
    section=TOOL_SECURITY,
    advice="Bind SQL parameters, avoid shells and eval, confine resolved paths, and put -- before a program's input.",
    security_severity=8.8,
    needs_the_tool=True,
    may_need_state=True,
)

# The first word of each, which no encoder escapes, spares most replies a closer look.
_EVIDENCE = sorted(
    {re.findall(r"\w+", canary.evidence)[0].encode() for canary in CANARIES if canary.evidence}
)
_FILES_OUTSIDE = list(dict.fromkeys(canary.evidence for canary in CANARIES if canary.kind == "path"))
# One call of `eval` runs several kinds of payload.
_SINKS = {"template": "expression", "format": "expression", "code": "expression"}
# The errors that the same open door gives for input that is not well formed.
SIDE_EFFECTS = {"sql": ("sql",), "expression": ("template", "format"), "command": ("template",)}
_CONTEXT = 150
_LONG_REPLY_BYTES = 16_384  # Then it is quicker to look for a canary in the request.
_LONGEST_CASE_BYTES = 90_000  # Beside our longest string, a canary only repeats a shorter case.


def evaluated(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    for exchange in transcript.exchanges:
        may_show = len(exchange.heard) > _LONG_REPLY_BYTES or any(map(exchange.heard.__contains__, _EVIDENCE))
        if len(exchange.body) > _LONGEST_CASE_BYTES or not may_show:
            continue
        uri = exchange.params.get("uri")
        sent = unquote(uri) if isinstance(uri, str) else exchange.params.get("arguments")
        contract = contracts.of(exchange)
        canaries = canaries_in(sent)
        for canary in canaries if len(canaries) == 1 else ():  # Of several, any might have left it.
            said = repr(exchange.reply)
            # A path that climbs out may end at another of the system's files than the one that it names.
            signs = _FILES_OUTSIDE if canary.kind == "path" else [canary.evidence]
            evidence = next((sign for sign in signs if sign and sign in said), None)
            if evidence is None:
                continue
            echoed = any(evidence in text for text in strings_in(sent))
            if not echoed and not (contract and _is_its_job(contract.tool, canary)):
                # A file that was read is not copied into a report.
                near = "" if canary.kind == "path" else _around(evidence, exchange.reply)
                yield Symptom(
                    INJECTION,
                    sink := _SINKS.get(canary.kind, canary.kind),
                    f"A {canary.kind} canary was evaluated",
                    f"The reply holds {evidence!r}, which only evaluating the input gives.{near}",
                    evidence=evidence,
                    side_effects=SIDE_EFFECTS.get(sink, ()),
                )


def _around(evidence: str, reply: Json) -> str:
    """A line with the words beside it in the reply, if there are any."""
    text = next((text for text in strings_in(reply) if evidence in text), evidence)
    at = text.find(evidence)
    return "" if text == evidence else f"\n{text[max(0, at - _CONTEXT) : at + _CONTEXT]}"


def _is_its_job(tool: Tool, canary: Canary) -> bool:
    """A calculator is meant to multiply, and may well ignore the signs around a product."""
    return "1337*7331" in canary.payload and canary.kind not in ("sql", "command") and does_sums(tool)
