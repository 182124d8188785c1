"""Which tools a job may call."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from coordinator.reports.common import SkippedTool
from coordinator.reports.text import plural, shorten
from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.target.survey import Survey
from farm.client import FarmError, Stdio, Tool
from farm.protocol.revisions import MODERN

_RISKY_WORDS = frozenset(
    {"delete", "remove", "drop", "destroy", "purge", "wipe", "reset", "kill", "terminate"}
    | {"send", "pay", "payment", "transfer", "deploy", "exec", "execute"}
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@dataclass(frozen=True, slots=True)
class Selection:
    tools: list[Tool]
    skipped: list[SkippedTool]


def select_tools(found: Survey, options: Options) -> Selection:
    """Tools that `--tool` leaves out are neither selected nor listed as skipped."""
    check_names(options.tools, found.tools, "--tool")
    chosen, skipped = [], []
    named = set(options.tools)
    for tool in found.tools:
        if named and tool.name not in named:
            continue
        if reason := _why_skipped(tool, found, options):
            skipped.append(SkippedTool(tool.name, reason))
        else:
            chosen.append(tool)
    return Selection(chosen, skipped)


def require_tools(found: Survey, selection: Selection) -> None:
    if not found.tools:
        raise FarmError(f"Nothing to test: {found.server.name} has no tools.")
    if not selection.tools:
        listed = "".join(f"\n  {skipped.tool}: {skipped.reason}" for skipped in selection.skipped[:10])
        raise FarmError(
            f"Nothing to test: every tool is skipped.{listed}\n"
            "To call a risky tool, name it with --tool or give --include-destructive."
        )


def announce(run: Run[Options], selection: Selection, *, replaying: bool = False) -> None:
    """Names, before the first call, every tool that is not marked read-only."""
    if not (writers := [tool.name for tool in selection.tools if tool.read_only is not True]):
        return
    sandbox = run.target.sandbox if isinstance(run.target, Stdio) else None
    if run.contained:
        where = "in the working directory" if sandbox == "copy" else "to files"
        what = f"The sandbox throws away what they write {where}."
    elif replaying:
        what = "They get the arguments that the report holds."
    elif run.options.include_destructive:
        what = "They may be given your own files and ids."
        what += " --sandbox would protect the files." * (sandbox is False)
    else:
        what = "Unless you give their arguments, those that may write get only things that this run made."
        what += " --sandbox is safer still." * (sandbox is False)
    names = ", ".join(shorten(name, 80) for name in writers)
    run.note(
        f"Not marked read-only, so they may change data ({len(writers):,} of {plural(len(selection.tools), 'tool')}): "
        f"{names}. {what} --read-only or --tool narrows the choice."
    )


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


def _why_skipped(tool: Tool, found: Survey, options: Options) -> str | None:
    if tool.mirror_problem and found.server.transport == "http" and found.server.protocol == MODERN:
        return f"its definition is invalid on HTTP: {tool.mirror_problem}"
    if options.read_only and not tool.read_only:
        return "not marked readOnlyHint, and --read-only is given"
    if options.tools:
        return None
    if not found.access.target.tool_filter.allows(tool.name):
        return "the config file excludes it"
    if options.include_destructive:
        return None
    if tool.destructive:
        return "marked destructiveHint"
    # `readOnlyHint: false` says that it writes, which is no reason to trust a risky name.
    if tool.destructive is None and not tool.read_only:
        for word in _WORD.findall(tool.name):
            if word.lower() in _RISKY_WORDS:
                return f'"{word.lower()}" in its name, and no hint that it is safe'
    return None
