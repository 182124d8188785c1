"""Keeps the calls that would remove what the set-ups of cases have made, until they can be played."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from workers.calls import Call, Scope
from workers.calls.templates import references
from workers.fuzz.cases.steps import Step


@dataclass(frozen=True, slots=True)
class Teardown:
    call: Call
    after: frozenset[str]
    """The tools whose things it removes."""


class Leftovers:
    def __init__(self, teardowns: Sequence[Teardown] = ()) -> None:
        self._teardowns = teardowns
        self._of_cases: dict[str, Step] = {}
        self._of_the_run: dict[str, Step] = {}
        """For the things that every case uses again."""

    def note(self, steps: Sequence[Step], scope: Scope) -> None:
        """Once a case is over, or has been cut off."""
        for teardown in self._teardowns:
            if any(step.calls in teardown.after for step in steps if isinstance(step.calls, str)):
                call = teardown.call
                due = self._of_cases if set(references(call.arguments)) - {"worker_tag"} else self._of_the_run
                with contextlib.suppress(KeyError):  # The call that was to make it failed.
                    params = {"name": call.tool, "arguments": scope.fill(call.arguments)}
                    due[repr(params)] = Step("request", "tools/call", params, expect="survival")

    def next_step(self, run_is_over: bool) -> Step | None:
        due = self._of_cases or (self._of_the_run if run_is_over else {})
        return due.pop(next(iter(due))) if due else None
