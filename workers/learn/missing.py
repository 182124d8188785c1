"""Arguments that a refusal asks for and the schema does not declare."""

from dataclasses import replace

from farm.client import Tool
from farm.meaning import profile_of
from farm.meaning.clues import missing_names
from farm.meaning.writing import for_reading
from farm.protocol.messages import as_list, as_object


def with_missing(tool: Tool, refusal: str) -> Tool | None:
    """The tool as the refusal says that it is, or None if that is how it was."""
    schema = as_object(tool.input_schema)
    properties = as_object(schema.get("properties"))
    names = [name for name in missing_names(refusal) if f"'{name}'" not in repr(properties)]
    if profile_of(tool).only_reads:
        names = list(for_reading({"properties": dict.fromkeys(names)})["properties"])
    if not names or schema.get("additionalProperties") is False:
        return None
    properties = {**properties, **{name: {"type": "string"} for name in names}}
    required = [*as_list(schema.get("required")), *names]
    return replace(tool, input_schema={**schema, "properties": properties, "required": required})
