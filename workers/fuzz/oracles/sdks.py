"""Which official SDK a server is built on, and the faults that every server on it has."""

import re
from dataclasses import dataclass
from enum import Enum

from workers.fuzz.cases.steps import Case, Step
from workers.fuzz.execute.transcript import Transcript
from workers.fuzz.oracles.exceptions import INTERNAL_ERROR, ISSUE_IN_PARAMS
from workers.fuzz.oracles.rule import Rule
from workers.fuzz.oracles.schemas import ACCEPTED_INVALID, LENIENT
from workers.fuzz.oracles.survival import UNANSWERED_REQUEST, UNREAD


class Sdk(Enum):
    """Each by how it refuses malformed `params`, which no server's own code gets to see."""

    PYTHON = re.compile(r"Invalid request parameters$")
    TYPESCRIPT = ISSUE_IN_PARAMS


@dataclass(frozen=True, slots=True)
class SdkFault:
    sdk: Sdk
    rule: Rule
    cause: str
    fixed_in: str | None = None
    """The first release without it."""


_KNOWN = (
    SdkFault(Sdk.PYTHON, UNANSWERED_REQUEST, UNREAD, "mcp 2.4.0"),
    SdkFault(Sdk.PYTHON, ACCEPTED_INVALID, LENIENT),
    SdkFault(Sdk.TYPESCRIPT, INTERNAL_ERROR, "params", "@modelcontextprotocol/server 2.0.0"),
    SdkFault(Sdk.TYPESCRIPT, ACCEPTED_INVALID, LENIENT),
)

WHICH_SDK = Case((Step("request", "tools/call", {"name": "gauntlet_no_such_tool", "arguments": 7}),), "", "")


def sdk_behind(transcript: Transcript) -> Sdk | None:
    said = (str(each.error.get("message"))[:1000] for each in transcript.exchanges if each.error)
    return next((sdk for words in said for sdk in Sdk if sdk.value.search(words)), None)


def known_sdk_fault(sdk: Sdk | None, rule: Rule, cause: str) -> SdkFault | None:
    return next((each for each in _KNOWN if (each.sdk, each.rule, each.cause) == (sdk, rule, cause)), None)
