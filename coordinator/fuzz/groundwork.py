"""What a fuzz run or a replay settles before its first call: what there is to test, and what it may call."""

from collections.abc import Collection
from dataclasses import dataclass

from coordinator.fuzz.catalog import Catalog, read_catalog
from coordinator.fuzz.given import GivenCalls
from coordinator.fuzz.options import FuzzOptions
from coordinator.run.context import Run
from coordinator.scenario import Scenario, bind_scenario
from coordinator.target.selection import Selection, announce, has_leave, require_tools, select_tools
from coordinator.target.survey import Survey
from farm.client import Client
from farm.meaning.writing import files_to_save_to
from workers.fuzz.contract import Leave, Placeholders, RunnerConfig, runtime_of


@dataclass(frozen=True, slots=True)
class Groundwork:
    found: Survey
    catalog: Catalog
    selection: Selection
    scenario: GivenCalls | None
    config: RunnerConfig
    runtime: str | None
    """Of a launched server, if an agent could be loaded into it."""

    @property
    def tool_names(self) -> list[str]:
        return [tool.name for tool in self.selection.tools]


async def lay_groundwork(
    run: Run[FuzzOptions], found: Survey, client: Client, scenario: Scenario | None
) -> Groundwork:
    options, given = run.options, None
    wanted = not found.tools or ("protocol" in options.checks and not options.tools)
    catalog = await read_catalog(run, client, wanted)
    if scenario:
        traffic = await bind_scenario(scenario, run, found, client, announcing=False)
        given = GivenCalls(scenario, traffic, found.tools)
    written_out = given.written_out if given else ()
    selection = select_tools(run, found, options.args, written_out)
    if found.tools or not (catalog.subjects or catalog.resources):
        require_tools(found, selection)
    # A scenario's calls lead up to a tool even if --tool leaves them out.
    called = {**(given.tools if given else {}), **{tool.name: tool for tool in selection.tools}}
    announce(run, Selection(list(called.values()), selection.skipped))
    config = runner_config(run, found, selection, called, {*options.args, *written_out})
    runtime = runtime_of(client.process.pid) if client.process else None
    return Groundwork(found, catalog, selection, given, config, runtime)


def runner_config(
    run: Run[FuzzOptions],
    found: Survey,
    selection: Selection,
    called: Collection[str],
    given: Collection[str],
) -> RunnerConfig:
    """The user wrote out calls of the tools that are `given`, which is leave for them."""
    why = {each.tool: f"give {each.needs}" if each.needs else each.reason for each in selection.skipped}
    readers = [tool for tool in found.tools if not (has_leave(run) or tool.name in given)]
    leave = Leave(
        {tool.name: why.get(tool.name, "see --tool") for tool in found.tools if tool.name not in called},
        {tool.name: {name for name, _ in files_to_save_to(tool.input_schema)} for tool in readers},
    )
    return RunnerConfig(
        found.access,
        tuple(selection.tools),
        run.options.seed,
        run.options.restart_wait_secs,
        Placeholders(found.tools, run.redact),
        leave=leave,
    )
