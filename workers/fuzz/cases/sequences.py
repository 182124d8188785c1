"""Calls from the corpus, one after another, so that the last meets a state that the others made."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from farm.jsontext import JsonObject
from workers.fuzz.cases.earlier_ids import stand_ins_for_ids
from workers.fuzz.cases.entries import CorpusCall, CorpusEntry
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import Case, Step

_WRITES_TOGETHER = 3


class CallSequence(NamedTuple):
    earlier: tuple[CorpusCall, ...]
    arguments: JsonObject
    """Of the last call."""
    description: str


def sequence_for(
    entry: CorpusEntry, entries: Sequence[CorpusEntry], plans: Mapping[str, SubjectPlan], rng: Random
) -> CallSequence | None:
    """The entry after others that work, or after itself, with some of the same values."""
    working = [each for each in entries if each.works]
    writers = [each for each in working if not plans[each.subject].subject.read_only]
    plan, arguments = plans[entry.subject], entry.calls[-1].arguments
    linked = {link.path for link in plan.links}
    ids = {
        name: value for name, value in stand_ins_for_ids(plan.subject.schema).items() if (name,) not in linked
    }
    if ids and (makers := [each for each in writers if each.gives_id]) and rng.random() < 0.7:
        maker = rng.choice(makers)
        return CallSequence(maker.calls, arguments | ids, f"a call with the id that {maker.subject} gave")
    # Those that are set up in the same way write to the very thing that it reads.
    alike = [each for each in writers if plan.setup and plans[each.subject].setup[:1] == plan.setup[:1]]
    if alike and rng.random() < 0.5:
        writes = tuple(each.calls[-1] for each in rng.choices(alike, k=_WRITES_TOGETHER))
        return CallSequence(writes, arguments, "a call after several writes")
    if not (others := writers or working):
        return None
    # The newest have made states that nothing has been tried in yet.
    other = entry if entry.works and rng.random() < 0.2 else others[-1 - int(len(others) * rng.random() ** 2)]
    earlier = (*entry.calls[:-1], *other.calls) if rng.random() < 0.5 else other.calls
    arguments = _sharing_values(arguments, other.calls[-1].arguments, rng)
    return CallSequence(earlier, arguments, f"a call after {other.subject}")


def joined(cases: Sequence[Case]) -> Case:
    """One case of them all. A setup that they share is played once, so that they act on the same things."""
    steps: tuple[Step, ...] = ()
    for case in cases:
        steps += (*(step for step in case.steps[:-1] if step not in steps), case.steps[-1])
    return replace(cases[-1], steps=steps, earlier=tuple(cases[:-1]))


def _sharing_values(arguments: JsonObject, earlier: JsonObject, rng: Random) -> JsonObject:
    """Arguments of the same name usually mean the same thing."""
    alike = [key for key in arguments if key in earlier and type(earlier[key]) is type(arguments[key])]
    return {**arguments, **{key: earlier[key] for key in alike if rng.random() < 0.7}}
