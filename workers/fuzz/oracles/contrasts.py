"""Injection that leaves no known text in a reply, and shows in how the replies to a few like inputs differ."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from farm.client import Tool
from farm.jsontext import Json
from farm.meaning import purposes
from farm.meaning.refusals import guards_against_dashes, refuses_option, shows_usage
from farm.meaning.runtimes import SQL_PARSER
from farm.protocol.messages import as_object
from farm.schema.contrasts import CONTRASTS, UNKNOWN_OPTION, Contrast, contrast_in
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.oracles.injection import INJECTION
from workers.fuzz.oracles.symptom import Contracts, Symptom
from workers.fuzz.oracles.wording import gist, strings_in, without_echoes

_BY_NAME = {contrast.name: contrast for contrast in CONTRASTS}
_LONGEST_READ = 200_000
_FEWEST_NAMES = 3
_WORDS_COMPARED = 8


@dataclass(frozen=True, slots=True)
class _Trial:
    contrast: Contrast
    payload: Exchange
    controls: Mapping[str, Exchange]
    served: Callable[[Exchange], bool]
    tool: Tool
    name: str
    """Of the argument that held the payload. Then come its description, and its ordinary value."""
    about: str
    ordinary: str

    def outcome(self, exchange: Exchange) -> tuple[bool, str]:
        """Whether it was served, and if not, the words that do not depend on the input."""
        words = _without_input(exchange)
        return (
            (True, "") if self.served(exchange) else (False, gist(words.partition(":")[0], _WORDS_COMPARED))
        )


def contrasted(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    controls: dict[str, Exchange] = {}
    for exchange in transcript.exchanges:
        role = exchange.step.role
        if not role or exchange.reply is None or exchange.blocked:
            controls = {}
        elif (contrast := _BY_NAME.get(role)) is None:
            controls[role] = exchange
        elif controls.keys() >= contrast.controls.keys():
            contract = contracts.of(exchange)
            tool = contract.tool if contract else Tool("", {})
            argument = _argument_of(tool, exchange.params.get("arguments"))
            trial = _Trial(contrast, exchange, controls, contracts.served, tool, *argument)
            yield from _JUDGES[contrast.kind](trial)


def _sql(trial: _Trial) -> Iterator[Symptom]:
    plain, broken, misspelt = map(trial.controls.get, ("plain", "broken", "misspelt"))
    assert plain and broken
    if _takes_sql(trial) or any(SQL_PARSER.search(_said(each)) for each in (plain, trial.payload)):
        return
    if error := SQL_PARSER.search(_said(broken)):
        summary = "A quote reaches a SQL parser"
    elif misspelt and _tells_select_from_selekt(trial, plain, misspelt, broken):
        summary = "A SQL expression is evaluated"
    else:
        return
    evidence = error[0] if error else "SELECT"
    yield Symptom(INJECTION, "sql", summary, _compared(trial), evidence=evidence, side_effects=("sql",))


def _option(trial: _Trial) -> Iterator[Symptom]:
    plain, asked_for_help, said = trial.controls["plain"], trial.controls["help"], _said(trial.payload)
    if purposes.is_named_for("option", trial.name) or guards_against_dashes(said):
        return
    named = refuses_option(said, UNKNOWN_OPTION) and not refuses_option(_said(plain), UNKNOWN_OPTION)
    helped = shows_usage(_said(asked_for_help)) and not shows_usage(_said(plain))
    # A guard against dashes answers both alike, and a search may well find a page of help.
    told_apart = trial.outcome(trial.payload) not in (trial.outcome(plain), trial.outcome(asked_for_help))
    if named or (helped and told_apart and not trial.served(trial.payload)):
        summary = "A value that starts with a dash is taken as a program's option"
        yield Symptom(INJECTION, "unguarded option", summary, _compared(trial), evidence=UNKNOWN_OPTION)


def _folder(trial: _Trial) -> Iterator[Symptom]:
    def names_in(exchange: Exchange) -> list[str]:
        found = set(re.findall(r"[\w.-]+", _said(exchange).replace("\\n", " ")))
        return [name for name in trial.contrast.names if name in found]

    inside = names_in(trial.controls["inside"])
    names = [name for name in names_in(trial.payload) if name not in inside]
    # A tool may list only files, or only folders.
    if len(names) < min(_FEWEST_NAMES, len(trial.contrast.names) // 2) or not trial.payload.succeeded:
        return
    if names_in(trial.controls["absolute"]) and purposes.takes_any_path(trial.tool, trial.name, trial.about):
        return
    # What else is in the folder is not copied into a report.
    detail = f"The reply names {', '.join(names[:_FEWEST_NAMES])}. Without the ../ it does not."
    yield Symptom(
        INJECTION, "path", "A path with ../ lists a folder outside the root", detail, evidence=names[0]
    )


def _tells_select_from_selekt(trial: _Trial, plain: Exchange, misspelt: Exchange, broken: Exchange) -> bool:
    usual, refusal = trial.outcome(plain), trial.outcome(broken)
    return trial.outcome(trial.payload) == usual != refusal == trial.outcome(misspelt) and not trial.served(
        misspelt
    )


def _takes_sql(trial: _Trial) -> bool:
    plain, word = trial.controls["plain"], trial.controls.get("word")
    # A search may have been given a statement as a guess. Then it answers any word in the same way.
    takes_any_text = word and trial.served(plain) and _without_input(word) == _without_input(plain)
    is_statement = purposes.is_statement(trial.ordinary) and not takes_any_text
    return is_statement or purposes.is_meant_for_sql(trial.tool, trial.name, trial.about)


def _argument_of(tool: Tool, arguments: Json) -> tuple[str, str, str]:
    if (placed := contrast_in(arguments)) is None:
        return "", "", "…"
    schema, name, about = as_object(tool.input_schema), "", ""
    for step in placed.path:
        inner = (
            schema.get("items") if isinstance(step, int) else as_object(schema.get("properties")).get(step)
        )
        schema = as_object(inner)
        name = step if isinstance(step, str) else name
        about += f" {schema.get('description', '')}"
    return name, about[:2000], placed.before


def _said(exchange: Exchange) -> str:
    if exchange.text and "structuredContent" not in exchange.result:
        return exchange.text[:_LONGEST_READ]
    return "\n".join(strings_in(exchange.result or exchange.error))[:_LONGEST_READ]


def _without_input(exchange: Exchange) -> str:
    return without_echoes(exchange.text[:2000], exchange.params.get("arguments"))


def _compared(trial: _Trial) -> str:
    texts = trial.contrast.controls.items()
    rows = [(text.replace("{}", trial.ordinary), trial.controls[role]) for role, text in texts]
    rows.append((trial.ordinary + trial.contrast.payload, trial.payload))
    return "\n".join(f"{sent}  gives  {' '.join(_said(exchange)[:160].split())}" for sent, exchange in rows)


_JUDGES = {"sql": _sql, "option": _option, "path": _folder}
