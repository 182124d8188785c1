"""The hold, for arguments that the learner did not choose: generated ones, and the fuzzer's mutations."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from farm.jsontext import HugeNumber, Json
from farm.schema import canaries_in
from farm.schema.contrasts import OPTION_TEXTS
from farm.schema.values import Path
from workers.calls import NAME_PREFIX
from workers.learn import harm
from workers.learn.arguments import Argument, Role, Signature
from workers.learn.effects import sweeps

_NEW = f"{NAME_PREFIX}0new"
# A name of ours, or one of the fuzzer's numbered markers.
_OURS = re.compile(rf"{NAME_PREFIX}0[a-z0-9]{{3}}|^[a-z]{{2}}\d{{4}}z$")
_REACHES_OUT = re.compile(r"(?:^|[/\\])\.\.+(?:$|[/\\%])|%2e%2e|\bOR\b|\|\s*$", re.IGNORECASE)
_FAR = 10**6
"""No list is this long, and few counts of ids have come this far."""


class Unsafe(Exception):
    """No change makes these arguments safe."""


def restricted(signature: Signature, arguments: Json) -> Json:
    """Generated arguments, with a name or id that is not in use in place of each that may be. Raises Unsafe."""
    guarded = _guarded(signature)

    def replace(value: Json, path: Path) -> Json:
        if isinstance(value, dict):
            return {key: replace(member, (*path, key)) for key, member in value.items()}
        if isinstance(value, list):
            return [replace(item, (*path, 0)) for item in value]
        if not (argument := guarded.get(path)):
            return value
        if isinstance(value, str) and argument.shape.format != "uuid":
            name = _NEW + re.sub(r"[^\w.-]|^\.+", "", value)
            if argument.fits(name):
                return name
        if (unused := harm.unused_value(argument)) is None:
            raise Unsafe
        return unused

    needed = (each.path[:1] for each in guarded.values() if harm.must_be_given(signature, each))
    return replace({**{path[0]: signature.optional[path] for path in needed}, **arguments}, ())


@dataclass(frozen=True, slots=True)
class Guard:
    """Keeps the mutations of one safe call safe. Its paths have 0 for any item of a list."""

    roles: Mapping[Path, Role]
    must_stay: frozenset[Path]
    """A lenient server takes the working directory, or everything, for one of these that is left out."""
    makes: bool

    @classmethod
    def of(cls, signature: Signature) -> "Guard | None":
        guarded, is_sweeping = _guarded(signature), sweeps(signature.tool)
        must_stay = frozenset(
            path
            for path, each in guarded.items()
            if harm.must_be_given(signature, each)
            or (each.optional is None and (each.role is Role.PATH or is_sweeping))
        )
        roles = {path: each.role for path, each in guarded.items()}
        return cls(roles, must_stay, signature.effect.makes) if roles else None

    def watches(self, path: Path) -> bool:
        return _general(path) in self.roles

    def made_safe(self, value: Json, base: Json, path: Path = ()) -> Json:
        """A name that was changed gets our prefix. Raises Unsafe."""
        inside = [place for place in self.roles if place[: len(path)] == path]
        if not inside or (type(value) is type(base) and value == base):
            return value
        if isinstance(value, list) and value and path:
            if path in self.roles:  # A list in place of one thing.
                return [self.made_safe(item, base, path) for item in value]
            items = base if isinstance(base, list) and base else [None]
            return [self.made_safe(item, item if item in items else items[0], (*path, 0)) for item in value]
        if isinstance(value, dict) and path not in self.roles:
            self._check_left_out([place for place in inside if place[len(path)] not in value])
            members = base if isinstance(base, dict) else {}
            return {key: self.made_safe(each, members.get(key), (*path, key)) for key, each in value.items()}
        if value is None or value == [] or not path:
            self._check_left_out(inside)
            return value
        return self._scalar(value, self.roles[inside[0]])

    def _check_left_out(self, places: list[Path]) -> None:
        if not self.must_stay.isdisjoint(places):
            raise Unsafe

    def _scalar(self, value: Json, role: Role) -> Json:
        if isinstance(value, HugeNumber) or (type(value) in (int, float) and abs(value) >= _FAR):
            return value
        if not isinstance(value, str) or _REACHES_OUT.search(value):
            raise Unsafe
        if role is Role.PATH and not _OURS.search(value.rpartition("/")[2]):
            is_harmless = bool(canaries_in(value)) and "/" not in value
        else:
            is_blank_name = self.makes and not value.strip()
            is_harmless = bool(
                _OURS.search(value) or canaries_in(value) or value in OPTION_TEXTS or is_blank_name
            )
        return value if is_harmless or value.startswith(_NEW) else _NEW + value


def _general(path: Path) -> Path:
    return tuple(0 if isinstance(step, int) else step for step in path)


def _guarded(signature: Signature) -> dict[Path, Argument]:
    is_aimed = any(
        each.role.refers and (each.optional is None or harm.must_be_given(signature, each))
        for each in signature.arguments
    )
    return {
        _general(each.path): each
        for each in signature.arguments
        if each.role.refers or (not is_aimed and harm.picks_an_item(signature, each))
    }
