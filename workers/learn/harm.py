"""Do no harm: unless the user lifts the hold, a tool that may write gets only things that this run made."""

from collections.abc import Mapping

from farm.jsontext import Json
from farm.schema import hints
from workers.calls import NAME_PREFIX
from workers.learn.arguments import Argument, Role, Signature
from workers.learn.effects import Effect, sweeps
from workers.learn.facts import Origin

UNUSED_NUMBER = 999_999_937
UNUSED_NAME = f"{NAME_PREFIX}0unused"
_UNUSED = (
    UNUSED_NAME,
    str(UNUSED_NUMBER),
    UNUSED_NUMBER,
    "6f0e0000-0000-4000-8000-00000000f0e0",
    "f0e0" * 6,
    "f0e0" * 10,
)
_OURS = (Origin.NEW, Origin.MADE)


def unused_value(argument: Argument) -> Json:
    """A value that fits the argument and names nothing, or None if there is none."""
    generated = argument.generated
    if isinstance(generated, str) and (argument.shape.patterns or argument.shape.format):
        stem = generated.rstrip("0123456789")
        fitting = [
            *_UNUSED,
            f"{stem}{UNUSED_NUMBER}",
            stem + "9" * (len(generated) - len(stem)),
            "GFQXZ",
            "gfqxz",
        ]
        fitting = fitting[3:] if argument.shape.format == "uuid" else fitting
        return next((value for value in fitting if value != generated and argument.fits(value)), None)
    return next((value for value in _UNUSED if argument.fits(value)), None)


def must_be_given(signature: Signature, argument: Argument) -> bool:
    """Whether leaving out an optional argument would aim the tool at something of the server's choosing."""
    if argument.optional is None or len(argument.optional) > 1:
        return False
    if argument.role is Role.PATH and argument.shape.stated("default") not in ([], [None], [""]):
        return signature.effect is not Effect.CREATES or not any(
            each.role is Role.PATH for each in signature.required
        )
    if signature.effect.makes or any(each.role.refers for each in signature.required):
        return False
    targets = [each for each in signature.arguments if each.role in (Role.PATH, Role.ID)]
    if not targets and sweeps(signature.tool):
        targets = [each for each in signature.arguments if each.role.refers]
    return argument in targets[:1]


def has_no_target(signature: Signature) -> bool:
    """Whether it clears, commits or removes whatever is there, and takes nothing that could aim it at ours."""
    aimed = any(each.role.refers or each.role in (Role.INDEX, Role.SQL) for each in signature.arguments)
    return sweeps(signature.tool) and not aimed


def allows(signature: Signature, argument: Argument, origins: Mapping[Argument, Origin]) -> bool:
    """Whether a tool on hold may get a value of this origin, beside the call's other values."""
    origin = origins[argument]
    if origin in _OURS:
        return True
    if origin is Origin.FOUND:
        return False
    made = [each for each, source in origins.items() if each.role.refers and source in _OURS]
    in_our_file = any(each.role is Role.PATH for each in made)
    if argument.role is Role.INDEX:
        return bool(made) or not picks_an_item(signature, argument)
    if origin is Origin.INSIDE:
        return in_our_file and argument.role is not Role.PATH
    return not argument.role.refers or (argument.role is Role.NAME and in_our_file)


def picks_an_item(signature: Signature, argument: Argument) -> bool:
    """By its place in a list."""
    if argument.role is not Role.INDEX or signature.effect.makes:
        return False
    named = hints.words(argument.name)
    return sweeps(signature.tool) or not {"index", "idx", "position", "row", "line"}.isdisjoint(named)
