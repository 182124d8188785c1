"""What every kind of edit is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, StrEnum

from farm.jsontext import Json
from farm.schema.sites import Site


class Category(StrEnum):
    ORDINARY = "ordinary"
    TYPE_CONFUSION = "type-confusion"
    MISSING_REQUIRED = "missing-required"
    EXTRA_FIELD = "extra-field"
    BOUNDARY = "boundary"
    AWKWARD = "awkward"
    INJECTION = "injection"
    NESTING = "nesting"
    COMBINATION = "combination"


class Rank(IntEnum):
    """How often an edit finds a fault. Every place gets its edits of one rank before any gets the next."""

    FIRST = 0
    HIGH = 1
    MIDDLE = 2
    LOW = 3


@dataclass(frozen=True, slots=True)
class Edit:
    """A change to one place. `make` takes the site and the value there, and changes neither."""

    rank: Rank
    category: Category
    name: str
    make: Callable[[Site, Json], Json]
    likely_valid: bool = True
    only_for_readers: bool = False


def constant(
    rank: Rank,
    category: Category,
    name: str,
    value: Json,
    likely_valid: bool = True,
    only_for_readers: bool = False,
) -> Edit:
    return Edit(rank, category, name, lambda site, old: value, likely_valid, only_for_readers)
