"""The cases of every check but that of arguments. A new kind is a function of the context, listed here."""

from collections.abc import Callable, Iterable, Mapping

from workers.fuzz.cases.probes import (
    access,
    concurrency,
    deletion,
    envelopes,
    headers,
    leaks,
    lifecycle,
    lists,
    ordinary,
    read_only,
    requests,
    sql,
    state,
    upstream,
)
from workers.fuzz.cases.probes.context import ProbeContext
from workers.fuzz.cases.steps import Case

__all__ = ["ProbeContext", "probes_for"]

# Those likeliest to end a server come last, since on HTTP it may not come back.
_PROBES: Mapping[str, tuple[Callable[[ProbeContext], Iterable[Case]], ...]] = {
    # These call no tool, so they need no learning. Those that take a launch on stdio come together.
    "envelope": (
        requests.listings,
        requests.odd_ids,
        requests.unknown_names,
        requests.cursors,
        requests.odd_params,
        envelopes.odd_members,
        envelopes.unasked,
        envelopes.not_objects,
        envelopes.unreadable,
        headers.unknown_version,
        lifecycle.starts,
    ),
    "protocol": (
        requests.resources,
        requests.progress,
        headers.disagreements,
        requests.odd_meta,
        requests.odd_arguments,
        lifecycle.odd_answers,
        lifecycle.calls_out_of_turn,
        lifecycle.closed_input,
    ),
    "interruption": (lifecycle.interruptions,),
    "concurrency": (concurrency.markers, concurrency.bursts, concurrency.blocking),
    "leaks": (leaks.calls, leaks.sessions),
    "state": (state.lost_writes, state.long_texts),
    # A reader's write may happen only once, so those probes come before any other calls it.
    "contract": (
        read_only.readers,
        sql.statements,
        ordinary.repeats_of_suspects,
        deletion.life_cycles,
        lists.pages,
        lists.filters,
        ordinary.calls,
        read_only.idempotent_calls,
        read_only.readers_again,
    ),
    "option": (ordinary.misses, ordinary.options),
    "repeat": (ordinary.repeats,),
    "request": (upstream.ordinary_calls, upstream.odd_values),
    "outage": (upstream.mishaps, upstream.silence),
    "access": (access.tokens, access.reads, access.changes),
}


def probes_for(check: str, context: ProbeContext) -> list[Case]:
    return [case for probes in _PROBES[check] for case in probes(context)]
