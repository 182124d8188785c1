"""Fills in a step's links: new names, and values from the replies to earlier steps of its case."""

import contextlib
import random
import uuid
from collections.abc import Callable, Sequence
from functools import partial

from farm.client import Reply
from farm.jsontext import Json, JsonObject
from farm.schema.values import at, replaced
from workers.calls import NAME_PREFIX, new_tag
from workers.calls.paths import MISSING, pick
from workers.calls.templates import as_json, as_text, fill, references
from workers.fuzz.cases.earlier_ids import EARLIER_REPLY, id_in
from workers.fuzz.cases.parts import SCRIPTS
from workers.fuzz.cases.steps import Link, Step
from workers.fuzz.cases.stores import CHANGED, KEY, LONG_TEXTS, WRITTEN
from workers.fuzz.execute.stored_links import harvest
from workers.fuzz.execute.transcript import Exchange

_NEW: dict[str, Callable[[], Json]] = {
    "tag": lambda: new_tag(5),
    "n": lambda: random.randrange(10**6, 10**9),
    "uuid": lambda: str(uuid.uuid4()),
}
_NEW |= {name: partial(str.__mul__, SCRIPTS, repeats) for name, repeats in LONG_TEXTS.items()}
_WORKER_TAG = new_tag(5)


class Linker:
    """For one play of a case. `${worker_tag}` is the same in all, so that what it names is made over again."""

    def __init__(self) -> None:
        self._values: JsonObject = {"worker_tag": _WORKER_TAG}
        self.writes: list[tuple[Linker, Exchange]] = []
        """The marked writes so far, each with its own variables."""

    def for_a_write(self, step: Step) -> "Linker":
        """Itself, or for a step that writes a marker, a copy with a new one. Markers sort in their order."""
        if not step.links:
            return self
        names = {name for link in step.links for name in references(link.template)}
        if names.isdisjoint((WRITTEN, KEY, *LONG_TEXTS)):
            return self
        copy, number = Linker(), f"{self._look_up('tag')}m{len(self.writes):02}"
        copy._values = self._values | {
            KEY: number,
            WRITTEN: NAME_PREFIX + number,
            CHANGED: f"{NAME_PREFIX}x{number}",
        }
        return copy

    def marker_in(self, step: Step) -> str:
        names = {name for link in step.links for name in references(link.template)}
        written = CHANGED in names or (WRITTEN in names and step.action != "follow-up")
        return str(self._values[CHANGED if CHANGED in names else WRITTEN]) if written else ""

    def params_of(self, step: Step, earlier: Sequence[Exchange]) -> Json:
        """A link that cannot be followed leaves its argument as it is."""
        params = step.params
        for link in step.links:
            path = ("arguments", *link.path)
            with contextlib.suppress(LookupError, TypeError, ValueError):
                if type(old := at(params, path)) is type(link.seen) and old == link.seen:
                    value = self._follow(link, earlier)
                    params = replaced(
                        params, path, as_text(value) if isinstance(old, str) else as_json(value)
                    )
        return params

    def save(self, step: Step, exchange: Exchange) -> None:
        for name, path in step.save if exchange.succeeded and exchange.reply else ():
            with contextlib.suppress(LookupError, ValueError):
                if (value := pick(Reply(exchange.reply or {}, None, 0), path, self._look_up)) is not MISSING:
                    self._values[name] = value

    def _follow(self, link: Link, earlier: Sequence[Exchange]) -> Json:
        if link.template:
            return fill(link.template, self._look_up)
        if link.source == EARLIER_REPLY:
            makers = (
                e for e in earlier if e.succeeded and all(k.source != EARLIER_REPLY for k in e.step.links)
            )
            return [found for each in makers if (found := id_in(each.text, link.key))][-1]
        sources = [each for each in earlier if each.succeeded and each.params.get("name") == link.source]
        return harvest(sources[-1])[link.key]

    def _look_up(self, name: str) -> Json:
        if name not in self._values:
            self._values[name] = _NEW[name]()
        return self._values[name]
