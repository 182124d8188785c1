"""Reads the ways in which stored reports and corpora took a value from a reply, before each had a `save`."""

import re
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from workers.calls import Call
from workers.calls.paths import BY_PATTERN
from workers.calls.templates import escape
from workers.fuzz.cases.steps import Link, Step

_ANY_EARLIER = "an earlier reply"
_STAND_INS = ("6f0e0000-0000-4000-8000-0000000000ea", 918_273_645)
_ID = r"""[\\"'*`]{0,4}\s?[:=#][\\"'*`\s]{0,6}([\w-]{0,64}\d[\w-]{0,64})"""
_UUID = r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
# Quoted, or a path, or a word with a digit or an underscore in it, or alone on its line.
_CONSPICUOUS = (
    r"""["'`]([\w./-]+)["'`]|(?<![\w:/])([\w.-]*[/_\d][\w./-]*(?<=\w)|\w+\.\w{1,5}\b)|^(?:[-*] )?([\w-]+)$"""
)


def calls_of_format_1(calls: Sequence[Call]) -> tuple[Call, ...]:
    """Their arguments are plain values, among which a stand-in means the id in an earlier reply."""
    migrated: list[Call] = []
    makers: list[int] = []
    for place, call in enumerate(calls):
        ids = [name for name, value in call.arguments.items() if value in _STAND_INS]
        for maker in makers:
            save = {**migrated[maker].save, **{name: _id_path(name) for name in ids}}
            migrated[maker] = replace(migrated[maker], save=save)
        arguments = escape(call.arguments) | {name: f"${{{name}}}" for name in ids if makers}
        migrated.append(replace(call, arguments=arguments))
        makers += [] if ids else [place]
    return tuple(migrated)


def with_templates(stored: Sequence[Step]) -> tuple[Step, ...]:
    """A link without a template names the tool whose reply it reads, and a key to look for there."""
    steps = list(stored)
    for place, step in enumerate(stored):
        links = list(step.links)
        for number, link in enumerate(step.links):
            if link.template:
                continue
            variable = f"step_{place}_link_{number}"
            links[number] = msgspec.structs.replace(link, template=f"${{{variable}}}")
            for at in (at for at in range(place) if _gives(stored[at], link)):
                saves = ((variable, path) for path in _paths(link))
                steps[at] = msgspec.structs.replace(steps[at], save=(*steps[at].save, *saves))
        steps[place] = msgspec.structs.replace(step, links=tuple(links))
    return tuple(steps)


def _gives(step: Step, link: Link) -> bool:
    if link.source == _ANY_EARLIER:
        return all(each.source != _ANY_EARLIER for each in step.links)
    return bool(step.calls == link.source)


def _paths(link: Link) -> list[str]:
    """Of those that find a value, the last counts."""
    if link.source == _ANY_EARLIER:
        return [_id_path(link.key)]
    if position := re.fullmatch(r"#([0-9]{1,2})", link.key):
        return [rf"{BY_PATTERN}(?sm)\A(?>.*?(?|{_CONSPICUOUS})){{{int(position[1]) + 1}}}"]
    key = escape(re.escape(link.key))
    labelled = rf"""{BY_PATTERN}\b{key}(?|": ?\[?\s*"([^"]+)|"?\s*(?:[:=]|is)[\s"'\[]*([\w./-]*\w))"""
    return [labelled, f'json["{link.key}"]'] if link.key.isidentifier() else [labelled]


def _id_path(name: str) -> str:
    """The id that is labelled with this name, or else the first."""
    label = escape(re.escape(name))
    return rf"{BY_PATTERN}(?s)\A(?|.*?\b{label}{_ID}|.*?(?|(?:\b|_|(?<=[a-z])(?=I))(?i:id){_ID}|{_UUID}))"
