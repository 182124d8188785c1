"""Calls that a server is likely to accept, with several arguments changed at once to values that may matter."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from random import Random

from farm.jsontext import Json
from farm.meaning.harmless import harmless_word, is_harmless, takes_words
from farm.schema import hints
from farm.schema.edits import Category
from farm.schema.mutator import Mutation
from farm.schema.schema import Schema
from farm.schema.sites import ABSENT, Site, find_sites
from farm.schema.splices import Word
from farm.schema.values import Path, brief, pointer

_MAX_SITES = 80
_MAX_CHOICES = 32
_SMALL_NUMBERS = (1, 0, 2, 3, 10)
_SMALL_SIZES = (3, 2, 4)
_SHARES_CHANGED = (1.0, 0.5, 0.15, 0.3)


class PlausibleMutator:
    """Each case is a pure function of the arguments given here and its index.

    `words` are by argument, the likeliest first. What is at a path in `kept` names something that exists.
    """

    def __init__(
        self,
        schema: Schema,
        seed: int,
        base: Json,
        words: Mapping[str, Sequence[Word]],
        kept: Collection[Path] = (),
        *,
        read_only: bool = False,
        may_delete: bool = False,
    ) -> None:
        self._may_delete = may_delete
        self._seed, self._base, self._words, self._read_only = seed, base, words, read_only
        sites = [s for s in find_sites(schema.model.root, base, seed) if s.path and s.path not in kept]
        self._pools = [(site, pool) for site in sites[:_MAX_SITES] if (pool := list(self._values(site)))]

    def random(self, index: int) -> Mutation | None:
        """Each argument goes through its values in turn, so that a few cases try them all."""
        if not self._pools:
            return None
        rng = Random(f"{self._seed}/plausible/{index}")
        turn, kind = divmod(index, len(_SHARES_CHANGED))
        share = _SHARES_CHANGED[kind]
        chosen = [each for each in self._pools if rng.random() < self._odds(each[0], share)]
        call, said = self._base, []
        for site, pool in chosen or [rng.choice(self._pools)]:
            value = pool[(2 * turn + kind) % len(pool)] if kind < 2 else rng.choice(pool)
            call = site.changed(call, lambda old, value=value: value)  # type: ignore[misc]
            shown = "omitted" if value is ABSENT else f"set to {brief(repr(value), 40)}"
            said.append(f"{brief(pointer(site.path), 60)} {shown}")
        description = " and ".join(said[:3]) + f" and {len(said) - 3} more" * (len(said) > 3)
        return Mutation(call, (), Category.COMBINATION, "plausible", description, self._base)

    def _odds(self, site: Site, share: float) -> float:
        """What is in a call that works is likelier to be needed as it is."""
        if site.scaffold is not self._base:
            return share
        is_a_switch = site.shape.choices or any(
            isinstance(word, str) for word in self._words.get(site.name, ())
        )
        return min(share, 0.5) if is_a_switch else 0 if share == 1 else share / 2

    def _values(self, site: Site) -> Iterator[Json]:
        shape, is_given = site.shape, site.scaffold is self._base
        values: list[Json] = []
        if shape.choices is not None:
            values += shape.choices[:_MAX_CHOICES]
        elif shape.kind == "boolean":
            values += (True, False)
        elif shape.kind == "array":
            lists = ((site.value * size)[:size] for size in _SMALL_SIZES)
            values += (each for each in lists if each and shape.surely_fits(each))
        elif shape.kind in ("string", "integer", "number") and takes_words(
            site.name, site.format, self._read_only
        ):
            small = () if shape.kind == "string" else _SMALL_NUMBERS
            offered = (*self._words.get(site.name, ()), *small, *hints.likely(shape, site.name))
            values += (each for each in offered if shape.surely_fits(each) and self._allows(site, each))
        if not is_given:
            values.insert(2 if shape.kind in ("string", "array") else 0, site.value)
        elif (
            site.parent and isinstance(site.path[-1], str) and site.path[-1] not in site.parent.shape.required
        ):
            values.append(ABSENT)
        return (each for place, each in enumerate(values) if each not in values[:place])

    def _allows(self, site: Site, value: Json) -> bool:
        return not isinstance(value, str) or (
            harmless_word(value, self._read_only, may_delete=self._may_delete) == value
            and is_harmless(value, site.name, site.format, self._read_only)
        )
