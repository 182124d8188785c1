"""Whether a server got worse between two reports. docs/reports.md gives the method."""

import math
from pathlib import Path

from coordinator.compare.capacity import compare_capacities
from coordinator.compare.storm import compare_storms
from coordinator.reports import files
from coordinator.reports.comparison import Comparison
from coordinator.reports.storm.report import CapacityReport, StormReport
from farm.errors import FarmError

__all__ = ["compare_capacities", "compare_files", "compare_storms"]


def compare_files(old: Path, new: Path, tolerance_pct: float) -> Comparison:
    if not 0 <= tolerance_pct < math.inf:
        raise FarmError(f"--tolerance must be a percentage of 0 or more, not {tolerance_pct:g}.")
    kinds: dict[str, type[StormReport | CapacityReport]] = {"storm": StormReport, "capacity": CapacityReport}
    before = files.read_any_report(old, kinds)
    if isinstance(before, CapacityReport):
        return compare_capacities(before, files.read_report(new, "capacity", CapacityReport), tolerance_pct)
    return compare_storms(before, files.read_report(new, "storm", StormReport), tolerance_pct)
