"""Fills in a step's links: new names, and values from the replies to earlier steps of its case."""

import contextlib
import random

from farm.client import Reply
from farm.jsontext import Json
from farm.schema.values import replaced
from workers.calls import NAME_PREFIX, Scope
from workers.calls.templates import as_json, as_text
from workers.fuzz.cases.parts import SCRIPTS
from workers.fuzz.cases.steps import Step
from workers.fuzz.cases.stores import CHANGED, KEY, LONG_TEXTS, WRITTEN
from workers.fuzz.execute.transcript import Exchange


class CaseScope(Scope):
    """For one play of a case. `${worker_tag}` is given, and the same in all, so what it names is made over again."""

    __slots__ = ()

    def __missing__(self, name: str) -> Json:
        if name == "n":
            return self.setdefault(name, random.randrange(10**6, 10**9))
        return SCRIPTS * LONG_TEXTS[name] if name in LONG_TEXTS else super().__missing__(name)

    def for_a_write(self, step: Step, earlier_writes: int) -> "CaseScope":
        """Itself, or for a step that writes a marker, a copy with a new one. Markers sort in their order."""
        if not step.links or step.variables.isdisjoint((WRITTEN, KEY, *LONG_TEXTS)):
            return self
        key = f"{self['tag']}m{earlier_writes:02}"
        return CaseScope(self | {KEY: key, WRITTEN: NAME_PREFIX + key, CHANGED: f"{NAME_PREFIX}x{key}"})

    def marker_in(self, step: Step) -> str:
        if CHANGED in step.variables:
            return str(self[CHANGED])
        return str(self[WRITTEN]) if WRITTEN in step.variables and step.action != "follow-up" else ""

    def params_of(self, step: Step) -> Json:
        """A link that cannot be followed leaves its argument as it is."""
        params = step.params
        for link in step.live_links:
            with contextlib.suppress(LookupError, TypeError, ValueError):
                value, path = self.fill(link.template), ("arguments", *link.path)
                params = replaced(
                    params, path, as_text(value) if isinstance(link.seen, str) else as_json(value)
                )
        return params

    def save_from(self, exchange: Exchange) -> None:
        if exchange.step.save and exchange.succeeded and exchange.reply:
            with contextlib.suppress(ValueError):  # A path from a damaged report.
                self.save(exchange.step.save, Reply(exchange.reply, None, 0))
