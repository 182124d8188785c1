"""The changes that can be made to one place. A new kind is a function from a site to edits, listed here."""

from farm.schema.edits import anywhere, containers, numbers, strings
from farm.schema.edits.edit import Category, Edit, Rank
from farm.schema.sites import Site

__all__ = ["Category", "Edit", "Rank", "edits_for"]

_SOURCES = (
    anywhere.presence,
    anywhere.listed_values,
    numbers.numbers,
    strings.strings,
    containers.arrays,
    containers.objects,
    anywhere.other_types,
    anywhere.nesting,
)


def edits_for(site: Site, read_only: bool) -> list[Edit]:
    """The most telling first."""
    edits = (edit for source in _SOURCES for edit in source(site))
    return sorted((edit for edit in edits if read_only or not edit.only_for_readers), key=lambda e: e.rank)
