"""Fuzz cases that put a dictionary's words into a call, also into JSON inside its strings."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from random import Random

from farm import jsontext
from farm.jsontext import Json
from farm.meaning.harmless import harmless_word, is_harmless, takes_words
from farm.schema.canaries import CANARIES
from farm.schema.edits import Category
from farm.schema.mutator import Mutation
from farm.schema.schema import Schema
from farm.schema.sites import Site, find_sites
from farm.schema.splices import EMPTY_JSON, Word, likely_splices, other_splices
from farm.schema.values import Path, brief, pointer, replaced

_INSIDE = -1
"""As a step of a path: into the JSON that a string holds."""
_MAX_PLACES = 80
_MAX_INNER_PLACES = 24
_WORDS_TOGETHER = 4
_KEYS_TOGETHER = 20
_OTHER_SPLICES_WAIT = 4
_ODD_VALUES_WAIT = 3
# What the schema's own mutations cannot do: they replace a whole string, and with it what got it this far.
_ODD_VALUES: tuple[Json, ...] = (0, -1, "", None, [], {}, True, 1e308, "a", [None])
_ENDINGS = ("", "0", "-1", "a")
_CANARIES = [c.payload for c in CANARIES if c.evidence and not c.only_for_readers]
_TRAVERSAL = next(payload for payload in _CANARIES if payload.startswith("../"))


@dataclass(frozen=True, slots=True)
class _Opening:
    site: Site
    inner: Path
    """From the site's value, where the schema says nothing more."""
    value: Json


class DictionaryMutator:
    """Each case is a pure function of the arguments given here and its index.

    `words` are the likeliest first. A path in `kept` is changed only if there is no other.
    """

    def __init__(
        self,
        schema: Schema,
        seed: int,
        base: Json,
        words: Sequence[Word],
        kept: Collection[Path] = (),
        *,
        read_only: bool = False,
    ) -> None:
        self._seed, self._base, self._read_only = seed, base, read_only
        self._words = self._harmless(words)
        sites = [
            s for s in find_sites(schema.model.root, base, seed) if takes_words(s.name, s.format, read_only)
        ]
        places = list(islice((place for site in sites for place in _places_at(site)), _MAX_PLACES))
        self._places = [place for place in places if place.site.path not in kept] or places
        self._unmade = self._in_order()
        self._made: list[tuple[_Opening, Json]] = []

    def systematic(self, index: int) -> Mutation | None:
        """One change. None once they have all been made."""
        self._made += islice(self._unmade, max(0, index + 1 - len(self._made)))
        return self._mutation([self._made[index]]) if index < len(self._made) else None

    def random(self, index: int, dictionary: Sequence[Word]) -> Mutation | None:
        """Up to four changes, with words from `dictionary` too."""
        rng = Random(f"{self._seed}/dictionary/{index}")
        changes: dict[int, Json] = {}
        for _ in range(rng.choice((1, 2, 2, 3, 4)) if self._places else 0):
            words = [self._pick(rng, dictionary) for _ in range(_WORDS_TOGETHER)]
            number = rng.randrange(len(self._places))
            place = self._places[number]
            old, usable = changes.get(number, place.value), self._harmless(words)
            splice = rng.choice((likely_splices, likely_splices, other_splices))
            values = splice(old, usable, bool(place.inner)) if usable else ()
            if allowed := [value for value in values if self._allows(place, value)]:
                changes[number] = rng.choice(allowed)
        return self._mutation([(self._places[n], value) for n, value in changes.items()]) if changes else None

    def _pick(self, rng: Random, dictionary: Sequence[Word]) -> Word:
        words = self._words if self._words and rng.random() < 0.6 else dictionary or self._words or ["a"]
        return words[int(len(words) * rng.random() ** (3 if words is self._words else 1))]

    def _harmless(self, words: Sequence[Word]) -> list[Word]:
        checked = (harmless_word(word, self._read_only) if isinstance(word, str) else word for word in words)
        return [word for word in checked if word is not None]

    def _allows(self, place: _Opening, value: Json) -> bool:
        old = [text for _, text in jsontext.walk(place.value) if isinstance(text, str)]
        new = (text for _, text in jsontext.walk(value) if isinstance(text, str) and text not in old)
        return all(is_harmless(text, place.site.name, place.site.format, self._read_only) for text in new)

    def _in_order(self) -> Iterator[tuple[_Opening, Json]]:
        made = {(id(place), repr(place.value)) for place in self._places}
        for turn in range(max(len(self._words) + _OTHER_SPLICES_WAIT, len(_CANARIES) + _ODD_VALUES_WAIT)):
            for place in self._places:
                for value in self._values(place, turn):
                    if (key := (id(place), repr(value))) not in made:
                        made.add(key)
                        yield place, value

    def _values(self, place: _Opening, turn: int) -> Iterator[Json]:
        old, free = place.value, bool(place.inner)
        expects_json = "{}" in self._words or (isinstance(old, str) and old.startswith(("{", "[")))
        if (
            isinstance(old, str)
            and turn == (0 if expects_json else _ODD_VALUES_WAIT)
            and self._allows(place, "{}")
        ):
            yield from EMPTY_JSON
        if isinstance(old, dict) and turn == 0:  # A validator names all the keys that it misses at once.
            keys = [word for word in self._words[:_KEYS_TOGETHER] if isinstance(word, str)]
            yield dict.fromkeys(keys, "An ordinary text") | old
            yield from (dict.fromkeys(keys, member) | old for member in list(old.values())[:1])
        for splice, first in ((likely_splices, turn), (other_splices, turn - _OTHER_SPLICES_WAIT)):
            if 0 <= first < len(self._words):
                values = splice(old, self._words[first : first + _WORDS_TOGETHER], free)
                yield from (value for value in values if self._allows(place, value))
        if isinstance(old, str) and turn == 1 and "/" in old and "://" not in old:
            yield f"{old.rpartition('/')[0]}/{_TRAVERSAL}"  # It passes a check of how the path begins.
        if (odd := turn - _ODD_VALUES_WAIT) >= 0:
            yield from _ODD_VALUES[2 * odd : 2 * odd + 2] if free else ()
            if isinstance(old, str) and (free or any(old.startswith(str(word)) for word in self._words)):
                yield from (old + ending for ending in (*_ENDINGS[odd : odd + 1], *_CANARIES[odd : odd + 1]))

    def _mutation(self, changes: list[tuple[_Opening, Json]]) -> Mutation:
        call = self._base
        for place, value in changes:
            # An earlier change may have taken the place away.
            with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
                call = place.site.changed(call, partial(_put, place.inner, value))
        said = (
            f"{brief(pointer(place.site.path), 120)} set to {brief(repr(value), 60)}"
            for place, value in changes
        )
        return Mutation(
            call, changes[-1][0].site.path, Category.COMBINATION, "dictionary", " and ".join(said), self._base
        )


def _places_at(site: Site) -> Iterator[_Opening]:
    shape = site.shape
    if (
        shape.choices is not None
        or shape.kind in ("boolean", "null")
        or (shape.kind == "object" and shape.names)
    ):
        return
    inner = (
        list(islice(_inner_values(site.value, ()), _MAX_INNER_PLACES))
        if shape.kind in ("string", "object")
        else []
    )
    if not (inner and shape.kind == "string"):  # A word beside its JSON would only spoil that.
        yield _Opening(site, (), site.value)
    yield from (_Opening(site, path, value) for path, value in inner)


def _inner_values(value: Json, path: Path) -> Iterator[tuple[Path, Json]]:
    members: list[tuple[str | int, Json]] = []
    if isinstance(value, dict | list):
        members = list(value.items() if isinstance(value, dict) else enumerate(value))
    elif isinstance(value, str) and value.startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            members = [(_INSIDE, jsontext.loads(value))]
    for step, member in reversed(members):  # The last to be added is the likeliest to matter next.
        yield (*path, step), member
        yield from _inner_values(member, (*path, step))


def _put(path: Path, new: Json, old: Json) -> Json:
    if not path:
        return new
    if path[0] == _INSIDE:
        return jsontext.dumps(_put(path[1:], new, jsontext.loads(old))).decode()
    return replaced(old, path[:1], _put(path[1:], new, old[path[0]]))
