"""What an oracle is given, and what it gives."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import msgspec

from farm.client import Tool
from farm.jsontext import Json
from farm.meaning.purposes import evaluates_input
from farm.meaning.replies import ErrorText
from farm.redaction import Redactor
from farm.schema import Schema, SchemaError
from workers.fuzz.execute.transcript import Exchange
from workers.fuzz.oracles.rule import Rule

UNVALIDATED = "unvalidated"
"""The cause of all that comes of not checking arguments against their schemas."""
NO_REPLY = "The server ended the exchange without a reply"


class SourceLine(msgspec.Struct, frozen=True):
    file: str
    line: int


@dataclass(frozen=True, slots=True)
class Symptom:
    rule: Rule
    signature: str
    """The same for every input that meets one fault, and free of line numbers. If the server gives no clue
    it is empty, and the fault is known by what triggers it."""
    summary: str
    detail: str = ""
    """May hold secrets until the worker has redacted it."""
    server_wide: bool = False
    """It surely comes from code that all tools share."""
    stalls_all: bool = False
    """Of a hang: other requests got no reply either."""
    unproven: bool = False
    """Of a crash: we saw only a connection closed without a reply, as some frameworks do for an exception."""
    evidence: str = ""
    """Of an injection: the text in the reply that showed it."""
    from_validator: bool = False
    """Of an exception: it is a validator's complaint, sent as the server's own failure."""
    systemic: bool = False
    """In any number of tools, it has one cause."""
    in_sdk: bool = False
    """Its stack holds none of the server's own code."""
    location: SourceLine | None = None
    side_effects: tuple[str, ...] = ()
    """The families of exception that the same fault throws for other input."""
    outside: "Symptom | None" = None
    """What the same case shows without an agent, if this one comes from an agent."""
    inside_only: bool = False
    may_need_state: bool | None = None
    """Where it differs from its rule in that. With True, only a new server shows whether it is a fault at all."""

    @property
    def costly(self) -> bool:
        """Meeting it again would cost a restart or a timeout."""
        return self.rule.costly

    @property
    def needs_a_new_server(self) -> bool:
        return self.rule.may_need_state if self.may_need_state is None else self.may_need_state

    def is_like(self, other: "Symptom") -> bool:
        return (self.rule, self.signature) == (other.rule, other.signature)


class Contract:
    """What a tool promises. A schema that is broken promises nothing."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool

    @cached_property
    def evaluates_input(self) -> bool:
        return evaluates_input(self.tool)

    @cached_property
    def input(self) -> Schema | None:
        return _usable(self.tool.input_schema)

    @cached_property
    def output(self) -> Schema | None:
        return _usable(self.tool.output_schema)


class Contracts:
    def __init__(self, tools: Iterable[Tool], error_text: ErrorText | None = None) -> None:
        self._error_text = error_text or ErrorText()
        self.secrets: dict[str, Redactor] = {}
        """The launched server's own, each with its other spellings."""
        self.reads_requests = False
        self.by_name = {tool.name: Contract(tool) for tool in tools}
        self.tested: set[str] = set()
        """The kinds of promise that a case has been able to put to the test."""

    def is_error_in_text(self, exchange: Exchange) -> bool:
        """For a reply that succeeded."""
        if exchange.is_error_in_text is None:
            params, text = exchange.params, exchange.text
            structured = exchange.result.get("structuredContent")
            name, arguments = str(params.get("name")), params.get("arguments")
            exchange.is_error_in_text = (
                self._error_text.in_text(text, structured, name, arguments) is not None
            )
        return exchange.is_error_in_text

    def served(self, exchange: Exchange) -> bool:
        """It succeeded, and not with an error in words."""
        return exchange.succeeded and not self.is_error_in_text(exchange)

    def of(self, exchange: Exchange) -> Contract | None:
        name = exchange.params.get("name")
        return self.by_name.get(name) if exchange.method == "tools/call" and isinstance(name, str) else None


def _usable(raw: Json) -> Schema | None:
    with contextlib.suppress(SchemaError):
        return Schema(raw) if isinstance(raw, dict) else None
    return None
