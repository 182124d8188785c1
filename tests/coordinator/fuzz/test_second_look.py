"""A plain run plays its error replies again under the agent."""

import sys

import pytest

from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.replay import run_replay
from coordinator.run.context import Run
from farm.client import Stdio
from tests.coordinator.fuzz.planted_runs import fuzz
from tests.instrumented import NODE_MAZE, fault_lines, maze
from tests.support import SERVERS

HIDING = SERVERS / "cases" / "hiding.py"
OPTIONS = {"checks": ["arguments"], "iterations": 25}


def exceptions(report):
    return {each.tool: each for each in report.findings if each.rule == "internal-error"}


async def test_hidden_exceptions_are_found_and_refusals_dropped_and_no_fingerprint_changes():
    target = Stdio([sys.executable, str(HIDING)])
    report = await fuzz(target, **OPTIONS)
    found = exceptions(report)
    assert found.pop("rank").location is None
    assert {tool: ([each.location.line], each.needs_instrument) for tool, each in found.items()} == {
        tool: (fault_lines(HIDING, tool), tool != "last") for tool in ("price", "seat", "share", "last")
    }
    assert found["seat"].arguments == {"row": 0}
    again = await run_replay(Run(target, FuzzOptions(allow_writes=True)), report)
    assert exceptions(again).keys() == {"rank", *found}

    blind = await fuzz(Stdio([sys.executable, "-E", str(HIDING)]), **OPTIONS)
    guessed = exceptions(blind)
    assert (guessed.keys(), blind.warnings) == ({"last", "pick", "rank", "close"}, report.warnings)
    assert (guessed["last"].fingerprint, guessed["last"].faults) == (
        found["last"].fingerprint,
        found["last"].faults,
    )


@pytest.mark.thorough
@pytest.mark.ray
@pytest.mark.xdist_group("ray")
async def test_ray_actors_errors_get_the_same_look():
    target = Stdio([sys.executable, str(HIDING)])
    one, two = [await fuzz(target, actors=actors, **OPTIONS) for actors in (1, 2)]
    assert (two.run.actors, exceptions(two)) == (2, exceptions(one))
    assert exceptions(two)["last"].location and "pick" not in exceptions(two)


@pytest.mark.thorough
async def test_outside_the_sandbox_a_timed_run_keeps_time_for_it():
    options = {"checks": ["arguments"], "tools": ["seat"], "duration_secs": 12, "sandbox": False}
    assert exceptions(await fuzz(Stdio([sys.executable, str(HIDING)]), **options)).keys() == {"seat"}


@pytest.mark.thorough
async def test_a_masked_error_in_node_is_found_at_its_typescript_line(tmp_path):
    report = await fuzz(Stdio(maze(NODE_MAZE, tmp_path)), tools=["masked"], timeout_ms=20_000, **OPTIONS)
    found = exceptions(report)["masked"]
    assert ([found.location.line], found.needs_instrument) == (fault_lines(NODE_MAZE, "masked"), True)
