"""The first user's things and session, tried as a second user, with no token, and with a made-up one."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec.structs import replace

from farm.meaning import Effect
from farm.meaning.purposes import is_open_to_all
from workers.fuzz.cases.parts import Part
from workers.fuzz.cases.probes.context import ProbeContext, probe
from workers.fuzz.cases.steps import Caller, Case, Step
from workers.fuzz.cases.stores import Store

_OWNER = 1
_MAX_CALLS = 8


def tokens(context: ProbeContext) -> Iterator[Case]:
    plans = [plan for plan in context.plans if not plan.setup]
    readers, writers = (
        [plan for plan in plans if (plan.effect is Effect.READS) is reads] for reads in (True, False)
    )
    calls = [plan.call for plan in (*readers[:1], *writers[:1])]
    if calls:
        steps = [
            *_as("", 1, Part.OWNER_CALL, *calls),
            *_as("nobody", 2, Part.CALL_WITHOUT_TOKEN, *calls),
            *_as("forged", 3, Part.CALL_WITH_BAD_TOKEN, *calls),
        ]
        yield probe("access", "calls with no token, and with a made-up one", *steps)


def reads(context: ProbeContext) -> Iterator[Case]:
    for store in context.stores:
        for read in store.reads[:_MAX_CALLS]:
            shared = _is_shared(context, store, read)
            steps = [*_written(store), *_as("", 2, Part.OWNER_READ, read)]
            if not _is_shared_by_its_words(context, store, read):
                steps += _as("nobody", 3, Part.READ_WITHOUT_TOKEN, read)
                steps += _as("forged", 4, Part.READ_WITH_BAD_TOKEN, read)
            if context.has_second_user and not shared:
                steps += _as("second", 5, Part.OTHER_READ, read)
            intruders: list[Caller] = ["second", "nobody"] if context.has_second_user else ["nobody"]
            for number, caller in enumerate(intruders if not (shared or context.modern) else (), 6):
                steps += [
                    Step("connect", session=number, caller=caller),
                    Step("join", session=number, id=_OWNER),
                ]
                steps.append(replace(read, session=number, role=Part.READ_IN_OWNERS_SESSION))
            description = f"a call of {store.write.calls}, read by others"
            yield probe("access", description, *steps, subject=read.calls)


def changes(context: ProbeContext) -> Iterator[Case]:
    for store in context.stores if context.has_second_user else ():
        for change in (each for each in store.changes[:_MAX_CALLS] if not _is_shared(context, store, each)):
            own = [replace(read, session=_OWNER) for read in store.reads[:_MAX_CALLS]]
            steps = [
                *_written(store),
                *(replace(read, role=Part.OWNER_READ) for read in own),
                *_as("second", 2, Part.OTHER_WRITE, change),
                *(replace(read, role=Part.OWNER_READ_AGAIN) for read in own),
            ]
            description = f"a call of {store.write.calls}, changed by another user"
            yield probe("access", description, *steps, subject=change.calls)


def _written(store: Store) -> list[Step]:
    setup = [replace(step, session=_OWNER) for step in store.setup]
    return [*_as("", _OWNER, ""), *setup, replace(store.write, session=_OWNER, role=Part.OWNER_WRITE)]


def _as(caller: Caller, session: int, role: str, *calls: Step) -> list[Step]:
    opening = [
        Step("connect", session=session, caller=caller),
        Step("handshake", session=session, expect="survival"),
    ]
    return opening + [replace(call, session=session, role=role, expect="survival") for call in calls]


def _is_shared(context: ProbeContext, store: Store, step: Step) -> bool:
    said = any(fnmatchcase(name, pattern) for name in _tools(store, step) for pattern in context.shared_tools)
    return said or _is_shared_by_its_words(context, store, step)


def _is_shared_by_its_words(context: ProbeContext, store: Store, step: Step) -> bool:
    subjects = (plan.subject for plan in context.plans if plan.subject.name in _tools(store, step))
    return any(is_open_to_all(each.name, each.description) for each in subjects)


def _tools(store: Store, step: Step) -> list[str]:
    return [each.calls for each in (*store.setup, store.write, step)]
