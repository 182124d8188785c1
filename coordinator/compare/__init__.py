"""Whether a server got worse between two reports. docs/reports.md gives the method."""

import contextlib
import math
from pathlib import Path

from coordinator.compare.capacity import compare_capacities
from coordinator.compare.storm import compare_storms
from coordinator.reports import files
from coordinator.reports.comparison import Comparison
from coordinator.reports.storm.report import CapacityReport, StormReport
from farm import jsontext
from farm.errors import FarmError

__all__ = ["compare_capacities", "compare_files", "compare_storms"]


def compare_files(old: Path, new: Path, tolerance_pct: float) -> Comparison:
    if not 0 <= tolerance_pct < math.inf:
        raise FarmError(f"--tolerance must be a percentage of 0 or more, not {tolerance_pct:g}.")
    if (_kind_of(old) or _kind_of(new)) == "capacity":
        before, after = (files.read_report(path, "capacity", CapacityReport) for path in (old, new))
        return compare_capacities(before, after, tolerance_pct)
    first, second = (files.read_report(path, "storm", StormReport) for path in (old, new))
    return compare_storms(first, second, tolerance_pct)


def _kind_of(path: Path) -> object:
    """None for a pipe, which can be read only once, and for a bad file, which `read_report` explains."""
    with contextlib.suppress(FarmError, OSError, ValueError):
        if path.is_file():
            value = jsontext.loads(files.read_bytes(path, "report", files.MAX_REPORT_BYTES))
            return value.get("kind") if isinstance(value, dict) else None
    return None
