"""How many tools a run reached: those to which a call really succeeded."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from coordinator.reports.common import RunWarning
from coordinator.reports.text import plural, shorten
from workers.learn.result import Learned

HOW_TO_LIFT = "--sandbox, --include-destructive or your own --args lift that"
NO_SAFE_VALUE = f"held back: its schema allows no name that is surely not in use. {HOW_TO_LIFT}"
USES_UP_ANOTHERS = "it was reached, but only by using up a thing of yours, so it is not repeated under load"
_MOST_NAMED = 40


@dataclass(frozen=True, slots=True)
class Reach:
    """What is known before a job's own calls begin."""

    reached: frozenset[str] = frozenset()
    why_not: Mapping[str, str] = field(default_factory=dict)
    held_back: frozenset[str] = frozenset()
    calls: int = 0

    @classmethod
    def of(cls, learned: Learned, held_back: Collection[str] = ()) -> "Reach":
        tools = learned.tools.items()
        return cls(
            frozenset(name for name, tool in tools if tool.reached),
            {name: tool.why_not for name, tool in tools if tool.why_not is not None},
            frozenset(held_back).union(name for name, tool in tools if tool.held_back),
            learned.calls,
        )


def describe_reach(reached: int, tools: int) -> str:
    return f"reached {reached:,} of {plural(tools, 'tool')}"


def names_of(tools: Sequence[str]) -> str:
    more = f" and {len(tools) - _MOST_NAMED:,} more" if len(tools) > _MOST_NAMED else ""
    return ", ".join(shorten(name, 80) for name in tools[:_MOST_NAMED]) + more


def held_back_warning(tools: Sequence[str]) -> RunWarning:
    return RunWarning(
        "held-back",
        f"Held back and not reached: {names_of(tools)}. A tool that may write gets only things that this run "
        f"made, and it could make none that {'this one takes' if len(tools) == 1 else 'these take'}. {HOW_TO_LIFT}.",
    )
