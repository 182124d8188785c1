"""Arguments that a refusal asks for and the schema does not declare."""

import re
from dataclasses import replace

from farm.client import Tool
from farm.meaning import profile_of
from farm.meaning.writing import for_reading
from farm.protocol.messages import as_list, as_object

_NAME = r"""['"`]?([A-Za-z_]\w{1,40})['"`]?"""
_QUOTED = r"""['"`]([A-Za-z_]\w{1,40})['"`]"""
_ASKED = re.compile(
    rf"{_QUOTED} (?:is (?:a )?|(?:field|parameter|argument|key) is )(?:required|missing)"
    rf"|\b(?:missing|requires?|must (?:have|include|contain|provide))(?: an?| the)?(?: required)?"
    rf"(?: (?:field|parameter|argument|key|property)s?(?:\(s\))?:? {_NAME}|:? {_QUOTED})(?:(?:,| and|, and) {_NAME})?"
    rf"|(?:^|[\s,]){_NAME}(?:: Required|\s+Field required)|^(?:\w+: )?{_NAME} is required|KeyError: {_QUOTED}",
    re.IGNORECASE | re.MULTILINE,
)


def missing_names(refusal: str) -> list[str]:
    return list(dict.fromkeys(name for groups in _ASKED.findall(refusal[:1500]) for name in groups if name))[
        :4
    ]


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
