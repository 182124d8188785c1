"""Keeps the calls that would remove what the set-ups of cases have made, until they can be played."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from workers.calls import Call, Scope
from workers.calls.templates import references
from workers.fuzz.cases.steps import Step
from workers.fuzz.execute.transcript import Exchange


@dataclass(frozen=True, slots=True)
class Teardown:
    call: Call
    after: frozenset[str]
    """The tools whose things it removes."""


@dataclass(slots=True)
class Removals:
    """How the teardown calls went, by tool."""

    worked: set[str] = field(default_factory=set)
    refused: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def problems(parts: Sequence["Removals"]) -> dict[str, str]:
        """From a tool that has removed other things, a refusal may only mean that this one is gone."""
        worked = {tool for part in parts for tool in part.worked}
        refused = {tool: why for part in parts for tool, why in part.refused.items() if tool not in worked}
        return refused | {tool: why for part in parts for tool, why in part.failed.items()}


class Leftovers:
    def __init__(self, teardowns: Sequence[Teardown] = ()) -> None:
        self._teardowns = teardowns
        self._of_cases: dict[str, tuple[Step, ...]] = {}
        self._of_the_run: dict[str, tuple[Step, ...]] = {}
        """For the things that every case uses again."""

    def note(self, steps: Sequence[Step], scope: Scope) -> None:
        """Once a case is over, or has been cut off."""
        # The second user's things can be removed only by that user.
        opening = tuple(steps[:2]) if steps and steps[0].caller else ()
        session = opening[0].session if opening else 0
        for teardown in self._teardowns:
            if any(step.calls in teardown.after for step in steps if isinstance(step.calls, str)):
                call = teardown.call
                due = self._of_cases if set(references(call.arguments)) - {"worker_tag"} else self._of_the_run
                with contextlib.suppress(KeyError):  # The call that was to make it failed.
                    params = {"name": call.tool, "arguments": scope.fill(call.arguments)}
                    removal = Step("request", "tools/call", params, session=session, expect="survival")
                    due[repr((session, call.tool, params["arguments"]))] = (*opening, removal)

    def is_due(self, call: Exchange) -> bool:
        key = repr((call.step.session, call.step.calls, call.arguments))
        return key in self._of_cases or key in self._of_the_run

    def next_steps(self, run_is_over: bool) -> tuple[Step, ...] | None:
        due = self._of_cases or (self._of_the_run if run_is_over else {})
        return due.pop(next(iter(due))) if due else None
