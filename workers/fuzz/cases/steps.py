"""A case is a short script. The same steps are played in a sweep, stored in a report, and replayed."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Literal, TypeAlias

import msgspec

from farm import jsontext
from farm.jsontext import HugeNumber, Json
from farm.meaning.promises import PagedBy
from farm.protocol.messages import as_object
from farm.schema.values import at
from workers.calls.templates import references
from workers.fuzz.cases.upstream import Mishap

Action: TypeAlias = Literal[
    "request", "start", "series", "follow-up", "raw", "settle", "wait", "cancel", "drop",
    "connect", "handshake", "join", "delete", "close-input", "churn", "repeat", "check", "outlast", "pages", "fallback",
]  # fmt: skip
Caller: TypeAlias = Literal["", "second", "nobody", "forged"]
"""The run's own user, the second of `--identities`, one with no credentials, and one with made-up ones."""

_HeaderText: TypeAlias = Annotated[str, msgspec.Meta(pattern=r"\A[ -~]*\Z")]

MARKER = "mk0000z"
"""In a step with a `count`, each copy has a number of its own in place of the zeros."""
NO_SUCH_NAME = "gauntlet_farm_no_such_name"
NO_SUCH_VERSION = "1999-01-01"


class Link(msgspec.Struct, frozen=True):
    """An argument that is filled in when its step is played, for as long as it equals `seen`."""

    path: tuple[str | int, ...]
    source: str
    """The tool whose reply gives the variable `key`, unless that is a new name. Only reports use these two."""
    key: str
    seen: Json
    template: str = ""


class Paging(msgspec.Struct, frozen=True):
    by: PagedBy
    argument: str
    first: int = 0
    """The offset or number of the first page."""
    is_text: bool = False


class Step(msgspec.Struct, frozen=True, omit_defaults=True):
    """One thing that a client does. `execute/interpreter.py` says what each action is."""

    action: Action
    method: str = ""
    params: Json = None
    text: str = ""
    """The message of a `raw` step. A byte that is not UTF-8 is written as U+DC80 to U+DCFF."""
    headers: tuple[tuple[_HeaderText, _HeaderText | None], ...] = ()
    """HTTP headers to set or, with no value, to leave out."""
    session: int = 0
    id: int | str | None = None
    count: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 1
    secs: Annotated[float, msgspec.Meta(ge=0, le=7200)] = 0
    expect: Literal["reply", "anything", "survival"] = "reply"
    """`anything` allows silence. `survival` also allows any error."""
    forbidden_by: str = ""
    """The rule that the server breaks if this step succeeds."""
    role: str = ""
    """Its part in a comparison of several replies, which an oracle makes."""
    answer: Json = None
    """Members to answer the server's own requests with, in place of a proper result."""
    links: tuple[Link, ...] = ()
    tool: str = ""
    """The tool that the message of a `raw` step calls."""
    save: tuple[tuple[str, str], ...] = ()
    """Variables for the links of later steps, each with its path in the reply."""
    caller: Caller = ""
    revision: Literal["", "2025-11-25"] = ""
    """Of a `connect`: the one to ask for, if not the run's."""
    overtime_secs: Annotated[float, msgspec.Meta(ge=0, le=7200)] = 0
    """Of a `churn` or `repeat`: how much longer it may go on while the server grows. Of a `series` or `pages`:
    how long it may take in all."""
    pad: tuple[str | int, ...] = ()
    """Of a `repeat`: the argument that gets a long text, which is new in each call."""
    argument: str = ""
    """The one that it puts to the test."""
    paging: Paging | None = None
    mishap: Mishap | None = None
    """Of a `start`: what the simulated upstream does, until an `outlast` step or the case has ended."""
    watch: bool = False
    """What the server logs meanwhile, and the files that it changes, are noted."""

    @property
    def calls(self) -> Json:
        """The name of the tool that it calls, if any."""
        return as_object(self.params).get("name") if self.method == "tools/call" else self.tool or None

    @property
    def variables(self) -> set[str]:
        return {name for link in self.links for name in references(link.template)}

    @property
    def live_links(self) -> Iterator[Link]:
        """Those whose argument no mutation has changed."""
        for link in self.links:
            with contextlib.suppress(LookupError, TypeError):
                value = at(self.params, ("arguments", *link.path))
                if type(value) is type(link.seen) and value == link.seen:
                    yield link

    def portable(self) -> "Step":
        """With `params` as `text` where they hold a number that would stop a report's readers."""
        if with_huge_numbers_quoted(self.params) == self.params:
            return self
        return msgspec.structs.replace(self, params=None, text=jsontext.dumps(self.params).decode())

    def restored(self) -> "Step":
        """Undoes `portable`. Raises ValueError."""
        if self.action == "raw" or not self.text:
            return self
        return msgspec.structs.replace(self, params=jsontext.loads(self.text), text="")

    def describe(self) -> str:
        """One line, of any length, which may hold any character."""
        words = [
            f"session {self.session}:" if self.session else "",
            self.action,
            f"as {self.caller}" if self.caller else "",
            self.revision,
            f"{self.count} times" if self.count > 1 else "",
            f"{self.secs:g} s" if self.secs else "",
            self.method,
            "" if self.params is None else jsontext.dumps(self.params).decode(),
            self.text,
            f"with a long text in {'/'.join(map(str, self.pad))}" if self.pad else "",
            f"while its upstream {self.mishap}" if self.mishap else "",
            *(f"[no {name}]" if value is None else f"[{name}: {value}]" for name, value in self.headers),
            "" if self.answer is None else f"answering with {jsontext.dumps(self.answer).decode()}",
        ]
        return " ".join(filter(None, words))


CHECK = Step("check")


class CaseKind(Enum):
    ARGUMENTS = auto()
    """It varies the arguments of its subject."""
    PROBE = auto()
    """It tests the server as a whole, and calls a tool only as a means."""
    PARAMS = auto()
    """A probe whose `params` or `arguments` are of the wrong shape."""
    RESOURCE = auto()
    """It reads the listed resource that is its subject."""
    CONTRACT = auto()
    """A probe that holds its subject to a promise."""


@dataclass(frozen=True, slots=True)
class Case:
    steps: tuple[Step, ...]
    category: str
    """The kind of mutation, or the group of a probe. A group's probes reach the same code in a server."""
    description: str
    subject: str | None = None
    """The tool, prompt or template whose arguments it varies. A probe has none."""
    arguments: Json = None
    origin: Json = None
    """The valid arguments that `arguments` were made from."""
    kind: CaseKind = CaseKind.PROBE
    earlier: "tuple[Case, ...]" = ()
    """In a sequence from the corpus: the cases that its steps begin with."""

    @property
    def call_step(self) -> Step:
        """Of one that varies arguments: the step that sends them."""
        return next(step for step in reversed(self.steps) if step.action == "request")

    @property
    def varies_arguments(self) -> bool:
        return self.kind is CaseKind.ARGUMENTS


def with_huge_numbers_quoted(value: Json) -> Json:
    return jsontext.rebuild(value, lambda number: number.text, only=HugeNumber)
