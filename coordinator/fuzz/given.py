"""The calls of a user's scenario, as the fuzzer starts from them: the first of each tool, with what leads to it."""

import re
from collections.abc import Sequence

from coordinator.scenario import Scenario
from farm.client import Tool
from farm.jsontext import Json, JsonObject, rebuild
from farm.meaning import profile_of
from workers.calls import Call
from workers.calls.templates import BUILT_IN, Slot, as_text, escape, references, rename, whole_reference
from workers.fuzz.contract import Teardown
from workers.learn.result import LearnedTool
from workers.storm.plan import FlowStep, Traffic

_TAGGED_NAME = re.compile(r"\w*\$\{tag\}\w*")


class GivenCalls:
    def __init__(self, scenario: Scenario, traffic: Traffic, tools: Sequence[Tool]) -> None:
        names = {step.call.tool for step in scenario.steps}
        self.tools = {tool.name: tool for tool in tools if tool.name in names}
        """All that it calls."""
        self.written_out = () if scenario.generated else scenario.tools
        values = {name: value for records in traffic.feeds.values() for name, value in records[0].items()}
        self._setup = [_call(step, values) for step in traffic.setup if step.method == "tools/call"]
        self.teardowns = [
            Teardown(call, frozenset(maker.tool for maker in _needed(self._setup, [call]) or self._setup))
            for call in (_call(step, values) for step in traffic.teardown if step.method == "tools/call")
        ]
        self._flows = [
            [
                (_call(step, values), written.call.args is not None)
                for step, written in zip(flow.steps, written_flow.steps, strict=True)
                if step.method == "tools/call" and not (step.expect and step.expect.error)
            ]
            for flow, written_flow in zip(traffic.flows, scenario.flows, strict=True)
        ]

    def by_tool(self, whole_setup: bool) -> dict[str, LearnedTool]:
        """Each case makes its own set-up. Unless `whole_setup`, it is cut to what the call seems to need."""
        found: dict[str, LearnedTool] = {}
        for flow in self._flows:
            calls = [call for call, _ in flow]
            for place, (call, has_arguments) in enumerate(flow):
                setup = self._setup if whole_setup else _needed(self._setup, calls[: place + 1])
                before = (*setup, *calls[:place])
                if has_arguments and (call.tool not in found or len(before) < len(found[call.tool].setup)):
                    found[call.tool] = LearnedTool(
                        call, profile_of(self.tools[call.tool]).effect, setup=before
                    )
        return found


def _call(step: FlowStep, values: JsonObject) -> Call:
    params = step.variants[0] if step.templated else escape(step.variants[0])
    return Call(params["name"], _with_values(params["arguments"], values), "", step.save)


def _with_values(template: Json, values: JsonObject) -> Json:
    """A feed gives its first row."""

    def filled(leaf: Json) -> Json:
        if isinstance(leaf, Slot):
            return escape(leaf.shape(values[leaf.name])) if leaf.name in values else leaf
        if isinstance(leaf, str) and (name := whole_reference(leaf) or "") in values:
            return escape(values[name])
        return rename(leaf, lambda name: escape(as_text(values[name])) if name in values else f"${{{name}}}")

    return rebuild(template, filled)


def _needed(setup: Sequence[Call], calls: Sequence[Call]) -> list[Call]:
    """Those that share a variable or a tagged name with them, and those that have none, such as a login."""
    names, own = set[str]().union(*map(_names, calls)), list(map(_names, setup))
    while more := set[str]().union(*(each for each in own if each & names)) - names:
        names |= more
    return [call for call, each in zip(setup, own, strict=True) if not each or each & names]


def _names(call: Call) -> set[str]:
    variables = {*references(call.arguments), *call.save} - {*BUILT_IN, "tag"}
    return variables | set(_TAGGED_NAME.findall(repr([call.arguments, call.save])))
