"""Arguments generated from a tool's schema, for a tool that was neither learned nor given any."""

from coordinator.run.context import Run
from coordinator.run.options import Options
from farm.client import Tool
from farm.jsontext import JsonObject
from farm.schema import Schema, SchemaError, best_effort_example

_MOST_VARIANTS, _FEWEST_VARIANTS, _VARIANTS_IN_ALL = 32, 2, 2048


def variants_for(tools: int) -> int:
    return max(_FEWEST_VARIANTS, min(_MOST_VARIANTS, _VARIANTS_IN_ALL // tools))


def generate_arguments(run: Run[Options], tool: Tool, count: int) -> list[JsonObject]:
    """A schema that gives no valid arguments costs a warning, and the tool gets a best guess."""
    seed = run.options.seed
    try:
        examples = Schema(_as_object_schema(tool.input_schema)).examples(seed, count)
    except SchemaError as error:
        run.warn(
            "bad-schema", f"{tool.name}: its arguments are a guess, and --args can give real ones: {error}"
        )
        examples = [best_effort_example(tool.input_schema, seed)]
    return [example for example in examples if isinstance(example, dict)] or [{}]


def _as_object_schema(schema: object) -> object:
    return {"type": "object", **schema} if isinstance(schema, dict) else schema
