"""Results and errors, against the schema of the revision in use."""

from collections.abc import Iterator, Sequence

from farm.jsontext import Json
from farm.protocol.messages import as_object
from farm.protocol.revisions import MODERN
from farm.schema.values import at
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.oracles.rule import Rule, protocol_rule
from workers.fuzz.oracles.symptom import Contracts, Symptom
from workers.fuzz.oracles.wording import show
from workers.fuzz.spec.forms import Flaw, Form
from workers.fuzz.spec.messages import forms_of
from workers.fuzz.spec.sections import SCHEMA

MALFORMED_RESULT = protocol_rule(
    name="malformed-result",
    title="sent a result that breaks the revision's schema",
    section=SCHEMA,
    advice="Send each member that the schema requires, with its type. Leave an optional one out, never null.",
    shared_from=2,
    needs_the_tool=True,
)

# The code that writes all of a server's results adds these, or fails to.
_OF_EVERY_RESULT = {"resultType": "resultType", "ttlMs": "caching hints", "cacheScope": "caching hints"}
_NULL = "null for an optional member"


def malformed(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    revision = transcript.revision
    for exchange in transcript.exchanges:
        # A server of both eras may take a damaged request for one of the older.
        if exchange.reply is None or exchange.step.expect != "reply":
            continue
        if "error" in exchange.reply:
            code = exchange.error.get("code")
            if type(code) is int and (form := forms_of(revision).errors.get(code)):
                yield from symptoms_of(
                    MALFORMED_RESULT, form.flaws(exchange.error), f"error {code}", exchange.reply
                )
        elif isinstance(exchange.reply.get("result"), dict) and (
            flaws := _flaws_in_result(exchange, revision, contracts)
        ):
            yield from symptoms_of(
                MALFORMED_RESULT, flaws, f"the result of {exchange.method}", exchange.reply
            )


def symptoms_of(rule: Rule, flaws: Sequence[Flaw], where: str, message: Json) -> Iterator[Symptom]:
    """One for each structure that is wrong, since one piece of code builds it."""
    causes: dict[str, list[Flaw]] = {}
    for flaw in flaws:
        causes.setdefault(_shared_cause(flaw) or flaw.owner, []).append(flaw)
    for alike in causes.values():
        first, shared = alike[0], _shared_cause(alike[0])
        signature = shared or f"{first.owner}.{first.member}"
        detail = "\n".join([*map(str, alike[:10]), show(message)])
        yield Symptom(rule, signature, f"In {where}, {first}", detail, server_wide=bool(shared))


def _shared_cause(flaw: Flaw) -> str | None:
    return _NULL if flaw.is_null else _OF_EVERY_RESULT.get(flaw.member)


def _flaws_in_result(exchange: Exchange, revision: str, contracts: Contracts) -> Sequence[Flaw]:
    forms, result = forms_of(revision), exchange.result
    kind = "task" if "task" in exchange.params and "task" in result else result.get("resultType", "complete")
    form: Form | None = forms.results.get(str(exchange.method))
    if isinstance(kind, str) and kind != "complete":
        form = forms.other_results.get(kind)
        if form is None and revision == MODERN and kind != "task":  # Tasks are an extension there.
            return [Flaw('is not "complete" or "input_required"', ("resultType",), "Result", "resultType")]
    flaws = form.flaws(result) if form else ()
    # The schemas of the tools that are fuzzed are judged with their definitions, and the others' are made alike.
    owners = (as_object(at(result, flaw.path[:2])).get("name") for flaw in flaws if _is_in_a_schema(flaw))
    if any(str(name) in contracts.by_name for name in owners):
        return [flaw for flaw in flaws if not _is_in_a_schema(flaw)]
    return flaws


def _is_in_a_schema(flaw: Flaw) -> bool:
    listed = flaw.path[:1] == ("tools",) and flaw.path[2:3] in (("inputSchema",), ("outputSchema",))
    return listed and not (flaw.is_null and flaw.member == "outputSchema")
