"""From two uncertain figures to an outcome, and from the outcomes to a verdict."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from coordinator.reports.common import Exit, RunWarning
from coordinator.reports.comparison import Change, Outcome
from coordinator.reports.storm.report import CapacityReport, StormReport
from coordinator.reports.text import plural

__all__ = ["DRIFT", "Estimate", "conclude", "judge", "warnings_about"]

DRIFT = 1.1
"""A machine's speed differs from run to run by a factor that no one run can show."""


@dataclass(frozen=True, slots=True)
class Estimate:
    """A positive figure where more is worse, and the ends of its confidence interval."""

    low: float
    value: float
    high: float
    bounded: bool = True
    """Otherwise `high` is only the worst that was seen."""


def judge(old: Estimate, new: Estimate, allowed: float, *, wander: float = 0, floor: float = 0) -> Outcome:
    """A change counts past both the factor `allowed` and the difference `floor`.

    `wander` is a further uncertainty in the logarithm of the ratio, independent of the intervals.
    """

    def exceeds(value: float, base: float) -> bool:
        return value > max(base * allowed, base + floor)

    def surely_exceeds(upper: Estimate, lower: Estimate) -> bool:
        sampling = math.log(upper.value / upper.low) + math.log(lower.high / lower.value)
        return exceeds(upper.value * math.exp(-math.hypot(sampling, wander)), lower.value)

    if surely_exceeds(new, old):
        return "worse"
    if surely_exceeds(old, new):
        return "better"
    return "unclear" if exceeds(new.value, old.value) else "same"


def conclude(changes: Sequence[Change], tolerance_pct: float, lacking: str | None) -> tuple[Exit, str]:
    """`lacking` says why the comparison cannot pass, if it cannot."""
    if worse := [change for change in changes if change.outcome == "worse"]:
        more = f", and {len(worse) - 1:,} more" if worse[1:] else ""
        return Exit.FAILED, f"Regression: {worse[0].describe()}{more}."
    if lacking:
        return Exit.INCOMPLETE, f"Cannot tell: {lacking}."
    verdict = f"No regression past {tolerance_pct:g}%."
    if unclear := sum(change.outcome == "unclear" for change in changes):
        verdict += f" {plural(unclear, 'figure')} looked worse, but within the noise: longer runs would tell."
    if few := sum(change.outcome == "too-few-samples" for change in changes):
        verdict += f" {plural(few, 'figure')} had too few samples."
    return Exit.PASSED, verdict


def warnings_about(
    old: StormReport | CapacityReport, new: StormReport | CapacityReport, settings: Sequence[str]
) -> Iterator[RunWarning]:
    """`settings` are the fields of the runs that should agree."""
    pairs = [(name, getattr(old.run, name), getattr(new.run, name)) for name in settings]
    pairs += [
        (name, getattr(old.server, name), getattr(new.server, name)) for name in ("transport", "protocol")
    ]
    if differences := [_difference(*pair) for pair in pairs if pair[1] != pair[2]]:
        yield RunWarning(
            "different-settings",
            f"The runs differ in {', '.join(differences)}, so a change may not be the server's doing.",
        )
    for side, report in (("old", old), ("new", new)):
        if not report.run.complete:
            yield RunWarning("incomplete-run", f"The {side} run is incomplete. It said: {report.verdict}")
        if any(warning.code == "generator-saturated" for warning in report.warnings):
            yield RunWarning(
                "generator-saturated",
                f"The load generator was saturated in the {side} run, so its figures partly describe the "
                "generator. That can hide a change, or feign one.",
            )


def _difference(name: str, old: object, new: object) -> str:
    if isinstance(old, list):
        return name
    before, after = ("none" if v is None else f"{v:g}" if isinstance(v, float) else v for v in (old, new))
    return f"{name} ({before} and {after})"
