"""A flow's steps, made ready ahead: requests with holes for their variables, and checks that build little."""

from collections.abc import Callable, Iterator
from itertools import cycle, takewhile
from operator import itemgetter
from typing import Any, TypeAlias

import msgspec

from farm import jsontext
from farm.client.session import Session
from farm.jsontext import Json, JsonObject
from farm.protocol.messages import DECODE_ERRORS, ResultStatus
from farm.protocol.requests import Request, RequestForm
from farm.protocol.tracing import with_new_trace
from workers.calls import Scope
from workers.calls.paths import BY_PATTERN, MISSING, Having, descend, pick_by_pattern, split_path
from workers.calls.templates import Slot, as_text, compile_fill
from workers.storm.checks import is_same, mismatch
from workers.storm.delta import Tally
from workers.storm.plan import Expectation, FlowStep, Plan
from workers.storm.text_errors import TextScreen

_Picker: TypeAlias = Callable[[ResultStatus, bytes, Scope], Json]
_one_level: Callable[[Any], Any] = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode


class Variant:
    """One of the params that a step sends in turn."""

    __slots__ = ("_build", "_forms", "_holes", "_params", "_step", "_traced", "screen")

    def __init__(self, step: FlowStep, params: JsonObject, plan: Plan) -> None:
        self.screen = TextScreen(plan.access.error_text, step.method)
        self._step, self._params, self._traced = step, params, plan.traceparent
        self._holes: list[Callable[[JsonObject], Json]] = []
        self._build = _builder(params, self._holes) if step.templated else None
        self._forms: dict[str, Request | RequestForm | None] = {}
        """By revision. None where it cannot be encoded ahead."""

    def request(self, session: Session, values: Scope) -> Request:
        try:
            form = self._forms[session.revision]
        except KeyError:
            form = self._forms[session.revision] = self._encode_ahead(session)
        if isinstance(form, Request):
            return form
        if form is not None:
            return form.filled(self._holes, values)
        params = self._build([hole(values) for hole in self._holes]) if self._build else self._params
        return self.afresh(session, params, values)

    def afresh(self, session: Session, params: JsonObject, values: Scope) -> Request:
        sent = with_new_trace(params) if self._traced else params
        headers = self._step.headers_for(params) + self._step.own_headers(values.__getitem__)
        session.longest_wait_secs = max(session.longest_wait_secs, self._step.timeout_secs or 0)
        return session.prepare(self._step.method, sent, headers)

    def _encode_ahead(self, session: Session) -> Request | RequestForm | None:
        marked = self._build([RequestForm.HOLE] * len(self._holes)) if self._build else self._params
        beside_arguments = {key: value for key, value in marked.items() if key != "arguments"}
        # A variable there may have to go into a header too.
        if (
            self._traced
            or self._step.headers
            or (self._holes and (self._step.mirrors or RequestForm.HOLE in str(beside_arguments)))
        ):
            return None
        request = self.afresh(session, marked, Scope())
        return RequestForm(request, self._build) if self._build else request


class CompiledStep:
    __slots__ = ("_checks", "_is_read", "_needs_whole", "_saves", "following", "step", "tally", "variants")

    def __init__(
        self,
        step: FlowStep,
        plan: Plan,
        tally: Tally,
        first_variant: int,
        following: "CompiledStep | None" = None,
    ) -> None:
        self.step, self.tally, self.following = step, tally, following
        self.variants = cycle([Variant(step, params, plan) for params in step.variants_from(first_variant)])
        self._needs_whole = bool(step.paging or (step.expect and step.expect.error))
        self._is_read = step.expect is None
        self._checks = tuple(_checks(step.expect)) if step.expect else ()
        self._saves = tuple((name, _picker(path)) for name, path in step.save.items())

    def passes(
        self, result: ResultStatus, raw: bytes, request: Request, screen: TextScreen, values: Scope
    ) -> bool:
        """Whether a successful reply surely passes, with its variables saved. If not, `settle` has the word."""
        if self._needs_whole:
            return False
        if self._is_read and result != screen.passed and not screen.passes(result, request):
            return False
        try:
            for check in self._checks:
                if not check(result, raw, values):
                    return False
            for name, picker in self._saves:
                if (value := picker(result, raw, values)) is MISSING:
                    return False
                values[name] = value
        except (*DECODE_ERRORS, LookupError, TypeError):
            return False
        return True


def _builder(value: Json, holes: list[Callable[[JsonObject], Json]]) -> Callable[[list[Json]], Json] | None:
    """Adds the template's holes to the list. Returns what makes it whole from their values, if it has any."""
    if isinstance(value, Slot) or (isinstance(value, str) and "${" in value):
        holes.append(compile_fill(value))
        return itemgetter(len(holes) - 1)
    if not isinstance(value, dict | list):
        return None
    members = value.items() if isinstance(value, dict) else enumerate(value)
    parts = [(key, part) for key, member in members if (part := _builder(member, holes))]

    def build(found: list[Json]) -> Json:
        whole = value.copy()
        for key, part in parts:
            whole[key] = part(found)
        return whole

    return build if parts else None


def _checks(expect: Expectation) -> Iterator[Callable[[ResultStatus, bytes, Scope], bool]]:
    if (text := expect.contains) is not None and "${" not in text:
        yield lambda result, raw, values: text in result.text()
    elif expect.contains is not None:
        part = compile_fill(expect.contains)
        yield lambda result, raw, values: as_text(part(values)) in result.text()
    if (pattern := expect.matches) is not None:
        yield lambda result, raw, values: mismatch(pattern, result.text()) is None
    for path, template in expect.equals.items():
        yield _equality(_picker(path), template)


def _equality(picker: _Picker, template: Json) -> Callable[[ResultStatus, bytes, Scope], bool]:
    wanted = compile_fill(template)
    return lambda result, raw, values: is_same(template, wanted(values), picker(result, raw, values))


def _picker(path: str) -> _Picker:
    """Like `pick`, but it only skims what lies beside the path. It may raise where `pick` would find more."""
    if path.startswith(BY_PATTERN):
        return lambda result, raw, values: pick_by_pattern(result.text(), path, values.__getitem__)
    root, *keys = split_path(path)
    if root == "text":
        return lambda result, raw, values: result.text()
    keys = keys if root == "json" else [root, *keys]
    skimmed = list(takewhile(lambda key: not isinstance(key, Having), keys))
    rest = keys[len(skimmed) :]

    def picker(result: ResultStatus, raw: bytes, values: Scope) -> Json:
        part: Any = raw if root != "json" else result.structuredContent or result.text().encode()
        for key in skimmed:
            part = _one_level(part)[key]
        value = jsontext.loads(str(part, "utf-8"))
        if rest:
            return descend(value, rest, values.__getitem__)
        return MISSING if value is None and not skimmed else value  # A null stands for no structured content.

    return picker
