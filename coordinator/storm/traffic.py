"""What a storm calls when it has no scenario: each tool in turn, as learned, or with generated arguments."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.target.learning import is_on_hold
from farm.client import Tool
from farm.jsontext import JsonObject
from farm.schema import Schema, SchemaError, best_effort_example
from workers.calls import Call
from workers.calls.templates import escape, fill, references
from workers.learn.arguments import Signature
from workers.learn.guard import Unsafe, restricted
from workers.learn.harm import UNUSED_NAME
from workers.learn.layout import lay_out
from workers.learn.result import LearnedTool
from workers.storm.plan import Flow, FlowStep, Traffic

_MOST_VARIANTS, _FEWEST_VARIANTS, _VARIANTS_IN_ALL = 32, 2, 2048


@dataclass(frozen=True, slots=True)
class Generated:
    arguments: list[JsonObject]
    """Empty where the hold allows none."""
    restricted: bool = False


async def tools_in_turn(
    run: Run[Options],
    tools: Sequence[Tool],
    given: Mapping[str, JsonObject],
    learned: Mapping[str, LearnedTool],
) -> tuple[Traffic, list[str]]:
    """With the tools whose generated arguments the hold restricted. One that it allows none has no row."""
    generated: dict[str, Generated] = {}
    for tool in tools:
        await asyncio.sleep(0)  # Thousands take seconds, in which a token may expire or Ctrl-C may come.
        if tool.name in given:
            generated[tool.name] = Generated([given[tool.name]])
        elif tool.name not in learned:
            generated[tool.name] = generate_arguments(run, tool, variants_for(len(tools)))
        else:
            generate_arguments(run, tool, 1)  # For its warning, if its schema is broken.
    called = {
        tool.name: tool for tool in tools if tool.name not in generated or generated[tool.name].arguments
    }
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
            variants = tuple({"name": name, "arguments": each} for each in generated[name].arguments)
            flows.append(Flow((FlowStep(rows[name], "tools/call", variants, tool.mirrors),)))
        elif calls := layout.flows.get(name):
            flows.append(Flow((*map(step_of, calls[:-1]), step_of(calls[-1], learned[name].variants))))
    traffic = Traffic(
        tuple(rows),
        tuple(flows),
        tuple(range(len(flows))),
        setup=tuple(map(step_of, layout.setup)),
        teardown=tuple(map(step_of, layout.teardown)),
        is_learned=True,
    )
    return traffic, [name for name, each in generated.items() if each.restricted]


def variants_for(tools: int) -> int:
    return max(_FEWEST_VARIANTS, min(_MOST_VARIANTS, _VARIANTS_IN_ALL // tools))


def generate_arguments(run: Run[Options], tool: Tool, count: int) -> Generated:
    """A schema that gives no valid arguments costs a warning, and the tool gets a best guess."""
    seed = run.options.seed
    try:
        examples = Schema(_as_object_schema(tool.input_schema)).examples(seed, count)
    except SchemaError as error:
        run.warn(
            "bad-schema", f"{tool.name}: its arguments are a guess, and --args can give real ones: {error}"
        )
        examples = [best_effort_example(tool.input_schema, seed)]
    examples = [example for example in examples if isinstance(example, dict)] or [{}]
    if not is_on_hold(run, tool):
        return Generated(examples)
    signature, allowed = Signature(tool, seed), []
    for example in examples:
        with contextlib.suppress(Unsafe):
            allowed.append(restricted(signature, example))
    return Generated(list({repr(each): each for each in allowed}.values()), allowed != examples)


def _as_object_schema(schema: object) -> object:
    return {"type": "object", **schema} if isinstance(schema, dict) else schema
