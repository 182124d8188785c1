"""Turns a call with variables into plain arguments, which can be mutated, and the links that fill them in."""

import zlib
from collections.abc import Iterator, Sequence

from farm.jsontext import Json, walk
from farm.schema.values import Path, replaced
from workers.calls import NAME_PREFIX, Call
from workers.calls.templates import Slot, escape, fill, references
from workers.fuzz.cases.steps import Case, Link, Step
from workers.learn.arguments import Signature

_UNUSED_NUMBER = 999_999_937
_STAND_INS: dict[str, Json] = {
    "tag": "00000",
    "worker_tag": "00001",
    "n": _UNUSED_NUMBER,
    "uuid": "6f0e0000-0000-4000-8000-00000000f0e0",
}


def with_tags(calls: Sequence[Call], fresh: Sequence[bool]) -> list[Call]:
    """With a template for each new name: one that is new in each case, or else one for each worker."""
    names = {}
    for call, is_fresh in zip(calls, fresh, strict=True):
        tag, number = "${tag}" if is_fresh else "${worker_tag}", zlib.crc32(call.new_name.encode()) % 4096
        names[call.new_name] = f"{NAME_PREFIX}{tag}{number:03x}"
    return [call.renamed(lambda name: names.get(name, f"${{{name}}}")) for call in calls]


def unlinked(template: Json, signature: Signature, earlier: Sequence[Call]) -> tuple[Json, tuple[Link, ...]]:
    """In place of each variable stands a value that fits the schema and names nothing."""
    sources = {name: call.tool for call in earlier for name in call.save}
    by_path = {argument.path: argument for argument in signature.arguments}

    def stand_in(name: str) -> Json:
        return _STAND_INS.get(name, f"{NAME_PREFIX}0new_{name}")

    plain, links = fill(template, stand_in), []
    for path, value in leaves(template):
        if not (names := list(references(value))):
            continue
        seen = fill(value, stand_in)
        if (argument := by_path.get(path)) and (not argument.fits(seen) or argument.shape.format):
            fitting = (each for each in (_STAND_INS["uuid"], _UNUSED_NUMBER) if argument.fits(each))
            seen = next(fitting, argument.generated)
        elif isinstance(value, Slot) and value.wants == "json":
            seen = _UNUSED_NUMBER
        plain = replaced(plain, path, seen)
        text = f"${{{value.name}}}" if isinstance(value, Slot) else value
        links.append(Link(path, sources.get(names[0], ""), names[0], seen, text))
    return plain, tuple(links)


def setup_step(call: Call, signature: Signature, earlier: Sequence[Call]) -> Step:
    arguments, links = unlinked(call.arguments, signature, earlier)
    params = {"name": call.tool, "arguments": arguments}
    return Step("request", "tools/call", params, links=links, save=tuple(call.save.items()))


def call_in(case: Case, earlier: Sequence[Call]) -> Call:
    """Undoes `unlinked`, for what these calls save. The links of its plan are made anew by each run."""
    step, template = case.call_step, escape(case.arguments)
    for link in step.live_links:
        if any(link.key in call.save for call in earlier):
            template = replaced(template, link.path, link.template)
    return Call(str(case.subject), template, save=dict(step.save))


def leaves(value: Json) -> Iterator[tuple[Path, Json]]:
    return ((path, item) for path, item in walk(value) if not isinstance(item, dict | list))
