"""Runs the learner for a job, and decides which tools it holds back."""

import contextlib
import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from coordinator.reports.common import SkippedTool
from coordinator.reports.reach import HOW_TO_LIFT
from coordinator.reports.text import plural
from coordinator.run.context import Run
from coordinator.run.events import ToolLearning
from coordinator.run.options import Options
from coordinator.target.selection import Selection, check_names, select_tools
from coordinator.target.survey import Survey
from farm.client import Client, Stdio, Tool
from farm.jsontext import JsonObject
from farm.protocol.error_text import ErrorText
from workers.learn import harm
from workers.learn.arguments import Signature
from workers.learn.choices import Surroundings
from workers.learn.effects import only_reads, sweeps
from workers.learn.learner import Learner, Syllabus
from workers.learn.line import ClientLine, Line
from workers.learn.result import Learned
from workers.learn.session import Requester
from workers.worker import Access

_MAX_FILES = 60
_NOT_THE_USERS = (".", "_", "node_modules", "venv")


def is_on_hold(run: Run[Options], tool: Tool) -> bool:
    """Whether it may be given only things that this run made."""
    return not (run.contained or run.options.include_destructive or only_reads(tool))


def choose_tools(run: Run[Options], found: Survey, given: Collection[str]) -> Selection:
    """Also skips those that would act on the user's data whatever they got, unless named or `given` arguments."""
    check_names(given, found.tools, "--args")
    selection = select_tools(found, run.options)
    for name in sorted(set(given) - {tool.name for tool in selection.tools}):
        run.warn("unused-args", f"--args names {name}, which is not called. --tool would call it.")
    kept, skipped = [], list(selection.skipped)
    for tool in selection.tools:
        is_asked_for = tool.name in given or tool.name in run.options.tools
        is_in_doubt = not is_asked_for and is_on_hold(run, tool) and sweeps(tool)
        if is_in_doubt and harm.has_no_target(Signature(tool, run.options.seed)):
            skipped.append(SkippedTool(tool.name, f"held back: it acts on whatever is there. {HOW_TO_LIFT}"))
        else:
            kept.append(tool)
    return Selection(kept, skipped)


async def learn(
    run: Run[Options],
    line: Line,
    error_text: ErrorText,
    tools: Sequence[Tool],
    given: Mapping[str, JsonObject],
    *,
    requesters: Mapping[str, Requester] | None = None,
    wants_variants: bool = False,
    secs: float = math.inf,
) -> Learned:
    syllabus = Syllabus(
        tools,
        run.options.seed,
        may_touch={tool.name for tool in tools if not is_on_hold(run, tool)},
        given=given,
        error_text=error_text,
        surroundings=_surroundings(run),
        requesters=requesters or {},
        wants_variants=wants_variants,
        secs=min(secs, run.options.learn_secs),
    )

    def on_progress(tool: str, reached: int) -> None:
        run.emit(ToolLearning(run.redact(tool), reached, len(tools)))

    learned = await Learner(syllabus, line, on_progress).learn()
    if learned.cut_short:
        left = plural(len(tools) - len(learned.tools), "tool")
        flag = "--learn-secs" if run.options.learn_secs <= secs else "--duration-secs"
        more = f" {flag} allows more time." if "limit" in learned.cut_short else ""
        run.warn("learning-cut-short", f"Learning ended with {left} not tried, as {learned.cut_short}.{more}")
    return learned


async def learn_for_storm(
    run: Run[Options], access: Access, client: Client, tools: Sequence[Tool], given: Mapping[str, JsonObject]
) -> Learned:
    """Closes `client` if its server had to be launched again."""
    async with contextlib.aclosing(ClientLine(client, lambda: access.client(run.bearer).connect())) as line:
        return await learn(run, line, access.error_text, tools, given, wants_variants=True)


def _surroundings(run: Run[Options]) -> Surroundings:
    if not isinstance(run.target, Stdio):
        return Surroundings()
    folder = os.path.abspath(run.target.cwd or ".")
    files = list(islice(_files_in(folder), _MAX_FILES))
    # In a copy, the folder's own path would lead out of the sandbox.
    return Surroundings(None if run.target.sandbox == "copy" else folder, files)


def _files_in(folder: str) -> Iterator[str]:
    """Two levels of it, without what is hidden."""
    for place, folders, files in os.walk(folder):
        inside = os.path.relpath(place, folder)
        folders[:] = sorted(name for name in folders if not name.startswith(_NOT_THE_USERS))[:10] * (
            inside == "."
        )
        for name in sorted(name for name in files if not name.startswith(_NOT_THE_USERS))[:20]:
            yield os.path.normpath(os.path.join(inside, name))
