"""What flags and a scenario may each say about the load and its gates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from workers.storm.census import UserStage

MIN_RATE, MAX_RATE = 0.001, 10**12
MAX_USERS, MAX_PARALLEL = 10_000_000, 100
Span: TypeAlias = float | Sequence[float]
"""A number, or the least and the most."""


def span(given: Span) -> tuple[float, float]:
    return (given[0], given[-1]) if isinstance(given, Sequence) else (given, given)


@dataclass(frozen=True, kw_only=True)
class UserSettings:
    """What flags and a scenario's `users` may each say. None is unsaid."""

    users: int | None = None
    user_stages: Sequence[UserStage] = ()
    ramp_secs: float | None = None
    think_ms: Span | None = None
    parallel: Span | None = None
    stay_secs: Span | None = None
    abandon_pct: float | None = None


@dataclass(frozen=True, slots=True)
class Limits:
    """By a gate's name, such as `p95_ms`. A row's own limits override those for all."""

    for_all: Mapping[str, float] = field(default_factory=dict)
    by_row: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    min_reach_pct: float | None = None

    def of(self, row: str) -> dict[str, float]:
        return {**self.for_all, **self.by_row.get(row, {})}
