"""Fuzz cases for a schema: a systematic pass over every place in it, then random combinations."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from random import Random
from typing import TypeAlias

from farm.jsontext import Json
from farm.schema.edits import Category, Edit, Rank, edits_for
from farm.schema.errors import SchemaError
from farm.schema.schema import Schema, best_effort_schema
from farm.schema.sites import Site, find_sites
from farm.schema.values import Path, brief, pointer

MAX_CASES = 6_000
MAX_PAIRS = 600
_BASES = 12
_SHARE_VALID = 0.9
_PAIRED_SWITCHES = 24
_PAIRED_EDITS = 8

_Change: TypeAlias = tuple[Site, Edit]


@dataclass(frozen=True, slots=True)
class Mutation:
    """One fuzz case. Whether it is valid is for `Schema.is_valid` to say, whatever the category.

    `value` is the whole `arguments`, or ABSENT. It shares parts with other cases, so don't change it.
    `path` is the place changed (the last, if several were), and `name` is the same in every run.
    `origin` is the valid call that was changed.
    """

    value: Json
    path: Path
    category: Category
    name: str
    description: str
    origin: Json


class Mutator:
    """The cases for one schema. Each is a pure function of the arguments given here and its index.

    `schema` is a Schema or a raw one; a broken one is read as its author probably meant it. `base` is a
    call known to succeed, to mutate in place of the first example. Pass `read_only` for a tool that changes
    nothing, to add the cases that could do damage in another: a path to /etc/passwd, an SQL tautology, a
    wildcard, and other process ids.

    The systematic pass covers up to 600 places, 12 levels deep, in up to 6,000 cases.
    """

    def __init__(
        self, schema: Schema | Json, seed: int, base: Json = None, *, read_only: bool = False
    ) -> None:
        self._schema = best_effort_schema(schema, seed)
        self._seed = seed
        self._base = self._schema.example(seed) if base is None else base
        sites = find_sites(self._schema.model.root, self._base, seed)
        sites = sites or find_sites(Schema({}).model.root, {}, seed)
        self._edits = {site: edits_for(site, read_only) for site in sites}
        self._plan = self._planned()

    def __len__(self) -> int:
        """The number of systematic cases."""
        return len(self._plan)

    def systematic(self, index: int) -> Mutation:
        """The most telling come first, spread over the places, so that any prefix is a fair sample."""
        changes = self._plan[index]
        return _mutation(changes[0][0].scaffold, changes)

    def random(self, index: int) -> Mutation:
        """Two or three changes, mostly valid ones, to one of several valid calls. Any index will do."""
        rng = Random(f"{self._seed}/random/{index}")
        chosen = rng.sample(self._pools, min(len(self._pools), rng.choice((2, 2, 3))))
        changes: list[_Change] = []
        for site, valid, every in sorted(chosen, key=lambda pool: -len(pool[0].path)):
            edits = valid if valid and rng.random() < _SHARE_VALID else every
            edit = edits[int(len(edits) * rng.random() ** 2)]  # Favours the telling ones.
            if not changes or site.path != changes[-1][0].path:
                changes.append((site, edit))
        return _mutation(rng.choice(self._bases), tuple(changes))

    @cached_property
    def _bases(self) -> list[Json]:
        bases = [self._base] * (_BASES // 3)
        with suppress(SchemaError):
            bases += self._schema.examples(self._seed, _BASES)
        return bases

    @cached_property
    def _pools(self) -> list[tuple[Site, list[Edit], list[Edit]]]:
        """Leaves out what would undo the other changes or multiply their size, where there are others."""
        pools = []
        for site, edits in self._edits.items():
            every = [edit for edit in edits if edit.category is not Category.NESTING]
            if not site.path and len(self._edits) > 1:
                every = [edit for edit in every if edit.likely_valid and edit.name != "empty"]
            if every:
                pools.append((site, [edit for edit in every if edit.likely_valid], every))
        return pools

    def _planned(self) -> list[tuple[_Change, ...]]:
        rounds: dict[tuple[Rank, int], list[tuple[_Change, ...]]] = defaultdict(list)
        for site, edits in self._edits.items():
            turns: Counter[Rank] = Counter()
            for edit in edits:
                rounds[edit.rank, turns[edit.rank]].append(((site, edit),))
                turns[edit.rank] += 1
        for number, pair in enumerate(islice(self._pairs(), MAX_PAIRS)):
            rounds[Rank.HIGH if number < MAX_PAIRS // 4 else Rank.MIDDLE, number // 8].append(pair)
        return [case for key in sorted(rounds) for case in rounds[key]][:MAX_CASES]

    def _pairs(self) -> Iterator[tuple[_Change, _Change]]:
        """Each enum value and boolean, with the most telling valid values of the fields beside and below."""
        switches: dict[Site, list[_Change]] = defaultdict(list)
        for site, edits in self._edits.items():
            values = [e for e in edits if e.category is Category.ORDINARY and e.name.startswith("=")]
            if site.parent and len(values) > 1:
                switches[site.parent] += [(site, edit) for edit in values[:_PAIRED_SWITCHES]]
        telling = {
            site: [edit for edit in edits if _is_worth_pairing(edit)] for site, edits in self._edits.items()
        }
        order = {site: number for number, site in enumerate(self._edits)}
        for distance in (2, 3):
            for turn in range(_PAIRED_EDITS):
                for site, edits in telling.items():
                    if turn >= len(edits) or len(site.lineage) < distance:
                        continue
                    for switch in switches.get(site.lineage[-distance], ()):
                        mirrored = edits[turn].name.startswith("=") and order[site] < order[switch[0]]
                        if switch[0].path != site.path[: len(switch[0].path)] and not mirrored:
                            yield switch, (site, edits[turn])


def _is_worth_pairing(edit: Edit) -> bool:
    is_a_value = edit.name != "ordinary" and edit.category is not Category.INJECTION
    return edit.rank is Rank.FIRST and edit.likely_valid and is_a_value


def _mutation(call: Json, changes: tuple[_Change, ...]) -> Mutation:
    origin = call
    for site, edit in changes:
        call = site.changed(call, partial(edit.make, site))
    return Mutation(
        value=call,
        path=changes[-1][0].path,
        category=changes[0][1].category if len(changes) == 1 else Category.COMBINATION,
        name="+".join(edit.name for _, edit in changes),
        description=" and ".join(_described(*change) for change in changes),
        origin=origin,
    )


def _described(site: Site, edit: Edit) -> str:
    place = brief(pointer(site.path), 120) if site.path else "arguments"
    if edit.name.startswith("="):
        return f"{place} set to {edit.name[1:]}"
    return f"{place}: {edit.name} ({edit.category})"
