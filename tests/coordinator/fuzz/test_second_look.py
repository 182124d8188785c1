"""A plain run plays its error replies again under the agent."""

import sys

from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.replay import run_replay
from coordinator.run.context import Run
from farm.client import Stdio
from tests.coordinator.fuzz.planted_runs import fuzz
from tests.instrumented import fault_lines
from tests.support import SERVERS

HIDING = SERVERS / "cases" / "hiding.py"
OPTIONS = {"checks": ["arguments"], "iterations": 25}


def exceptions(report):
    return {each.tool: each for each in report.findings if each.rule == "internal-error"}


async def test_hidden_exceptions_are_found_and_refusals_dropped_and_no_fingerprint_changes():
    target = Stdio([sys.executable, str(HIDING)])
    report = await fuzz(target, **OPTIONS)
    found = exceptions(report)
    assert {tool: ([each.location.line], each.needs_instrument) for tool, each in found.items()} == {
        tool: (fault_lines(HIDING, tool), tool != "last") for tool in ("price", "seat", "share", "last")
    }
    assert found["seat"].arguments == {"row": 0}
    again = await run_replay(Run(target, FuzzOptions(allow_writes=True)), report)
    assert exceptions(again).keys() == found.keys()

    blind = await fuzz(Stdio([sys.executable, "-E", str(HIDING)]), **OPTIONS)
    guessed = exceptions(blind)
    assert (guessed.keys(), blind.warnings) == ({"last", "pick"}, report.warnings)
    assert (guessed["last"].fingerprint, guessed["last"].faults) == (
        found["last"].fingerprint,
        found["last"].faults,
    )
