"""Finds the server's own code, among all that its process loads, by where its tools are defined."""

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import replace

import psutil

from farm.client import Bearer, FarmError, Tool
from farm.client.target import with_launch
from workers.fuzz.instrument.coverage import CodeMap
from workers.fuzz.instrument.link import AgentLink, OwnCode
from workers.fuzz.instrument.messages import AgentMessage
from workers.worker import Access

_SDKS = re.compile(
    r"mcp|mcp_types|fastmcp|mcp-framework|pydantic|zod|npm"
    r"|@modelcontextprotocol/(?:sdk|core|server|client|node|express|hono)"
)
_RUNTIMES = {"Python": re.compile(r"[Pp]ython[\d.]*t?"), "Node": re.compile(r"node(?:js)?")}
_PLAIN_WORDS = re.compile(r"[A-Za-z][A-Za-z ,-]{15,39}")  # What no source file escapes.
_SPELLINGS = ('"{}"', "'{}'", "`{}`", "def {}(")
_WORDS_PER_TOOL = len(_SPELLINGS) + 1
_MAX_TOOLS = 40


class NotInstrumented(FarmError):
    """Says why."""


async def find_own_code(
    access: Access, bearer: Bearer, tools: Sequence[Tool], code: CodeMap | None = None
) -> OwnCode:
    """Launches the server once, and gives `code` what outlines that launch can. Raises NotInstrumented."""
    if not (server := access.target.launch):
        raise NotInstrumented("it works only on a server that we launch, with its command after --")
    with contextlib.closing(AgentLink(OwnCode())) as link:
        client = replace(access, target=with_launch(access.target, await link.open(server))).client(bearer)
        try:
            async with client:
                await client.list_tools()
                runtime = client.process and runtime_of(client.process.pid)
                await link.wait_for_greeting()
                answers = await search_for_tools(link, tools)
                own = choose_own_code(answers, fall_back=bool(runtime))
                if own and code and runtime == "Python":  # Node knows its functions only from the start.
                    await link.watch(own.units)
                    code.describe(await link.outlines([]))
        except FarmError as error:
            raise NotInstrumented(f"the server does not start with the agent in it: {error}") from None
    if own:
        return replace(own, outlined=frozenset(code.outlines)) if code else own
    if not runtime:
        raise NotInstrumented("the server is not a Python or Node process on this machine")
    if answers:
        raise NotInstrumented("no code that the agent can see defines the server's tools")
    needs = "3.10 or later, run without -E, -I or -S" if runtime == "Python" else "20 or later"
    raise NotInstrumented(
        f"the agent did not load. It needs {runtime} {needs}, and the environment that we set"
    )


async def search_for_tools(link: AgentLink, tools: Sequence[Tool]) -> list[AgentMessage]:
    return await link.find([word for tool in tools[:_MAX_TOOLS] for word in _signs_of(tool)], _SDKS.pattern)


def runtime_of(pid: int) -> str | None:
    """Python or Node, if the process that reads our requests is one. Launchers hand their input down to it."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        while len(children := process.children()) == 1 and _shares_input(process, children[0]):
            process = children[0]
        program = os.path.basename(process.exe())
        return next((name for name, pattern in _RUNTIMES.items() if pattern.fullmatch(program)), None)
    return None


def _shares_input(parent: psutil.Process, child: psutil.Process) -> bool:
    try:
        return os.readlink(f"/proc/{parent.pid}/fd/0") == os.readlink(f"/proc/{child.pid}/fd/0")
    except OSError:
        return True  # Only Linux can tell.


def _signs_of(tool: Tool) -> list[str]:
    described = _PLAIN_WORDS.search(tool.description)
    return [
        *(spelling.format(tool.name) for spelling in _SPELLINGS),
        described[0] if described else "\0\0tool",
    ]


def choose_own_code(answers: Sequence[AgentMessage], *, fall_back: bool) -> OwnCode | None:
    """Any library may hold a name such as `add`, so a description counts for more, and a tie goes to the script."""
    candidates = []
    for answer in answers:
        for unit, found in answer.units.items():
            described = {n // _WORDS_PER_TOOL for n in found if n % _WORDS_PER_TOOL == len(_SPELLINGS)}
            score = 2 * len(described) + len({n // _WORDS_PER_TOOL for n in found})
            is_local = unit == answer.entry or unit.startswith(".")
            if not _SDKS.fullmatch(unit) and (score or (fall_back and is_local)):
                candidates.append(((score, is_local, "mcp" in unit, unit), described, answer.entry))
    units: list[str] = []
    entries, explained = set[str](), set[int]()
    for (*_, unit), described, entry in sorted(candidates, key=lambda each: each[0], reverse=True):
        if not units or unit in units or described - explained:  # Plug-ins define more tools.
            units.append(unit)
            entries.add(entry)
            explained |= described
    return OwnCode(tuple(dict.fromkeys(units)), tuple(sorted(entries))) if units else None
