"""Writes with markers, in turn and overlapping, and reads that should give them back."""

from collections.abc import Iterator

from msgspec.structs import replace

from farm.schema.values import replaced
from workers.fuzz.cases.parts import SCRIPTS, Part
from workers.fuzz.cases.probes.context import ProbeContext, probe
from workers.fuzz.cases.steps import Case, Step
from workers.fuzz.cases.stores import LONG_TEXTS, text_places, with_variable

_WRITES = 8
_MAX_ECHOES = 3
# For a store that saves or indexes in the background.
_CATCH_UP = Step("wait", secs=0.2)


def lost_writes(context: ProbeContext) -> Iterator[Case]:
    for store in context.stores:
        write, read, name = replace(store.write, expect="survival"), store.reads[0], store.writer.subject.name
        steps = [
            replace(write, action="series", count=2, role=Part.FIRST_WRITE),
            replace(read, role=Part.FIRST_READ),
            replace(store.write, action="start", count=_WRITES, role=Part.OVERLAPPING_WRITE),
            Step("settle"),
            replace(read, role=Part.MIDDLE_READ),
            replace(write, action="series", count=_WRITES, role=Part.LATER_WRITE),
            _CATCH_UP,
            replace(read, role=Part.LAST_READ),
        ]
        yield probe(
            "state", f"calls of {name}, read back with {read.calls}", *store.setup, *steps, subject=name
        )


def long_texts(context: ProbeContext) -> Iterator[Case]:
    description = "long texts in several scripts"
    for store in context.stores:
        writes = [
            with_variable(store.write, places[:1], variable)
            for variable, repeats in LONG_TEXTS.items()
            if (places := text_places(store.writer, SCRIPTS * repeats, store.keys))
        ]
        if writes:
            steps = (
                replace(step, role=Part.LONG_TEXT, expect="survival") for step in (*writes, *store.reads[:3])
            )
            yield probe("state", description, *store.setup, *steps, subject=store.writer.subject.name)
    written = [store.writer for store in context.stores]
    for plan in [plan for plan in context.plans if plan.echo and plan not in written][:_MAX_ECHOES]:
        assert plan.echo
        schema, call = plan.schema, plan.step(replaced(plan.base, plan.echo, ""))
        calls = [
            replace(with_variable(call, [plan.echo], variable), role=Part.LONG_TEXT, expect="survival")
            for variable, repeats in LONG_TEXTS.items()
            if schema.is_valid(replaced(plan.base, plan.echo, SCRIPTS * repeats))
        ]
        if calls:
            yield probe("state", description, *plan.setup, *calls, subject=plan.subject.name)
