"""What ordinary calls show: a failure passed off as a result, a value that never works, a traceback, a flood."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from farm.meaning import clues, refusals
from farm.meaning.contents import tells_of_no_connection
from farm.meaning.promises import passes_judgment, refuses_the_value, wanted_type
from farm.meaning.purposes import is_statement
from farm.meaning.replies import ErrorText
from farm.meaning.runtimes import family_of
from farm.meaning.trouble import tells_of_trouble
from farm.meaning.words import words
from farm.protocol.messages import as_list, as_object
from workers.fuzz.cases.parts import SCRIPTS, Part, Promise
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.oracles.definitions import BAD_SCHEMA
from workers.fuzz.oracles.promises import contract_rule, proof
from workers.fuzz.oracles.symptom import Contract, Contracts, Symptom
from workers.fuzz.oracles.traces import logged_trace
from workers.fuzz.oracles.wording import headline, reason_in, show, strings_in, without_echoes
from workers.fuzz.spec.sections import TOOL_ERRORS

DEAD_OPTION = contract_rule(
    name="dead-option",
    title="failed every call with one advertised value, and none with another",
    advice="Make the value work, or take it out of the schema where it cannot.",
)
ERROR_AS_SUCCESS = contract_rule(
    name="error-as-success",
    severity="low",
    title="reported a failure without isError",
    section=TOOL_ERRORS,
    advice="Set isError, or raise the exception. Otherwise clients, models and dashboards count a success.",
    shared_from=1,
)
LOGGED_EXCEPTION = contract_rule(
    name="logged-exception",
    severity="low",
    title="logged a traceback while it answered an ordinary call well",
    section=TOOL_ERRORS,
    advice="Mend what throws, or handle it without a traceback, so that real failures stand out in the log.",
    may_need_state=True,
    needs_the_tool=False,
)
LARGE_REPLY = contract_rule(
    name="large-reply",
    kind="client",
    title="answered an ordinary call with more than a client takes",
    advice="Give a page or a summary by default. Claude Code refuses a reply of over 25,000 tokens.",
    may_need_state=True,
)

_LARGEST_REPLY_CHARACTERS = 100_000  # 25,000 tokens, at a generous four characters each.
_MAY_FAIL = (Part.ORDINARY, Part.OF_NOTHING, Part.WITH_OPTION, Part.AFTER_DELETION, Part.BEFORE_IT_EXISTS)
_OPENING = 300


def logged_exceptions(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    for call in filter(contracts.served, transcript.in_role(Part.ORDINARY)):
        trace = logged_trace(call.logged) if call.logged and not call.is_simulated else None
        if trace and not (transcript.blocked_before and tells_of_no_connection(trace.headline)):
            symptom = trace.symptom(LOGGED_EXCEPTION, "It logged ")
            yield replace(symptom, detail=f"{trace.excerpt}\n{proof([call])}", server_wide=False)


def large_replies(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    for call in filter(contracts.served, transcript.in_role(Part.ORDINARY)):
        # A store may still hold the long texts of an earlier run.
        is_ours = SCRIPTS in call.words or call.is_simulated
        if (size := len(call.words)) > _LARGEST_REPLY_CHARACTERS and not is_ours:
            summary = f"The reply has {size:,} characters, which is over 25,000 tokens"
            yield Symptom(LARGE_REPLY, "text", summary, proof([call]))


def errors_as_successes(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    """That nothing was found is an answer. It takes words of failure."""
    for call in transcript.exchanges:
        contract = contracts.of(call)
        if call.step.role not in _MAY_FAIL or not (contract and call.succeeded) or contracts.served(call):
            continue
        name, said = contract.tool.name, without_echoes(call.words[:_OPENING], call.arguments)
        is_plain = ErrorText().in_text(call.text, call.result.get("structuredContent"), name, call.arguments)
        # A batch may tell of each item's failure, and what a program prints is its result.
        is_a_batch = any(isinstance(each, list) for each in call.arguments.values())
        runs_code = contract.evaluates_input and not any(map(is_statement, strings_in(call.arguments)))
        if is_plain and tells_of_trouble(said) and not (passes_judgment(name) or is_a_batch or runs_code):
            summary = f"{name} fails with no isError: {headline(call.words)}"
            yield Symptom(ERROR_AS_SUCCESS, "no isError", summary, proof([call]), server_wide=True)


def dead_options(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    tries, controls = transcript.in_role(Part.WITH_OPTION), transcript.in_role(Part.WITHOUT_OPTION)
    if not tries or not (contract := contracts.of(tries[0])) or transcript.is_simulated:
        return
    contracts.tested.add(Promise.OPTIONS)
    if not (controls and contracts.served(controls[0])) or any(map(contracts.served, tries)):
        return
    if not any(each.blocked for each in tries) and not _is_explained(tries, contract):
        name = tries[0].step.argument
        value = f"{name}={show(tries[0].arguments[name])}"
        summary = f"Every call with {value} fails: {headline(tries[0].words)}"
        yield Symptom(DEAD_OPTION, value, summary, proof([*tries[:2], controls[0]]))


def _is_explained(tries: Sequence[Exchange], contract: Contract) -> bool:
    """The refusal is of something else that we sent or left out, or of the state that the server is in."""
    first, name = tries[0], tries[0].step.argument
    said, value = first.words[:1000].replace(contract.tool.name, ""), first.arguments[name]
    schema = as_object(contract.tool.input_schema)
    others = as_object(schema.get("properties")).keys() - {name}
    # It may go only with an optional argument, or only without.
    optional = [each for each in others if each not in as_list(schema.get("required"))]
    left_out, given = others - first.arguments.keys(), []
    for text in (each for key in others for each in strings_in(first.arguments.get(key)) if len(each) > 2):
        if is_statement(text):  # It is quoted whatever is wrong.
            said = said.replace(text, "")
        else:
            given.append(text)
    # With company it got further, unless that company is refused for going with it.
    alone = [each for each in tries if not (_names(each.words, [name]) and _names(each.words, left_out))]
    if _names(said, [*left_out, *optional]) or len({reason_in(each.words, None) for each in alone}) > 1:
        return True
    quotes_another = any(each in said for each in given)
    if isinstance(value, str) and refuses_the_value(said, value):
        return quotes_another and not refusals.is_a_validators(said)
    is_about_others = refusals.is_about_the_input(said) or family_of(said) in ("parse", "regex", "encoding")
    is_about_state = refusals.has_too_much_or_nothing(said) or tells_of_no_connection(said)
    return quotes_another or is_about_others or is_about_state


def _names(refusal: str, arguments: Iterable[str]) -> bool:
    return any(
        re.search(r"\b" + "[ _-]?".join(words(each)) + r"s?\b", refusal[:1000], re.I) for each in arguments
    )


def unsatisfiable(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    """The tool holds its arguments to another schema than the one that it published."""
    for call in transcript.in_role(Part.ORDINARY):
        if not ((contract := contracts.of(call)) and contract.input and call.reply) or call.blocked:
            continue
        declared = as_object(as_object(contract.tool.input_schema).get("properties"))
        for plain in transcript.in_role(Part.AS_DECLARED):
            added = call.arguments.keys() - declared.keys()
            asked = [name for name in clues.missing_names(plain.words) if name in added]
            if asked and not contracts.served(plain) and asked[0] not in clues.missing_names(call.words):
                summary = f"No call that follows the schema works: it needs {asked[0]}, which is not declared"
                yield Symptom(BAD_SCHEMA, "undeclared", summary, proof([plain, call]))
        if not contracts.served(call) and contract.input.is_valid(call.arguments):
            for name, wanted in wanted_type(call.words, call.arguments):
                kind = as_object(declared.get(name)).get("type")
                if isinstance(kind, str) and kind.replace("integer", "number") != wanted:
                    summary = f"No call that follows the schema works: {name} is declared {kind}, and must be {wanted}"
                    yield Symptom(BAD_SCHEMA, "other type", summary, proof([call]))


CHECKS = (logged_exceptions, large_replies, errors_as_successes, dead_options, unsatisfiable)
