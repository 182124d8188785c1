"""Lays out what was learned as one scenario: a set-up, a flow for each tool, and a teardown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

from farm.meaning import Effect
from workers.calls import NAME_PREFIX, Call
from workers.learn.arguments import UNUSED_NAME
from workers.learn.result import LearnedTool


@dataclass(slots=True)
class Layout:
    """Its calls' variables are `tag`, `n` and those that they save."""

    setup: list[Call] = field(default_factory=list)
    flows: dict[str, tuple[Call, ...]] = field(default_factory=dict)
    """By the tool that each ends with. A tool whose things another flow makes and deletes has none."""
    teardown: list[Call] = field(default_factory=list)


def lay_out(tools: Mapping[str, LearnedTool]) -> Layout:
    """Tools that only read share their things. Each writer has its own, so that none spoils another's."""
    layout, numbers = Layout(), count(1)
    readers: dict[str, str] = {}
    places: dict[tuple[str, str], int] = {}
    for name, tool in tools.items():
        lasting, repeated = (
            tool.setup[: len(tool.setup) - tool.used_up],
            tool.setup[len(tool.setup) - tool.used_up :],
        )
        chain = repr([call.new_name for call in lasting])
        owner = name if tool.call.writes else readers.setdefault(chain, name)
        names: dict[str, str] = {}
        for call in lasting:
            is_new = (owner, call.new_name) not in places
            place = places.setdefault((owner, call.new_name), len(layout.setup))
            names[call.new_name] = f"{NAME_PREFIX}${{tag}}s{place:03}"
            names |= {variable: f"${{{variable}_s{place}}}" for variable in call.save}
            renamed = _renamed(call, names)
            if is_new:
                layout.setup.append(renamed)
            else:
                layout.setup[place] = replace(renamed, save={**layout.setup[place].save, **renamed.save})
        if owner == name:
            names |= {call.new_name: UNUSED_NAME for call in tool.teardown}
            layout.teardown[:0] = [_renamed(call, names) for call in tool.teardown]
        for place, call in enumerate((*repeated, tool.call)):
            names[call.new_name] = f"{NAME_PREFIX}${{tag}}${{n}}x{place}"
        if not tool.needs_new_name:
            names[tool.call.new_name] = f"{NAME_PREFIX}${{tag}}t{next(numbers):03}"
        layout.flows[name] = tuple(_renamed(call, names) for call in (*repeated, tool.call))
    for name in _made_and_deleted(tools):
        layout.flows.pop(name, None)
    return layout


def _made_and_deleted(tools: Mapping[str, LearnedTool]) -> Iterable[str]:
    """On their own, these would make data grow without need."""
    for tool in tools.values():
        if tool.effect is Effect.DELETES and tool.reached and tool.used_up:
            maker = tool.setup[-tool.used_up].tool
            if tools[maker].effect.makes:
                yield maker


def _renamed(call: Call, names: Mapping[str, str]) -> Call:
    return call.renamed(lambda name: names.get(name, f"${{{name}}}"))
