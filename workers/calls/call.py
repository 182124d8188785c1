"""A call of a tool that may use what earlier replies gave, and may save from its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from farm.jsontext import JsonObject
from workers.calls.templates import rename


@dataclass(frozen=True, slots=True)
class Call:
    tool: str
    arguments: JsonObject
    """A template. Its variables are `new_name`, those that earlier calls save, and a Scope's own."""
    new_name: str = ""
    """A variable that takes a new name whenever this call is made."""
    save: Mapping[str, str] = field(default_factory=dict)
    """Variables for later calls, each from a path in the reply."""
    writes: bool = False

    def renamed(self, template_for: Callable[[str], str]) -> "Call":
        """With a template in place of each variable. That of a saved one must be a whole reference."""
        save = {template_for(name)[2:-1]: rename(path, template_for) for name, path in self.save.items()}
        return replace(self, arguments=rename(self.arguments, template_for), save=save)
