"""What a storm calls when it has no scenario: each tool in turn, as learned, or with generated arguments."""

import asyncio
from collections.abc import Mapping, Sequence

from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.target.arguments import generate_arguments, variants_for
from farm.client import Tool
from farm.jsontext import JsonObject
from workers.calls import Call
from workers.calls.templates import escape, fill, references
from workers.learn.arguments import UNUSED_NAME
from workers.learn.layout import lay_out
from workers.learn.result import LearnedTool
from workers.storm.plan import Flow, FlowStep, Traffic


async def tools_in_turn(
    run: Run[Options],
    tools: Sequence[Tool],
    given: Mapping[str, JsonObject],
    learned: Mapping[str, LearnedTool],
) -> Traffic:
    generated: dict[str, list[JsonObject]] = {}
    for tool in tools:
        await asyncio.sleep(0)  # Thousands take seconds, in which a token may expire or Ctrl-C may come.
        if tool.name in given:
            generated[tool.name] = [given[tool.name]]
        elif tool.name not in learned:
            generated[tool.name] = generate_arguments(run, tool, variants_for(len(tools)))
        else:
            generate_arguments(run, tool, 1)  # For its warning, if its schema is broken.
    called = {tool.name: tool for tool in tools}
    rows, layout = {name: row for row, name in enumerate(called)}, lay_out(learned)

    def step_of(call: Call, others: Sequence[JsonObject] = ()) -> FlowStep:
        variants = tuple(
            {"name": escape(call.tool), "arguments": each} for each in (call.arguments, *escape(list(others)))
        )
        templated = any(references(list(variants)))
        variants = variants if templated else tuple(fill(list(variants), str))
        mirrors = called[call.tool].mirrors
        return FlowStep(
            rows[call.tool], "tools/call", variants, mirrors, templated, call.save, stand_in=UNUSED_NAME
        )

    flows = []
    for name, tool in called.items():
        if name in generated:
            variants = tuple({"name": name, "arguments": each} for each in generated[name])
            flows.append(Flow((FlowStep(rows[name], "tools/call", variants, tool.mirrors),)))
        elif calls := layout.flows.get(name):
            flows.append(Flow((*map(step_of, calls[:-1]), step_of(calls[-1], learned[name].variants))))
    return Traffic(
        tuple(rows),
        tuple(flows),
        tuple(range(len(flows))),
        setup=tuple(map(step_of, layout.setup)),
        teardown=tuple(map(step_of, layout.teardown)),
        is_learned=True,
    )
