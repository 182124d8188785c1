"""The first user's things and session, tried as a second user, with no token, and with a made-up one."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec.structs import replace

from farm.meaning import Effect
from workers.fuzz.cases.parts import Part
from workers.fuzz.cases.probes.context import ProbeContext, probe
from workers.fuzz.cases.steps import Caller, Case, Step
from workers.fuzz.cases.stores import Store

_OWNER = 1
_MAX_CALLS = 8
_MAX_PLAIN_READS = 3


def tokens(context: ProbeContext) -> Iterator[Case]:
    plans = [plan for plan in context.plans if not plan.setup]
    readers, writers = (
        [plan for plan in plans if (plan.effect is Effect.READS) is reads] for reads in (True, False)
    )
    for plan in (*readers[:1], *writers[:_MAX_CALLS]):
        steps = [
            *_as("", 1, Part.OWNER_CALL, plan.call),
            *_as("nobody", 2, Part.CALL_WITHOUT_TOKEN, plan.call),
            *_as("forged", 3, Part.CALL_WITH_BAD_TOKEN, plan.call),
        ]
        yield probe(
            "access", "calls with no token, and with a made-up one", *steps, subject=plan.subject.name
        )


def reads(context: ProbeContext) -> Iterator[Case]:
    for store in context.stores:
        for read in store.reads[:_MAX_CALLS]:
            shared = _is_shared(context, store, read)
            # A store may belong to the session, so the owner reads in both.
            steps = [*_written(store), replace(read, session=_OWNER, role=Part.OWNER_READ)]
            steps += _as("", 2, Part.OWNER_READ, read)
            steps += _as("nobody", 3, Part.READ_WITHOUT_TOKEN, read)
            steps += _as("forged", 4, Part.READ_WITH_BAD_TOKEN, read)
            if context.has_second_user and not shared:
                steps += [*_as("second", 5, Part.OTHER_READ, read), *_plain_reads(context, 8)]
            intruders: list[Caller] = ["second", "nobody"] if context.has_second_user else ["nobody"]
            for number, caller in enumerate(() if shared or context.modern else intruders, 6):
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
                *_plain_reads(context, 3),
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


def _plain_reads(context: ProbeContext, session: int) -> list[Step]:
    """They show that the second user's token works, where that user may not write what the owner does."""
    plans = (plan for plan in context.plans if plan.effect is Effect.READS and not plan.setup)
    calls = [plan.call for plan in sorted(plans, key=lambda plan: bool(plan.base))[:_MAX_PLAIN_READS]]
    return [
        *_as("second", session, Part.PLAIN_READ_BY_ANOTHER, *calls),
        *_as("forged", session + 1, Part.PLAIN_READ_WITH_BAD_TOKEN, *calls),
    ]


def _is_shared(context: ProbeContext, store: Store, step: Step) -> bool:
    names = [each.calls for each in (*store.setup, store.write, step)]
    return any(fnmatchcase(name, pattern) for name in names for pattern in context.shared_tools)
