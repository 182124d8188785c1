"""A report that one release wrote, every later release reads. Never edit a sample: add one for a new format."""

import json

import pytest

from coordinator.reports import files
from coordinator.reports.fuzz.report import FuzzReport
from coordinator.reports.storm.report import CapacityReport, StormReport
from tests.support import ROOT
from workers.storm.histogram import Histogram


def assert_holds(read, stored, place=""):
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in read, f"{place}.{key} was lost"
            assert_holds(read[key], value, f"{place}.{key}")
    elif isinstance(stored, list):
        for mine, theirs in zip(read, stored, strict=True):
            assert_holds(mine, theirs, f"{place}[]")
    else:
        assert read == stored, place


@pytest.mark.parametrize(
    ("kind", "report_type"), [("storm", StormReport), ("fuzz", FuzzReport), ("capacity", CapacityReport)]
)
def test_format_1_is_read_whole(kind, report_type):
    path = ROOT / "tests" / "samples" / f"{kind}-1.json"
    report = files.read_report(path, kind, report_type)
    written = report.to_json() if kind == "fuzz" else files.to_json(report)
    assert_holds(json.loads(written), json.loads(path.read_bytes()))


def test_a_stored_histogram_still_gives_the_stored_figures(storm):
    micros = Histogram.decode(storm.total.histogram).percentiles([50, 95])
    assert micros == pytest.approx([1000 * storm.total.p50_ms, 1000 * storm.total.p95_ms], rel=0.001)
