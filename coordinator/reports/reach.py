"""How many tools a run reached: those to which a call really succeeded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from coordinator.reports.common import SkippedTool
from coordinator.reports.text import plural, shorten
from farm.client import Tool
from farm.protocol.messages import as_object
from workers.learn.result import Learned, LearnedTool

USES_UP_ANOTHERS = "it only worked by using up your existing data, so it cannot be repeated under load"
_MOST_NAMED = 40


@dataclass(frozen=True, slots=True)
class Reach:
    """What is known before a job's own calls begin."""

    reached: frozenset[str] = frozenset()
    why_not: Mapping[str, str] = field(default_factory=dict)
    calls: int = 0
    left_out: int = 0
    """Tools that are not called for want of leave to write, or of a host. They count as not reached."""
    blocked: frozenset[str] = frozenset()
    """Tools that need a host which the sandbox blocks. No reply of theirs counts as a success."""
    hollow: frozenset[str] = frozenset()
    """Tools that gave only the empty answer that they give for anything. Nor does that count."""
    beyond_arguments: frozenset[str] = frozenset()
    """Tools that take none, or that were refused for the server's own reasons."""

    @classmethod
    def of(cls, learned: Learned, skipped: Iterable[SkippedTool] = ()) -> "Reach":
        tools = learned.tools.items()
        return cls(
            frozenset(name for name, tool in tools if tool.reached),
            {name: tool.why_not for name, tool in tools if tool.why_not is not None},
            learned.calls,
            left_out(skipped),
            frozenset(name for name, tool in tools if tool.blocked),
            frozenset(name for name, tool in tools if tool.is_hollow),
            frozenset(name for name, tool in tools if tool.is_beyond_arguments),
        )

    def knowing(self, tools: Iterable[Tool]) -> "Reach":
        bare = {tool.name for tool in tools if as_object(tool.input_schema).get("properties") in (None, {})}
        return replace(self, beyond_arguments=self.beyond_arguments | bare)

    def is_reached(self, tool: str, succeeded: bool) -> bool:
        """`succeeded` tells of the job's own calls."""
        return tool in self.reached or (succeeded and tool not in self.blocked | self.hollow)

    def advice(self, tool: str) -> str:
        if tool in self.beyond_arguments:
            return ""
        return f" Give it arguments that it accepts, with --args '{tool}={{...}}' or a scenario."


def why_unfit(tool: LearnedTool) -> str:
    """For a storm's load."""
    if tool.breaks and not tool.blocked:
        return f"it breaks other tools: {tool.breaks}"
    return tool.why_not or USES_UP_ANOTHERS


def left_out(skipped: Iterable[SkippedTool]) -> int:
    return sum(each.needs is not None for each in skipped)


def describe_reach(reached: int, called: int, left_out: int = 0) -> str:
    more = f" ({left_out:,} left out)" if left_out else ""
    return f"reached {reached:,} of {plural(called + left_out, 'tool')}{more}"


def names_of(tools: Sequence[str]) -> str:
    more = f" and {len(tools) - _MOST_NAMED:,} more" if len(tools) > _MOST_NAMED else ""
    return ", ".join(shorten(name, 80) for name in tools[:_MOST_NAMED]) + more
