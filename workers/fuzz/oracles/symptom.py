"""What an oracle is given, and what it gives."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from farm.client import Tool
from farm.jsontext import Json
from farm.schema import Schema, SchemaError
from workers.fuzz.transcript import Exchange

NO_REPLY = "The server ended the exchange without a reply"


@dataclass(frozen=True, slots=True)
class Symptom:
    rule: str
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

    @property
    def costly(self) -> bool:
        """Meeting it again would cost a restart or a timeout."""
        return self.rule in ("crash", "hang")

    @property
    def may_follow_the_reply(self) -> bool:
        return self.costly or self.rule in ("junk-output", "extra-reply")


class Contract:
    """What a tool promises. A schema that is broken promises nothing."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool

    @cached_property
    def input(self) -> Schema | None:
        return _usable(self.tool.input_schema)

    @cached_property
    def output(self) -> Schema | None:
        return _usable(self.tool.output_schema)


class Contracts:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self.by_name = {tool.name: Contract(tool) for tool in tools}

    def of(self, exchange: Exchange) -> Contract | None:
        name = exchange.params.get("name")
        return self.by_name.get(name) if exchange.method == "tools/call" and isinstance(name, str) else None


def _usable(raw: Json) -> Schema | None:
    with contextlib.suppress(SchemaError):
        return Schema(raw) if isinstance(raw, dict) else None
    return None
