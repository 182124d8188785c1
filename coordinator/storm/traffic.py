"""What a storm calls when it has no scenario: each tool in turn, with arguments made from its schema."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

from farm.client import Tool
from farm.jsontext import JsonObject
from farm.schema import Schema, SchemaError, best_effort_example
from workers.storm.plan import Flow, Step, Traffic

Warn = Callable[[str, str], None]

_MOST_VARIANTS, _FEWEST_VARIANTS, _VARIANTS_IN_ALL = 32, 2, 2048


async def tools_in_turn(
    tools: Sequence[Tool], given: Mapping[str, JsonObject], seed: int, warn: Warn
) -> Traffic:
    flows = []
    for row, tool in enumerate(tools):
        await asyncio.sleep(0)  # Thousands take seconds, in which a token may expire or Ctrl-C may come.
        if tool.name in given:
            arguments = [given[tool.name]]
        else:
            arguments = generate_arguments(tool, seed, variants_for(len(tools)), warn)
        variants = tuple({"name": tool.name, "arguments": each} for each in arguments)
        flows.append(Flow((Step(row, "tools/call", variants, tool.mirrors),)))
    return Traffic(tuple(tool.name for tool in tools), tuple(flows), tuple(range(len(tools))))


def variants_for(tools: int) -> int:
    return max(_FEWEST_VARIANTS, min(_MOST_VARIANTS, _VARIANTS_IN_ALL // tools))


def generate_arguments(tool: Tool, seed: int, count: int, warn: Warn) -> list[JsonObject]:
    """A schema that gives no valid arguments costs a warning, and the tool gets a best guess."""
    try:
        examples = Schema(_as_object_schema(tool.input_schema)).examples(seed, count)
    except SchemaError as error:
        warn("bad-schema", f"{tool.name}: its arguments are a guess, and --args can give real ones: {error}")
        examples = [best_effort_example(tool.input_schema, seed)]
    return [example for example in examples if isinstance(example, dict)] or [{}]


def _as_object_schema(schema: object) -> object:
    return {"type": "object", **schema} if isinstance(schema, dict) else schema
