"""Tells a call that failed for want of a host, which the sandbox blocked, from one that did without it."""

from collections.abc import Sequence

from farm.meaning.replies import holds_data, tells_of_no_connection
from farm.sandbox.log import SANDBOX_LOG
from farm.sandbox.refusals import Refusal


def walls_behind(refused: Sequence[Refusal], text: str, succeeded: bool) -> tuple[Refusal, ...]:
    """Which refusals may explain a reply, given those during its call."""
    if (
        succeeded
    ):  # A server may hide its failure. With data it did without the host, as it can without telemetry.
        return tuple(each for each in refused if each.kind == "blocked" and not holds_data(text))
    log = SANDBOX_LOG.get()
    if refused or log is None or not tells_of_no_connection(text):
        return tuple(refused)
    # It may have given up on its database as it started.
    return tuple(Refusal("blocked", host) for host, how in log.connections if how == "blocked")
