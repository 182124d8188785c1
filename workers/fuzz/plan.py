"""How to call one subject, as learned before the sweep, and the cases that follow from that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from farm.jsontext import HugeNumber, Json
from farm.protocol.messages import as_object
from farm.schema import ABSENT, Category, Mutator
from farm.schema.values import Path
from workers.fuzz.steps import CHECK, Case, Link, Step
from workers.fuzz.subjects import Subject

_LONG_WAIT_SECS = 1.0
_BRIEF_WAIT_SECS = 0.02
_TICK_SECS = 0.002
_REPEATS = ("steps", "times", "repeat", "repeats", "iterations", "ticks")
_PATIENCE_WITH_A_LONG_WAIT_SECS = 0.2


@dataclass(frozen=True, slots=True)
class Wait:
    """An argument that was seen to make the tool wait for as long as it says."""

    name: str
    unit_secs: float
    default: Json = None

    def secs_asked(self, arguments: Json) -> float:
        value = as_object(arguments).get(self.name)
        value = self.default if value is None else value
        try:
            return float(value.text if isinstance(value, HugeNumber) else value) * self.unit_secs
        except OverflowError:
            return float("inf")
        except (TypeError, ValueError):
            return 0.0


@dataclass(frozen=True, slots=True)
class Plan:
    subject: Subject
    base: Json
    """The arguments that cases are made from."""
    works: bool = False
    """They were accepted, and showed no fault of this subject's own."""
    secs: float = 0
    """How long that took."""
    setup: tuple[Step, ...] = ()
    """Calls that make the state which it needs."""
    links: tuple[Link, ...] = ()
    wait: Wait | None = None
    echo: Path | None = None
    """A string argument that comes back in the reply."""
    asks: bool = False
    """It makes requests of the client."""

    def step(self, arguments: Json) -> Step:
        return Step("request", self.subject.method, self.subject.params(arguments), links=self.links)

    def asks_to_wait(self, arguments: Json) -> bool:
        if self.wait is None:
            return False
        # Each step of a tool that waits takes a tick of its timer, however short the wait.
        ticks = (Wait(name, _TICK_SECS) for name in as_object(arguments) if name in _REPEATS)
        return any(wait.secs_asked(arguments) > _LONG_WAIT_SECS for wait in (self.wait, *ticks))

    def case(self, arguments: Json, category: str, description: str, origin: Json = None) -> Case | None:
        params = self.subject.params(arguments)
        if params is None:
            return None
        steps: tuple[Step, ...] = (Step("request", self.subject.method, params, links=self.links),)
        if self.asks_to_wait(arguments):
            # Doing as it was asked is no hang, as long as the server goes on answering others.
            secs = _PATIENCE_WITH_A_LONG_WAIT_SECS
            steps = (
                Step("request", self.subject.method, params, secs=secs, expect="anything", links=self.links),
            )
        elif not isinstance(arguments, dict) and arguments is not ABSENT:
            steps += (CHECK,)  # These are known to pass, and to spoil every request after them.
        return Case(self.setup + steps, category, description, self.subject.label, arguments, origin)


class Cases(Protocol):
    """Each case is a pure function of its index. None is one that is not worth sending."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Case | None: ...


class ArgumentCases:
    """The systematic pass, whose length this has, then random cases without end."""

    def __init__(self, plan: Plan, seed: int) -> None:
        self._plan = plan
        self._mutator = Mutator(plan.subject.schema, seed, plan.base, read_only=plan.subject.read_only)

    def __len__(self) -> int:
        return len(self._mutator)

    def __getitem__(self, index: int) -> Case | None:
        beyond = index - len(self._mutator)
        mutation = self._mutator.systematic(index) if beyond < 0 else self._mutator.random(beyond)
        arguments, wait = mutation.value, self._plan.wait
        # The systematic pass has tried the long waits, and each more would only cost time.
        if (
            wait
            and mutation.category is Category.COMBINATION
            and wait.secs_asked(arguments) > _BRIEF_WAIT_SECS
        ):
            arguments = {**arguments, wait.name: self._plan.base.get(wait.name, wait.default)}
        return self._plan.case(arguments, str(mutation.category), mutation.description, mutation.origin)


def cases_of(source: Plan | Sequence[Case], seed: int) -> Cases:
    return ArgumentCases(source, seed) if isinstance(source, Plan) else source
