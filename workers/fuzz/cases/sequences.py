"""Calls from the corpus, one after another, so that the last meets a state that the others made."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random

from farm.jsontext import JsonObject
from farm.meaning.roles import is_process_id
from farm.meaning.words import words
from farm.protocol.messages import as_object
from workers.calls import Call
from workers.fuzz.cases.entries import CorpusEntry
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import Case, Step

_WRITES_TOGETHER = 3


def sequence_for(
    entry: CorpusEntry, entries: Sequence[CorpusEntry], plans: Mapping[str, SubjectPlan], rng: Random
) -> tuple[tuple[Call, ...], str] | None:
    """The entry after others that work, or after itself, with some of the same values. With a description."""
    working = [each for each in entries if each.works]
    writers = [each for each in working if not plans[each.subject].subject.read_only]
    plan, call = plans[entry.subject], entry.calls[-1]
    wanted = _id_arguments(plan)
    if wanted and (makers := [each for each in writers if each.ids]) and rng.random() < 0.7:
        maker = rng.choice(makers)
        saving = replace(maker.calls[-1], save={name: _path_for(name, maker.ids) for name in wanted})
        call = replace(call, arguments=call.arguments | {name: f"${{{name}}}" for name in wanted})
        return (*maker.calls[:-1], saving, call), f"a call with the id that {maker.subject} gave"
    # Those that are set up in the same way write to the very thing that it reads.
    alike = [each for each in writers if plan.setup and plans[each.subject].setup[:1] == plan.setup[:1]]
    if alike and rng.random() < 0.5:
        writes = (each.calls[-1] for each in rng.choices(alike, k=_WRITES_TOGETHER))
        return (*writes, call), "a call after several writes"
    if not (others := writers or working):
        return None
    # The newest have made states that nothing has been tried in yet.
    other = entry if entry.works and rng.random() < 0.2 else others[-1 - int(len(others) * rng.random() ** 2)]
    earlier = (*entry.calls[:-1], *other.calls) if rng.random() < 0.5 else other.calls
    call = replace(call, arguments=_sharing_values(call.arguments, other.calls[-1].arguments, rng))
    return (*earlier, call), f"a call after {other.subject}"


def joined(cases: Sequence[Case]) -> Case:
    """One case of them all. A setup that they share is played once, so that they act on the same things."""
    steps: tuple[Step, ...] = ()
    for case in cases:
        steps += (*(step for step in case.steps[:-1] if step not in steps), case.steps[-1])
    return replace(cases[-1], steps=steps, earlier=tuple(cases[:-1]))


def _id_arguments(plan: SubjectPlan) -> list[str]:
    """Required or not, but for those that its own set-up gives."""
    linked = {link.path for link in plan.links}
    return [
        name
        for name in as_object(as_object(plan.subject.schema).get("properties"))
        if words(name)[-1:] == ("id",) and not is_process_id(name) and (name,) not in linked
    ]


def _path_for(name: str, ids: Mapping[str, str]) -> str:
    """That of the id which is called most alike, or else of the first."""
    return ids[max(ids, key=lambda key: len(set(words(key)) & set(words(name))))]


def _sharing_values(arguments: JsonObject, earlier: JsonObject, rng: Random) -> JsonObject:
    """Arguments of the same name usually mean the same thing."""
    alike = [key for key in arguments if key in earlier and type(earlier[key]) is type(arguments[key])]
    return {**arguments, **{key: earlier[key] for key in alike if rng.random() < 0.7}}
