"""Arguments generated from a tool's schema, for a tool that was neither learned nor given any."""

import contextlib
from dataclasses import dataclass

from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.target.learning import is_on_hold
from farm.client import Tool
from farm.jsontext import JsonObject
from farm.schema import Schema, SchemaError, best_effort_example
from workers.learn.arguments import Signature
from workers.learn.guard import Unsafe, restricted

_MOST_VARIANTS, _FEWEST_VARIANTS, _VARIANTS_IN_ALL = 32, 2, 2048


@dataclass(frozen=True, slots=True)
class Generated:
    arguments: list[JsonObject]
    """Empty where the hold allows none."""
    restricted: bool = False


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
