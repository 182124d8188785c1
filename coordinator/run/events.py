"""What a job tells while it runs. The progress line and live metrics each listen alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from coordinator.reports.storm.report import CapacityStep, Point
from workers.storm.delta import Delta, Tally
from workers.storm.plan import Load, Role


@dataclass(frozen=True, slots=True)
class Event:
    pass


Listener = Callable[[Event], None]


@dataclass(frozen=True, slots=True)
class Notice(Event):
    """What the user should know now, and not only from the report."""

    text: str


@dataclass(frozen=True, slots=True)
class PhaseBegan(Event):
    name: str


@dataclass(frozen=True, slots=True)
class ToolLearning(Event):
    tool: str
    reached: int
    tools: int


@dataclass(frozen=True, slots=True)
class ActorsStarting(Event):
    ready: int
    wanted: int
    cluster_wait_secs: float | None


@dataclass(frozen=True, slots=True)
class DeltaMerged(Event):
    """What one worker had to tell, by the place of each row in `rows`."""

    rows: Sequence[str]
    delta: Delta
    role: Role


@dataclass(frozen=True, slots=True)
class IntervalMerged(Event):
    """A phase of load has a new second in its timeline."""

    phase: str
    load: Load
    timeline: Sequence[Point]
    """The same list throughout a phase."""
    rows: Mapping[int, Tally]
    finished: bool


@dataclass(frozen=True, slots=True)
class StepJudged(Event):
    step: CapacityStep


@dataclass(frozen=True, slots=True)
class CasesPlayed(Event):
    cases: int
    faults: int
    cases_left: int | None = None
    secs_left: float | None = None
    """In place of `cases_left`, where the run ends by the clock."""


@dataclass(frozen=True, slots=True)
class ReplayBegan(Event):
    position: int
    findings: int


@dataclass(frozen=True, slots=True)
class FindingCleared(Event):
    fingerprint: str
    kind: str
    where: str
