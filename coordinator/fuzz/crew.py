"""How many actors and workers a fuzz run is worth. Each worker has a server, or a session, to itself."""

from dataclasses import dataclass

from coordinator.fuzz.options import FuzzOptions
from coordinator.fuzz.workload import Workload
from coordinator.pool import local_cores
from coordinator.run.context import Run
from farm.client import Http, Stdio
from workers.fuzz.contract import Spares

_MOST_IN_ONE_ACTOR = 4
"""So many servers take all that one core of ours can send."""
_SECS_WORTH_AN_ACTOR = 15  # Ray takes a third of that to start.
_SECS_WORTH_A_SERVER, _LAUNCHES_WORTH_A_SERVER = 2, 2
_SECS_WORTH_A_SPARE = 15


@dataclass(frozen=True, slots=True)
class Crew:
    useful_actors: int
    most_actors: int | None
    in_one_actor: int
    """Workers, if there is but one actor."""
    spares: Spares = Spares.AFTER_A_RESTART


def crew_for(run: Run[FuzzOptions], work: Workload, launch_secs: float) -> Crew:
    # A launched HTTP server has just the one port.
    if isinstance(run.target, Http) and run.target.launch:
        return Crew(1, 1, 1)
    # Only contained servers get probes while others get their tools' cases.
    secs = run.options.duration_secs or work.secs + work.waiting_secs * run.contained
    actors = workers = max(1, int(secs / _SECS_WORTH_AN_ACTOR))
    if run.contained:
        workers = max(1, int(secs / (_SECS_WORTH_A_SERVER + _LAUNCHES_WORTH_A_SERVER * launch_secs)))
    elif run.options.actors:
        workers = 1  # They would share whatever is real, and the user has asked for one.
    workers = min(workers, _MOST_IN_ONE_ACTOR)
    if run.target.launch:
        workers = min(workers, local_cores() + 1)  # A server also waits.
    needs_ray = run.options.cluster or min(actors, local_cores()) > _MOST_IN_ONE_ACTOR
    spares = Spares.AFTER_A_RESTART
    if workers >= max(2, local_cores()) and not needs_ray:
        spares = Spares.NEVER  # While one starts, the others keep the cores busy.
    elif may_run_two(run) and secs >= _SECS_WORTH_A_SPARE:
        spares = Spares.ALWAYS
    return Crew(actors if needs_ray else 1, None, workers, spares)


def may_run_two(run: Run[FuzzOptions]) -> bool:
    """Only in the sandbox does a second server have files of its own."""
    return isinstance(run.target, Stdio) and bool(run.target.sandbox) and local_cores() > 1
