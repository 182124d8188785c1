"""A rule is something that can be reported. It carries its own policy, so no other code asks for its name."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Literal, TypeAlias

from workers.fuzz.spec.sections import Section

Severity: TypeAlias = Literal["info", "low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = ("info", "low", "medium", "high")


class Cost(Enum):
    """What it costs to meet a fault again."""

    NOTHING = auto()
    RESTART = auto()
    TIMEOUT = auto()


class SeenOnce(Enum):
    """What a symptom is worth if nothing brings it back."""

    OF_ITS_CASE = auto()
    """An unconfirmed finding, if it names its cause."""
    OF_THE_SERVER = auto()
    """It is certain, but need not come from the case that was in flight."""
    WARNING = auto()
    """A busy machine can bring it about."""


@dataclass(frozen=True, slots=True)
class Guidance:
    """How to fix a fault, on one revision and transport."""

    advice: str
    url: str

    @property
    def help(self) -> str:
        return f"{self.advice} See {self.url}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """Compare them with `==`: one that has come from an actor is a copy."""

    name: str
    kind: str = ""
    """Its own name, unless it is one of a family."""
    severity: Severity
    title: str
    """Completes "The server…"."""
    section: Section = field(compare=False)
    advice: str
    http_section: Section | None = field(default=None, compare=False)
    http_advice: str = ""
    security_severity: float | None = None
    """For SARIF."""

    shared_from: int | None = None
    """In this many tools, the same symptom is taken for one fault in the code that they share."""
    needs_the_tool: bool = False
    """Only the tool that was called can have caused it."""
    names_probed_tool: bool = False
    """It belongs to the tool although a probe found it."""
    is_exception: bool = False
    """One fault may throw something else for each input, or be another fault's side effect."""

    cost: Cost = Cost.NOTHING
    seen_once: SeenOnce = SeenOnce.OF_ITS_CASE
    may_follow_the_reply: bool = False
    may_need_state: bool = False
    """Earlier cases often bring it about, so it is reproduced on a new server."""
    traceable: bool = True
    """If it does not show alone, earlier cases are searched for its cause."""
    levels_off: bool = False
    """A new server may show it for a while with no fault, so it must repeat on the same one."""
    if_unproven: "Rule | None" = None
    """What it is reported as if no sighting proved it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", self.kind or self.name)

    @property
    def costly(self) -> bool:
        return self.cost is not Cost.NOTHING

    @property
    def is_warning(self) -> bool:
        return self.kind == "warning"

    def guidance(self, revision: str, transport: str) -> Guidance:
        on_http = transport != "stdio"
        section = (on_http and self.http_section) or self.section
        return Guidance((on_http and self.http_advice) or self.advice, section.url(revision, transport))


protocol_rule = partial(Rule, kind="protocol", severity="medium", shared_from=1)
warning_rule = partial(Rule, kind="warning", severity="info", shared_from=1)
