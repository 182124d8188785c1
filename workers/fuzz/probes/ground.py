"""What probes are built from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from farm import jsontext
from farm.jsontext import Json, JsonObject
from farm.protocol import requests
from farm.protocol.revisions import MODERN
from farm.schema.schema import best_effort_schema
from workers.fuzz.conversation import envelope
from workers.fuzz.habits import asking_for
from workers.fuzz.plan import Plan
from workers.fuzz.steps import CHECK, Case, Step

_NOTICEABLY_SLOW_SECS = 0.04
_MAX_SLOW_TOOLS = 3


@dataclass(frozen=True, slots=True)
class SlowCall:
    plan: Plan
    arguments: Json
    secs: float

    def started(self, session: int = 0, count: int = 1) -> tuple[Step, ...]:
        params = self.plan.subject.params(self.arguments)
        start = Step("start", "tools/call", params, session=session, count=count, links=self.plan.links)
        return (*self.plan.setup, start)


@dataclass(frozen=True)
class Ground:
    revision: str
    transport: str
    plans: Sequence[Plan]
    """Of the tools that may be called, and that accepted a call."""
    resources: Sequence[str] = ()
    capabilities: JsonObject = field(default_factory=dict)
    watch_secs: float = 0
    """How much longer to watch a server after a call or session has been ended."""
    _ids: Iterator[int] = field(default_factory=lambda: iter(range(7001, 2**20)))

    @property
    def modern(self) -> bool:
        return self.revision == MODERN

    @property
    def ordinary(self) -> tuple[str, JsonObject]:
        """A request that succeeds: a call of the first tool that needs no other, if there is one."""
        plan = self._plainest
        return ("tools/call", plan.step(plan.base).params) if plan else ("tools/list", {})

    @property
    def _plainest(self) -> Plan | None:
        plans = (plan for plan in self.plans if not plan.setup)
        return min(plans, key=lambda plan: (plan.secs > 1, not plan.subject.read_only), default=None)

    def damaged(self, message: JsonObject) -> Step:
        """A damaged ordinary request, which may yet be served, and should then not overlap the next."""
        secs = 0.08 + 2 * self._plainest.secs if self._plainest else 0
        return Step("raw", text=raw(message).text, secs=round(secs, 1), expect="anything")

    def message(self, method: str | None = None, params: Json = None) -> JsonObject:
        """A proper request with an id of its own, to be damaged."""
        if method is None:
            method, params = self.ordinary
        return envelope(self.revision, method, params, next(self._ids))

    def notification(self, method: str, params: Json) -> Json:
        return jsontext.loads(requests.notification(method, params))

    def slow_calls(self, choices_secs: tuple[float, ...]) -> list[SlowCall]:
        """Calls that run for long enough to be interrupted."""
        calls = []
        for plan in self.plans:
            schema = best_effort_schema(plan.subject.schema, 0) if plan.wait else None
            if plan.wait and schema and (arguments := asking_for(plan.base, plan.wait, schema, choices_secs)):
                calls.append(SlowCall(plan, arguments, plan.wait.secs_asked(arguments)))
        slowest = sorted(
            (plan for plan in self.plans if not plan.wait), key=lambda plan: -round(plan.secs, 1)
        )
        calls += [
            SlowCall(p, p.base, round(p.secs + 0.05, 1)) for p in slowest if p.secs > _NOTICEABLY_SLOW_SECS
        ]
        return calls[:_MAX_SLOW_TOOLS]


def raw(message: Json, expect: Literal["reply", "anything", "survival"] = "anything") -> Step:
    return Step("raw", text=jsontext.dumps(message).decode(), expect=expect)


def probe(group: str, description: str, *steps: Step, subject: str | None = None) -> Case:
    return Case((*steps, CHECK), group, description, subject)


def without(message: JsonObject, member: str) -> JsonObject:
    return {key: value for key, value in message.items() if key != member}
