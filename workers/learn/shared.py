"""Values that several tools take under one name, such as an owner and a repository."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from farm.jsontext import Json
from farm.meaning.roles import Role
from farm.meaning.words import singular_words
from workers.calls.templates import escape
from workers.learn.arguments import Argument, Signature
from workers.learn.facts import Fact, Origin

_QUALIFIED = re.compile(r"(\w[\w-]*)/(\w[\w-]*)")


class SharedArguments:
    def __init__(self, signatures: Sequence[Signature] = ()) -> None:
        wanted = [[each for each in signature.required if _may_share(each)] for signature in signatures]
        takers = Counter(each.name for tool in signatures for each in tool.arguments if _may_share(each))
        self._by_name = {each.name: each for tool in wanted for each in tool if takers[each.name] > 1}
        pairs = Counter(
            tuple(each.name for each in tool[:2])
            for tool in wanted
            if len(tool) > 1 and all(each.role is not Role.PATH for each in tool[:2])
        )
        self._pair = next((pair for pair, tools in pairs.most_common(1) if tools > 1), ())

    def proven(self, name: str, value: Json) -> Iterator[Fact]:
        """For a value that a tool took, or that the user gave."""
        if name in self._by_name and type(value) in (str, int):
            yield self._fact(name, value, is_proven=True)

    def listed(self, key: str, value: Json) -> Iterator[Fact]:
        """A value under such a name, or the two that tools take side by side, written as one: `acme/shop`."""
        if self._pair and (parts := _QUALIFIED.fullmatch(str(value))):
            yield from map(self._fact, self._pair, parts.groups())
        elif (argument := self._by_name.get(key)) and not argument.role.refers:
            yield self._fact(key, value)

    def _fact(self, name: str, value: Json, is_proven: bool = False) -> Fact:
        role, topic = self._by_name[name].role, self._by_name[name].topic
        key = singular_words(name)
        return Fact(escape(value), value, role, key, topic, Origin.FOUND, argument=name, is_proven=is_proven)


def _may_share(argument: Argument) -> bool:
    """A bare `id` or `name` means another thing in each tool."""
    is_text = argument.role is Role.OTHER and argument.shape.kind == "string"
    is_free = len(argument.path) == 1 and argument.shape.choices is None
    return is_free and bool(argument.topic) and (argument.role.refers or is_text)
