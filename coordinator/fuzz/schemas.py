"""The faults that show in a tool's definition, with no call."""

from farm.client import Tool
from farm.jsontext import Json
from farm.redaction import Redactor
from farm.schema import Schema, SchemaError, Unsatisfiable, Unsupported
from workers.fuzz.faults import Fault, Key, Known
from workers.fuzz.oracles import Symptom
from workers.fuzz.steps import Case


def schema_faults(tool: Tool, redact: Redactor) -> list[Fault]:
    schemas = {"inputSchema": tool.input_schema, "outputSchema": tool.output_schema}
    return [
        Fault(
            Known(Key("bad-schema", tool.name, member), member, costly=False),
            Case((), "schema", member, tool.name),
            Symptom("bad-schema", member, redact(problem)),
            confirmed=True,
        )
        for member, raw in schemas.items()
        if (raw is not None or member == "inputSchema") and (problem := _problem_with(raw))
    ]


def _problem_with(raw: Json) -> str | None:
    if not isinstance(raw, dict):
        return "The schema is not an object"
    try:
        schema = Schema(raw)
    except Unsupported:
        return None
    except SchemaError as error:
        return f"The schema is invalid: {error}"
    try:
        schema.example(0)
    except Unsatisfiable as error:
        return str(error)[0].upper() + str(error)[1:]
    except SchemaError:
        pass  # That we found no value does not show that there is none.
    return None
