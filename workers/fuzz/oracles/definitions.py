"""The faults that show in a tool's definition, with no call."""

from farm.client import Tool
from farm.jsontext import Json
from farm.protocol.revisions import MODERN
from farm.redaction import Redactor
from farm.schema import Schema, SchemaError, Unsatisfiable, Unsupported
from workers.fuzz.oracles.rule import Rule
from workers.fuzz.oracles.symptom import Symptom
from workers.fuzz.spec.messages import forms_of
from workers.fuzz.spec.sections import TOOL_DEFINITIONS

BAD_SCHEMA = Rule(
    name="bad-schema",
    severity="low",
    title="published a schema that is invalid or that nothing satisfies",
    section=TOOL_DEFINITIONS,
    advice='Publish a valid schema, with "type": "object" at its root. Clients may refuse the tool as it is.',
)


def broken_schemas(tool: Tool, revision: str, redact: Redactor) -> list[Symptom]:
    forms, found = forms_of(revision), []
    for member, raw, form in (
        ("inputSchema", tool.input_schema, forms.input_schema),
        ("outputSchema", tool.output_schema, forms.output_schema),
    ):
        if raw is None and member == "outputSchema":
            continue
        if problem := _problem_with(raw):
            found.append(Symptom(BAD_SCHEMA, member, redact(problem)))
        elif flaws := form.flaws(raw):
            # One generator writes the schemas of all tools.
            summary = redact(f"{flaws[0].under(member)}, so strict clients refuse the list of tools")
            found.append(Symptom(BAD_SCHEMA, f"{member} {flaws[0].path[0]}", summary, systemic=True))
    if tool.mirror_problem and revision == MODERN:
        found.append(
            Symptom(BAD_SCHEMA, "x-mcp-header", redact(f"HTTP clients drop the tool: {tool.mirror_problem}"))
        )
    return found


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
