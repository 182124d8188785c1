"""Whatever takes arguments: a tool, a prompt or a resource template."""

import re
from dataclasses import dataclass, replace
from urllib.parse import quote

from farm.client import Tool
from farm.jsontext import Json, JsonObject
from farm.meaning import profile_of
from farm.meaning.writing import files_to_save_to
from farm.schema import ABSENT
from workers.fuzz.cases.steps import NO_SUCH_NAME

_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")
_RESERVED = ":/?#[]@!$&'()*+,;=%"
_BETWEEN_ITEMS = ",/;&=?#"
# RFC 6570, by operator: what comes first, what goes between values, and whether they are named.
_OPERATORS = {
    "": ("", ",", False),
    "+": ("", ",", False),
    "#": ("#", ",", False),
    ".": (".", ".", False),
    "/": ("/", "/", False),
    ";": (";", ";", True),
    "?": ("?", "&", True),
    "&": ("&", "&", True),
}


@dataclass(frozen=True, slots=True)
class Subject:
    method: str
    name: str
    schema: Json
    description: str = ""
    read_only: bool = True

    @classmethod
    def of_tool(cls, tool: Tool) -> "Subject":
        changes_nothing = profile_of(tool).only_reads and not any(files_to_save_to(tool.input_schema))
        return cls("tools/call", tool.name, tool.input_schema, tool.description, changes_nothing)

    @classmethod
    def of_prompt(cls, prompt: JsonObject) -> "Subject":
        tool = Tool.of_prompt(prompt)
        return cls("prompts/get", tool.name, tool.input_schema, tool.description)

    @classmethod
    def of_template(cls, template: JsonObject) -> "Subject":
        uri = template["uriTemplate"]
        names = list(dict.fromkeys(name for _, listed in _EXPRESSION.findall(uri) for name in _names(listed)))
        properties: JsonObject = {name: {"type": "string"} for name in names}
        # A variable that stands for a web address's host gets reserved names only.
        if (host := re.match(r"(?:https?|wss?|ftp)://\{\+?(\w+)", uri)) and host[1] in properties:
            properties[host[1]]["format"] = "hostname"
        schema = {
            "type": "object",
            "properties": properties,
            "required": names,
            "additionalProperties": False,
        }
        return cls("resources/read", uri, schema, str(template.get("description") or ""))

    @property
    def is_tool(self) -> bool:
        return self.method == "tools/call"

    @property
    def label(self) -> str:
        return {"prompts/get": "prompt ", "resources/read": "template "}.get(self.method, "") + self.name

    def unknown_twin(self) -> "Subject | None":
        """The same request for something that does not exist, which only shared code can act on."""
        return None if self.method == "resources/read" else replace(self, name=NO_SUCH_NAME)

    def request(self, arguments: Json) -> tuple[str, JsonObject] | None:
        return None if (params := self.params(arguments)) is None else (self.method, params)

    def params(self, arguments: Json) -> JsonObject | None:
        """None where no request can carry these arguments."""
        if self.method != "resources/read":
            return {"name": self.name} | ({} if arguments is ABSENT else {"arguments": arguments})
        if not isinstance(arguments, dict) or set(arguments) != set(self.schema["required"]):
            return None
        if not all(isinstance(value, str) for value in arguments.values()):
            return None
        return {"uri": _EXPRESSION.sub(lambda found: _expand(found[1], found[2], arguments), self.name)}


def _names(listed: str) -> list[str]:
    return [re.sub(r"\*$|:\d+$", "", name) for name in listed.split(",")]


def _expand(operator: str, listed: str, values: dict[str, str]) -> str:
    first, between, named = _OPERATORS[operator]

    def expanded(variable: str, name: str) -> str:
        # The value of a list, as in {/ids*}, is taken as its items already joined.
        safe = _RESERVED if operator in ("+", "#") else _BETWEEN_ITEMS * variable.endswith("*")
        return f"{name}=" * named + quote(values[name], safe, errors="surrogatepass")

    return first + between.join(map(expanded, listed.split(","), _names(listed)))
