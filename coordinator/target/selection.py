"""Which tools a job may call: all in a contained server, and elsewhere only readers until the user gives leave."""

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from coordinator.reports.common import SkippedTool
from coordinator.reports.reach import names_of
from coordinator.reports.text import plural
from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.target.survey import Survey
from farm.client import FarmError, Tool
from farm.meaning import profile_of
from farm.meaning.writing import for_reading
from farm.protocol.revisions import MODERN

ALLOW_WRITES, INCLUDE_DESTRUCTIVE = "--allow-writes", "--include-destructive"
_MOST_REASONS = 40


@dataclass(frozen=True, slots=True)
class Selection:
    tools: list[Tool]
    """Arguments are to be made from these. Without leave, their schemas offer no way to write."""
    skipped: list[SkippedTool]


def has_leave(run: Run[Options]) -> bool:
    """Whether calls may write."""
    return run.contained or run.options.allow_writes or run.options.include_destructive


def select_tools(
    run: Run[Options], found: Survey, in_args: Collection[str] = (), in_scenario: Collection[str] = ()
) -> Selection:
    """A call that the user wrote out is leave for its tool. Those that `--tool` leaves out are in neither list."""
    named, given = set(run.options.tools), {*in_args, *in_scenario}
    check_names(run.options.tools, found.tools, "--tool")
    check_names(in_args, found.tools, "--args")
    chosen, skipped = [], []
    for tool in (tool for tool in found.tools if not named or tool.name in named):
        if not (named or tool.name in in_scenario or found.access.target.tool_filter.allows(tool.name)):
            skipped.append(SkippedTool(tool.name, "the config file excludes it"))
        elif left_out := why_skipped(run, found, tool, tool.name in given):
            skipped.append(left_out)
        else:
            chosen.append(tool if has_leave(run) or tool.name in given else as_reader(tool))
    for name in sorted(set(in_args) - {tool.name for tool in chosen}):
        run.warn("unused-args", f"--args names {name}, which is not called.")
    return Selection(chosen, skipped)


def as_reader(tool: Tool) -> Tool:
    return replace(tool, input_schema=for_reading(tool.input_schema))


def why_skipped(run: Run[Options], found: Survey, tool: Tool, is_given: bool) -> SkippedTool | None:
    options = run.options
    if tool.mirror_problem and found.server.transport == "http" and found.server.protocol == MODERN:
        return SkippedTool(tool.name, f"its definition is invalid on HTTP: {tool.mirror_problem}")
    if options.read_only and not tool.read_only:
        return SkippedTool(tool.name, "not marked readOnlyHint, and --read-only is given")
    if is_given or run.contained or options.include_destructive:
        return None
    profile = profile_of(tool)
    if profile.destructive:
        return SkippedTool(tool.name, f"it may destroy data: {profile.destructive}", INCLUDE_DESTRUCTIVE)
    if profile.may_write and not options.allow_writes:
        return SkippedTool(tool.name, f"it may write: {profile.may_write}", ALLOW_WRITES)
    return None


def require_tools(found: Survey, selection: Selection) -> None:
    if not found.tools:
        raise FarmError(f"Nothing to test: {found.server.name} has no tools.")
    if not selection.tools:
        raise FarmError(
            "\n".join(["Nothing to test: every tool is skipped.", *_explained(selection.skipped)])
        )


def announce(run: Run[Options], selection: Selection) -> None:
    """Says, before the first call, which tools are left out for want of leave, and which will really write."""
    if left_out := [each for each in selection.skipped if each.needs]:
        for line in (f"Leaving out {plural(len(left_out), 'tool')}:", *_explained(left_out)):
            run.note(line)
    writers = [tool.name for tool in selection.tools if not profile_of(tool).only_reads]
    if writers and not run.contained:
        run.note(f"The server is not contained, so these may change real data: {names_of(writers)}.")


def _explained(skipped: Sequence[SkippedTool]) -> list[str]:
    by_reason = defaultdict(list)
    for each in skipped:
        by_reason[each.reason].append(each.tool)
    lines = [f"  {names_of(tools)}: {reason}" for reason, tools in islice(by_reason.items(), _MOST_REASONS)]
    if flags := [
        flag for flag in (ALLOW_WRITES, INCLUDE_DESTRUCTIVE) if any(each.needs == flag for each in skipped)
    ]:
        lines.append(
            f"The server is not contained. If its data is scratch, give {flags[-1]}"
            f"{f', or {flags[0]} for all but the destructive' * (len(flags) > 1)}. "
            "A call that you write out, in --args or a scenario, is leave for that tool."
        )
    return lines


def check_names(names: Iterable[str], tools: Sequence[Tool], where: str) -> None:
    known = dict.fromkeys(tool.name for tool in tools)
    for name in names:
        if name not in known:
            raise FarmError(f"{where}: the server has no tool {name!r}. {suggest(name, list(known))}")


def suggest(name: str, known: Sequence[str]) -> str:
    by_lower_case = {option.lower(): option for option in known}
    if nearest := difflib.get_close_matches(name.lower(), by_lower_case, 1, 0.5):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return (
        f"There are: {', '.join(known[:12])}{', …' if len(known) > 12 else ''}."
        if known
        else "It has no tools."
    )
