"""Tells a call that failed for want of a host, which the sandbox blocked, from one that did without it."""

from collections.abc import Sequence

from farm.meaning.contents import holds_data, tells_of_no_connection
from farm.meaning.refusals import is_about_the_input
from farm.sandbox.log import SANDBOX_LOG
from farm.sandbox.refusals import Refusal


def walls_behind(
    refused: Sequence[Refusal], text: str, succeeded: bool, mostly_works: bool = False
) -> tuple[Refusal, ...]:
    """Which refusals may explain a reply, given those during its call."""
    if (
        succeeded
    ):  # A server may hide its failure. With data it did without the host, as it can without telemetry.
        return tuple(each for each in refused if each.kind == "blocked" and not holds_data(text))
    # It may have given up on its database as it started.
    is_cut_off = tells_of_no_connection(text) and not mostly_works and not is_about_the_input(text)
    return tuple(refused) or (blocked_so_far() if is_cut_off else ())


def blocked_so_far() -> tuple[Refusal, ...]:
    log = SANDBOX_LOG.get()
    return tuple(
        Refusal("blocked", host) for host, how in (log.connections if log else ()) if how == "blocked"
    )
