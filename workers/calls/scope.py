"""The variables of some calls that belong together: a set-up, a turn of a flow, or a fuzz case."""

import random
import string
import uuid
from collections.abc import Iterable

from farm.client import Reply
from farm.jsontext import Json
from workers.calls.paths import MISSING, pick
from workers.calls.templates import fill

NAME_PREFIX = "gf"
"""Starts the name of everything that a run makes."""


def new_tag(length: int = 5) -> str:
    return "".join(random.SystemRandom().choices(string.ascii_lowercase + string.digits, k=length))


class Scope(dict[str, Json]):
    """`uuid` and `tag` are made when first asked for. It is a dict so that a storm's look-ups run no Python."""

    __slots__ = ()

    def __missing__(self, name: str) -> Json:
        if name == "uuid":
            return self.setdefault(name, str(uuid.uuid4()))
        if name == "tag":
            return self.setdefault(name, new_tag())
        raise KeyError(name)

    def fill(self, template: Json) -> Json:
        """Raises KeyError for a variable that has no value."""
        return fill(template, self.__getitem__)

    def save(self, paths: Iterable[tuple[str, str]], reply: Reply) -> list[str]:
        """Sets each variable from its path in the reply. Returns those for which the reply has nothing."""
        missing = []
        for name, path in paths:
            try:
                value = pick(reply, path, self.__getitem__)
            except KeyError:
                value = MISSING
            if value is MISSING:
                missing.append(name)
            else:
                self[name] = value
        return missing
