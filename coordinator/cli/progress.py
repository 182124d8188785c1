"""The progress line, which puts a job's events into words."""

import contextlib
import os
import sys
import time
from collections.abc import Sequence

from rich.cells import set_cell_size

from coordinator.cli.live_table import LiveTable
from coordinator.cli.printing import print_aside
from coordinator.reports.storm.report import Point
from coordinator.reports.text import plural, printable, shorten
from coordinator.run import events

_PLAIN_LINE_SECS = 4.9


class Progress:
    """On a terminal, a line and a storm's table, rewritten in place; a plain line now and then elsewhere.

    It is written by hand because a one-actor storm shares this thread, and drawing would show as latency.
    """

    def __init__(self) -> None:
        self._live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._last_line = -_PLAIN_LINE_SECS
        self._table, self._table_lines = LiveTable(), 0
        self._learning_since: float | None = None
        self._timeline: Sequence[Point] = ()
        self._seconds = self._calls = self._errors = 0

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Notice(text):
                self.note(text)
            case events.PhaseBegan(name):
                self._status(name)
            case events.ToolLearning():
                self._show_learning(event)
            case events.ActorsStarting(ready, wanted, wait_secs):
                patience = f", waiting up to {wait_secs:g} s for the cluster" if wait_secs else ""
                self._status(f"Starting actors: {ready} of {wanted}{patience}")
            case events.DeltaMerged(role=role) if self._live and role != "baseline":
                self._table.add(event)
            case events.IntervalMerged():
                self._show_interval(event)
            case events.StepJudged(step):
                reason = f": {step.reason}" if step.reason else ""
                self.note(
                    f"{step.load:>10,.12g} {'users' if step.users else 'calls/s'}  {step.outcome}{reason}"
                )
            case events.CasesPlayed(cases, faults, cases_left, secs_left):
                left = f", {cases_left:,} left" if cases_left is not None else ""
                left = left if secs_left is None else f", {secs_left:,.0f} s left"
                self._status(f"Fuzzing: {cases:,} cases{left}, {faults} found")
            case events.ReplayBegan(position, findings):
                self._status(f"Replaying {position} of {plural(findings, 'finding')}")
            case events.FindingCleared(fingerprint, kind, where):
                self.note(f"No longer shows: {fingerprint}, {kind} in {where}")

    def note(self, text: str) -> None:
        """A line that stays."""
        self.clear()
        print_aside(f"{printable(text)}\n")

    def clear(self) -> None:
        if self._live:
            print_aside(self._erasure())

    def _erasure(self) -> str:
        lines, self._table_lines = self._table_lines, 0
        return f"\r\x1b[{lines}A\x1b[J" if lines else "\r\x1b[K"

    def _status(self, text: str, table: Sequence[str] = ()) -> None:
        """A line that the next one replaces."""
        if self._live:
            with contextlib.suppress(OSError):  # The terminal may be gone.
                width, height = os.get_terminal_size(sys.stderr.fileno())
                # A line that wrapped, or scrolled off the top, could not be erased.
                lines = [
                    set_cell_size(line, (width or 80) - 1).rstrip() for line in (printable(text), *table)
                ]
                del lines[max(1, (height or 24) - 1) :]
                print_aside(self._erasure() + "\n".join(lines))
                self._table_lines = len(lines) - 1
        elif time.monotonic() - self._last_line >= _PLAIN_LINE_SECS:
            self._last_line = time.monotonic()
            self.note(text)

    def _show_learning(self, event: events.ToolLearning) -> None:
        """A log gets no line for the learning of a small server, which is over at once."""
        self._learning_since = self._learning_since or time.monotonic()
        if self._live or time.monotonic() - self._learning_since >= 1:
            reached = f"{event.reached:,} of {plural(event.tools, 'tool')}"
            self._status(f"Learning: reached {reached}, trying {shorten(event.tool, 80)}")

    def _show_interval(self, event: events.IntervalMerged) -> None:
        timeline, load = event.timeline, event.load
        if timeline is not self._timeline:
            self._timeline, self._seconds, self._calls, self._errors = timeline, 0, 0, 0
        for point in timeline[self._seconds :]:
            self._calls += point.count
            self._errors += point.errors
        table = self._table.take_lines(len(timeline) - self._seconds)
        self._seconds = len(timeline)
        if event.finished:
            return
        if load.requests:
            done = f"{self._calls:,} of {load.requests:,} calls"
        elif self._seconds <= load.secs:
            done = f"{self._seconds} of {load.secs:g} s"
        else:
            return
        latest = timeline[-1]
        p99 = "" if latest.p99_ms is None else f", p99 {latest.p99_ms:,.1f} ms"
        done += (
            "" if latest.users is None else f", {latest.sessions_open:,} of {latest.users:,} users in session"
        )
        self._status(f"{event.phase}: {done}, {latest.count:,} calls/s{p99}, {self._errors:,} errors", table)
