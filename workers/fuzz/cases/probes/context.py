"""What probes are built from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from typing import Literal

from msgspec.structs import replace

from farm import jsontext
from farm.client import Tool
from farm.jsontext import Json, JsonObject
from farm.meaning import Effect
from farm.meaning.profile import things_in
from farm.meaning.promises import shows_activity
from farm.protocol import requests
from farm.protocol.messages import as_object
from farm.protocol.revisions import MODERN
from workers.fuzz.cases.messages import envelope
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.scenes import Scene
from workers.fuzz.cases.steps import CHECK, Case, CaseKind, Step
from workers.fuzz.cases.stores import Store
from workers.learn.arguments import Argument, Signature

_NOTICEABLY_SLOW_SECS = 0.04
_MAX_SLOW_TOOLS = 3
_QUICK_SECS = 0.5
_IDS_OF_THE_ENVELOPE = 1000
"""Its probes are made before there are plans, and may share a session with the others."""


@dataclass(frozen=True, slots=True)
class WaitingCall:
    plan: SubjectPlan
    arguments: Json
    secs: float

    def started(self, session: int = 0, count: int = 1) -> tuple[Step, ...]:
        return (*self.plan.setup, self.plan.step(self.arguments, "start", session=session, count=count))


@dataclass(frozen=True)
class ProbeContext:
    revision: str
    transport: str
    plans: list[SubjectPlan]
    """Of the tools that may be called, and that accepted a call."""
    resources: Sequence[str] = ()
    capabilities: JsonObject = field(default_factory=dict)
    watch_secs: float = 0
    """How much longer to watch a server after a call or session has been ended."""
    leak_scale: float = 1
    """The share of their usual time that the leak probes get, in a short run."""
    stores: Sequence[Store] = ()
    has_second_user: bool = False
    shared_tools: Sequence[str] = ()
    """Patterns for the tools whose objects are shared between users on purpose."""
    tools: Mapping[str, Tool] = field(default_factory=dict)
    refused: list[SubjectPlan] = field(default_factory=list)
    """Of the tools that accepted no call."""
    may_write: bool = False
    _signatures: dict[str, Signature] = field(default_factory=dict)
    _ids: Iterator[int] = field(default_factory=partial(count, 7001))

    @property
    def modern(self) -> bool:
        return self.revision == MODERN

    @property
    def ordinary(self) -> tuple[str, JsonObject]:
        """A request that succeeds: a call of a quick tool that needs no other, if there is one."""
        plan = self._plainest
        return ("tools/call", plan.call.params) if plan else ("tools/list", {})

    @property
    def _plainest(self) -> SubjectPlan | None:
        plans = (plan for plan in self.plans if not plan.setup)
        return min(
            plans,
            key=lambda plan: (plan.secs > _NOTICEABLY_SLOW_SECS, plan.secs > 1, not plan.subject.read_only),
            default=None,
        )

    @cached_property
    def readers(self) -> list[SubjectPlan]:
        """By their words, or by what they gave back."""
        proven = {read.calls for store in self.stores for read in store.reads}
        return [plan for plan in self.plans if plan.effect is Effect.READS or plan.subject.name in proven]

    def signature(self, plan: SubjectPlan) -> Signature:
        if (name := plan.subject.name) not in self._signatures:
            self._signatures[name] = Signature(self.tools[name], 0, things_in(self.tools.values()))
        return self._signatures[name]

    def arguments_of(self, plan: SubjectPlan) -> list[Argument]:
        """Those that lie in no object or array."""
        return [each for each in self.signature(plan).arguments if len(each.path) == 1]

    def scene_of(self, plan: SubjectPlan) -> Scene:
        return Scene.of(plan.setup, self.plans)

    def scene_after(self, plan: SubjectPlan) -> Scene:
        return Scene.of((*plan.setup, plan.call), self.plans)

    def scene_with_things_for(self, plan: SubjectPlan) -> Scene:
        """Its own set-up or, if it needs none, one that makes a thing of its kind."""
        if plan.setup:
            return self.scene_of(plan)
        nouns, name = self.signature(plan).nouns, plan.subject.name
        makers = [store.writer for store in self.stores if any(read.calls == name for read in store.reads)]
        makers += [each for each in self.plans if each.effect.makes and nouns & self.signature(each).nouns]
        return self.scene_after(makers[0]) if makers else Scene(())

    def reads_in(self, scene: Scene, plan: SubjectPlan) -> list[Step]:
        """Quick calls of other tools that would show a change there, the likeliest first."""
        nouns, makers = self.signature(plan).nouns, {step.calls for step in scene.steps}
        proven = {read.calls for store in self.stores if store.write.calls in makers for read in store.reads}
        ranked = []
        for other in self.readers + [each for each in self.refused if each.subject.name in proven]:
            name, will_do = other.subject.name, other.secs < _QUICK_SECS and not other.is_simulated
            if other is not plan and will_do and not shows_activity(name) and (step := scene.aim(other)):
                rank = (
                    name in proven,
                    bool(nouns & self.signature(other).nouns),
                    bool(step.links),
                    not other.base,
                )
                ranked.append((rank, replace(step, expect="survival", save=())))
        return [step for _, step in sorted(ranked, key=lambda each: each[0], reverse=True)]

    def damaged(self, message: JsonObject) -> Step:
        """A damaged ordinary request, which may yet be served, and should then not overlap the next."""
        secs = 0.08 + 2 * self._plainest.secs if self._plainest else 0
        return replace(raw(message), secs=round(secs, 1))

    def message(self, method: str | None = None, params: Json = None) -> JsonObject:
        """A proper request with an id of its own, to be damaged."""
        if method is None:
            method, params = self.ordinary
        return envelope(
            self.revision, method, params, next(self._ids) + _IDS_OF_THE_ENVELOPE * bool(self.plans)
        )

    def notification(self, method: str, params: Json) -> Json:
        return jsontext.loads(requests.notification(method, params))

    def slow_calls(self, choices_secs: tuple[float, ...]) -> list[WaitingCall]:
        """Calls that run for long enough to be interrupted."""
        calls = []
        for plan in self.plans:
            if plan.wait and (arguments := plan.waiting(plan.wait, choices_secs)):
                calls.append(WaitingCall(plan, arguments, plan.wait.secs_asked(arguments)))
        slowest = sorted(
            (plan for plan in self.plans if not plan.wait), key=lambda plan: -round(plan.secs, 1)
        )
        calls += [
            WaitingCall(p, p.base, round(p.secs + 0.05, 1)) for p in slowest if p.secs > _NOTICEABLY_SLOW_SECS
        ]
        return calls[:_MAX_SLOW_TOOLS]


def opening(session: int) -> tuple[Step, Step]:
    return Step("connect", session=session), Step("handshake", session=session)


def raw(message: Json, expect: Literal["reply", "anything", "survival"] = "anything") -> Step:
    name = as_object(as_object(message).get("params")).get("name")
    tool = name if isinstance(name, str) else ""
    return Step("raw", text=jsontext.dumps(message).decode(), expect=expect, tool=tool)


def probe(
    group: str, description: str, *steps: Step, subject: str | None = None, kind: CaseKind = CaseKind.PROBE
) -> Case:
    return Case((*steps, CHECK), group, description, subject, kind=kind)


def promise(group: str, description: str, plan: SubjectPlan, *steps: Step) -> Case:
    return probe(str(group), description, *steps, subject=plan.subject.name, kind=CaseKind.CONTRACT)


def without(message: JsonObject, member: str) -> JsonObject:
    return {key: value for key, value in message.items() if key != member}
