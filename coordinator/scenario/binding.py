"""Holds a scenario to what the server offers, and turns it into traffic."""

from collections.abc import Mapping, Sequence

from coordinator.reports.common import SkippedTool
from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.scenario.deck import deal
from coordinator.scenario.document import YamlNode
from coordinator.scenario.headers import own_headers
from coordinator.scenario.mistakes import Mistakes, nearest, quote
from coordinator.scenario.reading import LIST_METHODS, Scenario, WrittenStep
from coordinator.scenario.values import Values
from coordinator.scenario.wanted import Wanted, usable
from coordinator.target.arguments import generate_arguments, variants_for
from coordinator.target.selection import ALLOW_WRITES, Selection, announce, as_reader, has_leave, why_skipped
from coordinator.target.survey import Survey
from farm.client import Client, Tool
from farm.jsontext import Json, JsonObject
from farm.meaning import may_write
from farm.protocol.limits import MAX_PAGES
from workers.calls.paths import Having, split_path
from workers.calls.templates import Slot, escape, fill, references, whole_reference
from workers.storm.plan import Expectation, Flow, FlowStep, Paging, Traffic


async def bind_scenario(
    scenario: Scenario, run: Run[Options], found: Survey, client: Client, *, announcing: bool = True
) -> Traffic:
    """Raises FarmError, with the place of each mistake."""
    steps, measured = scenario.steps, [step for flow in scenario.flows for step in flow.steps]
    mistakes = Mistakes()
    tools = {tool.name: tool for tool in found.tools}
    prompts = await _list_prompts(client) if any(step.call.prompt is not None for step in steps) else {}
    for step in steps:
        for kind, name, offered in (("tool", step.call.tool, tools), ("prompt", step.call.prompt, prompts)):
            if name is not None and name not in offered:
                problem = f"the server has no {kind} {quote(name)}. {nearest(name, offered)}"
                mistakes.add(step.node[kind].place, problem)
    await _check_resources([step for step in steps if step.call.resource is not None], client, mistakes)
    for step in (step for step in steps if step.call.listed is not None):
        if (
            capability := LIST_METHODS[step.call.listed or ""].partition("/")[0]
        ) not in client.server.capabilities:
            mistakes.add(step.node["list"].place, f"the server has no {capability}.")
    _check_leave(scenario, run, found, mistakes)
    if scenario.generated and not has_leave(run):
        tools = {name: as_reader(tool) for name, tool in tools.items()}

    rows = {row: number for number, row in enumerate(dict.fromkeys(step.row for step in measured))}
    values = Values(scenario.columns, mistakes)
    binder = _Binder(run, mistakes, values, rows, tools, prompts, variants_for(len(steps)))
    flows = tuple(Flow(tuple(map(binder.step, flow.steps)), flow.feeds) for flow in scenario.flows)
    setup, teardown = (tuple(map(binder.step, once)) for once in (scenario.setup, scenario.teardown))
    mistakes.raise_any()
    if announcing:
        announce(run, Selection([tools[name] for name in scenario.tools], []))
    return Traffic(
        tuple(rows), flows, deal([flow.weight for flow in scenario.flows]), values.records(), setup, teardown
    )


def _check_leave(scenario: Scenario, run: Run[Options], found: Survey, mistakes: Mistakes) -> None:
    """The calls of a generated scenario are not the user's own, and so are no leave to write."""
    tools = {tool.name: tool for tool in found.tools}
    for step in scenario.steps:
        if (tool := tools.pop(step.call.tool or "", None)) is None:
            continue
        skipped = why_skipped(run, found, tool, not scenario.generated)
        calls = [each.call.args for each in scenario.steps if each.call.tool == tool.name]
        if not skipped and scenario.generated and not has_leave(run) and may_write(tool, calls):
            skipped = SkippedTool(
                tool.name, "it is given a file to save to, or a statement that writes", ALLOW_WRITES
            )
        if skipped:
            how = f" Give {skipped.needs}, or make these calls your own by setting `generated: false` in the file."
            problem = f"{quote(tool.name)} cannot be called: {skipped.reason}.{how * bool(skipped.needs)}"
            mistakes.add(step.node["tool"].place, problem)


class _Binder:
    def __init__(
        self,
        run: Run[Options],
        mistakes: Mistakes,
        values: Values,
        rows: Mapping[str, int],
        tools: Mapping[str, Tool],
        prompts: Mapping[str, Tool],
        variants: int,
    ) -> None:
        self._run, self._values, self._rows, self._variants = run, values, rows, variants
        self._tools, self._prompts, self._mistakes = tools, prompts, mistakes

    def step(self, written: WrittenStep) -> FlowStep:
        call, tool = written.call, Tool("", None)
        variants: list[JsonObject]
        paging = (
            Paging(call.paging.next, ("arguments", call.paging.arg), call.paging.max_pages)
            if call.paging
            else None
        )
        if call.listed is not None:
            method, variants = LIST_METHODS[call.listed], [{}]
            paging = Paging("result.nextCursor", ("cursor",), MAX_PAGES)
        elif call.resource is not None:
            name = whole_reference(call.resource)
            method, variants = "resources/read", [{"uri": Slot(name, "text") if name else call.resource}]
        else:
            method, offered, name = (
                ("prompts/get", self._prompts, call.prompt)
                if call.tool is None
                else ("tools/call", self._tools, call.tool)
            )
            tool = offered.get(name or "", Tool("", {}))
            variants = [{"name": escape(name), "arguments": each} for each in self._arguments(written, tool)]
        if call.meta:
            meta = self._values.template(written.node["_meta"], Wanted())
            variants = [each | {"_meta": meta} for each in variants]
        templated = any(references(variants))
        return FlowStep(
            row=self._rows.get(written.row, 0),
            method=method,
            variants=tuple(variants if templated else fill(variants, str)),
            mirrors=tool.mirrors,
            templated=templated,
            save=call.save,
            expect=self._expectation(written, tool),
            think_secs=written.think_secs,
            paging=paging,
            headers=own_headers(written.node, self._run, self._mistakes),
            timeout_secs=call.timeout_ms and call.timeout_ms / 1000,
        )

    def _arguments(self, written: WrittenStep, tool: Tool) -> list[JsonObject]:
        call, run = written.call, self._run
        generated: list[JsonObject] = [{}]
        if call.args is None or call.generate:
            generated = escape(generate_arguments(run, tool, self._variants))
        if call.args is None:
            return generated
        node, schema = written.node["args"], usable(tool.input_schema)
        strict, wanted = not (call.expect and call.expect.error), Wanted.by(schema)
        fixed = self._values.template(node, wanted, strict=strict)
        variants = [each | fixed for each in generated]
        if schema and strict:
            if not any(references(fixed)):  # A generated value may not go with those that are fixed.
                variants = [each for each in variants if schema.is_valid(fill(each, str))] or variants
            self._values.check(variants[0], node, schema, quote(tool.name))
            self._warn_of_undeclared(node, wanted.names, tool)
        return variants

    def _warn_of_undeclared(self, node: YamlNode, declared: Sequence[str], tool: Tool) -> None:
        """Most servers ignore a misspelt argument, and would be measured on other work."""
        for key, place in node.keys.items():
            if declared and key not in declared:
                problem = f"{quote(tool.name)} declares no argument {quote(key)}. {nearest(key, declared)}"
                self._run.warn("unknown-argument", f"{place}: {problem}")

    def _expectation(self, written: WrittenStep, tool: Tool) -> Expectation | None:
        if not (expect := written.call.expect):
            return None
        equals: dict[str, Json] = {}
        for path in expect.equals:
            root, *keys = split_path(path)
            node = written.node["expect"]["equals"][path]
            wanted = Wanted.by(usable(tool.output_schema) if root == "json" else None)
            for key in keys:
                wanted = wanted.inside(0 if isinstance(key, Having) else key)
            is_text = root == "text" and node.bare
            equals[path] = node.bare if is_text else self._values.template(node, wanted)
        return Expectation(expect.contains, expect.matches, equals, expect.error)


async def _list_prompts(client: Client) -> dict[str, Tool]:
    listed = await client.list_prompts() if "prompts" in client.server.capabilities else ()
    return {prompt["name"]: Tool.of_prompt(prompt) for prompt in listed}


async def _check_resources(steps: Sequence[WrittenStep], client: Client, mistakes: Mistakes) -> None:
    """A server may serve what it does not list, so such a URI is read once to find out."""
    if not steps:
        return
    if "resources" not in client.server.capabilities:
        mistakes.add(steps[0].node["resource"].place, "the server has no resources.")
        return
    listed = dict.fromkeys(resource["uri"] for resource in await client.list_resources())
    stems = tuple(each["uriTemplate"].partition("{")[0] for each in await client.list_resource_templates())
    for step in steps:
        if any(references(step.call.resource)) or (step.call.expect and step.call.expect.error):
            continue
        uri = fill(step.call.resource, str)
        if uri not in listed and not uri.startswith(stems):
            reply = await client.read_resource(uri)
            if reply.error:
                problem = f"the server neither lists nor serves {quote(uri)}. {nearest(uri, listed)}"
                mistakes.add(step.node["resource"].place, problem)
